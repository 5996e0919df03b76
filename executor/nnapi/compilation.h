#ifndef TROUPE_EXECUTOR_NNAPI_COMPILATION_H_
#define TROUPE_EXECUTOR_NNAPI_COMPILATION_H_

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "executor/nnapi/model.h"
#include "troupe/executor.h"

namespace troupe::nnapi {

// A finished model, prepared on the one engine that all compilations share.
class Compilation {
 public:
  Compilation(std::shared_ptr<const Model> model, bool is_for_device)
      : model_(std::move(model)), is_for_device_(is_for_device) {}

  absl::Status SetPriority(int priority);
  absl::Status Finish();

  absl::Status CheckUnfinished() const;
  absl::Status CheckFinished() const;
  // Fails unless the compilation came from createForDevices, which NNAPI requires for timeouts and
  // timing.
  absl::Status CheckForDevice() const;

  const Model& model() const { return *model_; }
  int priority() const { return priority_; }

  // The executor for the model without the inputs at these positions, which must be in ascending
  // order. Omitting an input changes what its operations mean, so each such set is prepared when it
  // is first asked for.
  absl::StatusOr<Executor> ExecutorWithout(const std::vector<uint32_t>& omitted) const;

 private:
  const std::shared_ptr<const Model> model_;
  const bool is_for_device_;
  int priority_ = ANEURALNETWORKS_PRIORITY_DEFAULT;
  // Set by Finish, to the executor or to the error.
  std::optional<absl::StatusOr<Executor>> executor_;

  mutable std::mutex variants_mutex_;
  mutable std::map<std::vector<uint32_t>, Executor> variants_;
};

}  // namespace troupe::nnapi

#endif  // TROUPE_EXECUTOR_NNAPI_COMPILATION_H_
