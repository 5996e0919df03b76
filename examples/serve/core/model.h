#ifndef TROUPE_EXAMPLES_SERVE_CORE_MODEL_H_
#define TROUPE_EXAMPLES_SERVE_CORE_MODEL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "examples/serve/core/inference.h"
#include "examples/serve/core/sequences.h"
#include "troupe/engine.h"
#include "troupe/generator.h"

namespace example {

struct ModelOptions {
  int64_t max_requests = 256;
  troupe::Precision precision = troupe::Precision::k32;
  int64_t max_sequences = 1024;
  absl::Duration sequence_timeout = absl::Minutes(1);
};

// Something that is served under a name. Any thread may call any method, and the engine must
// outlive it.
class Model {
 public:
  virtual ~Model() = default;

  virtual absl::Span<const troupe::Port> inputs() const = 0;
  virtual absl::Span<const troupe::Port> outputs() const = 0;

  // What runs its requests now. Only a language model has a generator, and only it has no
  // sequences.
  virtual troupe::Executor executor() const = 0;
  virtual std::optional<troupe::Generator> generator() const { return std::nullopt; }
  virtual Sequences* sequences() const { return nullptr; }

  // Starts a request that names its outputs. After an error, `respond` is not called.
  virtual absl::StatusOr<troupe::Request> Submit(InferRequest request, troupe::RunOptions options,
                                                 Responder respond) const = 0;

  // Reads its files again. Requests in flight finish on the old model, which also stays after an
  // error.
  absl::Status Reload() {
    absl::Status status = Replace();
    ++(status.ok() ? reloads_ : failed_reloads_);
    return status;
  }
  int64_t reloads() const { return reloads_; }
  int64_t failed_reloads() const { return failed_reloads_; }

 private:
  virtual absl::Status Replace() = 0;

  std::atomic<int64_t> reloads_ = 0;
  std::atomic<int64_t> failed_reloads_ = 0;
};

// A model file or a package. Any other folder with a tokenizer.json becomes the search example's
// pipeline, from strings to embeddings.
absl::StatusOr<std::unique_ptr<Model>> PrepareGraphModel(troupe::Engine& engine,
                                                         const std::string& path,
                                                         const ModelOptions& options);

// Whether it is a GGUF file, or a folder with the settings for generation that exporters write.
bool IsLanguageModel(const std::string& path);
absl::StatusOr<std::unique_ptr<Model>> PrepareLanguageModel(troupe::Engine& engine,
                                                            const std::string& path,
                                                            const ModelOptions& options);

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_CORE_MODEL_H_
