#ifndef TROUPE_EXAMPLES_SERVE_CORE_SERVICE_H_
#define TROUPE_EXAMPLES_SERVE_CORE_SERVICE_H_

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "examples/serve/core/inference.h"
#include "examples/serve/core/model.h"
#include "troupe/engine.h"

namespace example {

// The models, and the rules of inference that are the same over gRPC and HTTP. Any thread may call
// any method, and the engine must outlive it.
class Service {
 public:
  using Models = std::map<std::string, std::unique_ptr<Model>>;

  // Prepares each model under its file's stem or its folder's name, made UTF-8.
  static absl::StatusOr<Service> Prepare(troupe::Engine& engine,
                                         const std::vector<std::string>& paths,
                                         const ModelOptions& options);

  const troupe::Engine& engine() const { return engine_; }
  const Models& models() const { return models_; }
  absl::StatusOr<const Model*> Find(const std::string& name, const std::string& version) const;

  // Reads a request with `read`, and starts it. Whatever goes wrong goes to `respond`, perhaps
  // before this returns. The handle is for cancelling.
  troupe::Request Infer(absl::FunctionRef<absl::StatusOr<InferRequest>()> read,
                        const Responder& respond) const;

 private:
  Service(const troupe::Engine& engine, Models models)
      : engine_(engine), models_(std::move(models)) {}

  absl::StatusOr<troupe::Request> Start(InferRequest request, const Responder& respond) const;

  const troupe::Engine& engine_;
  Models models_;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_SERVICE_H_
