#include "examples/serve/core/service.h"

#include <algorithm>
#include <climits>
#include <filesystem>

#include "absl/time/clock.h"
#include "examples/serve/core/classification.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/core/files.h"
#include "examples/serve/core/tensors.h"
#include "examples/serve/core/text.h"

namespace example {
namespace {

// Triton's levels of priority count up from 1, which is the most urgent. This is the level of a
// request that names none, so a client can ask for either more or less.
constexpr int64_t kDefaultLevel = 5;

std::string NameOf(const std::filesystem::path& path) {
  if (!IsFolder(path)) return path.stem();
  return (absolute(path) / "").lexically_normal().parent_path().filename();
}

// Triton's schedule policy extension. For both of its parameters, 0 is the same as none.
absl::StatusOr<troupe::RunOptions> TakeSchedule(InferRequest& request) {
  int64_t level = 0;
  int64_t microseconds = 0;
  SERVE_RETURN_IF_ERROR(request.parameters.Take("priority", level));
  SERVE_RETURN_IF_ERROR(request.parameters.Take("timeout", microseconds));
  troupe::RunOptions options = {.deadline = request.deadline};
  if (level > 0)
    options.priority = static_cast<int>(kDefaultLevel - std::min<int64_t>(level, INT_MAX));
  if (microseconds > 0) {
    options.deadline = std::min(options.deadline, absl::Now() + absl::Microseconds(microseconds));
  }
  return options;
}

// For each output, how many classes to give in place of its scores, or 0.
absl::StatusOr<std::vector<int64_t>> TakeClassCounts(std::vector<RequestedOutput>& outputs) {
  std::vector<int64_t> counts;
  for (auto& [name, parameters] : outputs) {
    absl::Status status = RefuseSharedMemory(parameters);
    status.Update(parameters.Take("classification", counts.emplace_back()));
    if (!status.ok()) return Within(absl::StrCat("output '", name, "'"), status);
  }
  return counts;
}

absl::StatusOr<Reply> Finished(Reply reply, const std::vector<int64_t>& class_counts) {
  size_t bytes = 0;
  for (size_t i = 0; i < reply.outputs.size(); ++i) {
    auto& [name, tensor] = reply.outputs[i];
    if (class_counts[i] > 0) {
      absl::StatusOr<troupe::Tensor> classes = Classify(tensor, class_counts[i]);
      if (!classes.ok()) return Within(absl::StrCat("output '", name, "'"), classes.status());
      tensor = *std::move(classes);
    }
    bytes += RawSize(tensor);
    if (bytes > kMaxMessageBytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat("output '", name, "' takes the response past ", kMaxMessageBytes, " bytes"));
    }
  }
  return reply;
}

}  // namespace

absl::StatusOr<Service> Service::Prepare(troupe::Engine& engine,
                                         const std::vector<std::string>& paths,
                                         const ModelOptions& options) {
  Models models;
  for (const std::string& path : paths) {
    const std::string name = AsUtf8(NameOf(path));
    if (models.contains(name)) return Invalid(path, ": two models are named '", name, "'");
    absl::StatusOr<std::unique_ptr<Model>> model = IsLanguageModel(path)
                                                       ? PrepareLanguageModel(engine, path, options)
                                                       : PrepareGraphModel(engine, path, options);
    if (!model.ok()) return model.status();
    models[name] = *std::move(model);
  }
  return Service(engine, std::move(models));
}

absl::StatusOr<const Model*> Service::Find(const std::string& name,
                                           const std::string& version) const {
  const auto found = models_.find(name);
  if (found == models_.end())
    return absl::NotFoundError(absl::StrCat("there is no model '", name, "'"));
  if (!version.empty() && version != kModelVersion) {
    return absl::NotFoundError(absl::StrCat("'", name, "' has no version '", version, "'"));
  }
  return found->second.get();
}

troupe::Request Service::Infer(absl::FunctionRef<absl::StatusOr<InferRequest>()> read,
                               const Responder& respond) const {
  const auto run = CatchingBadAlloc([&]() -> absl::StatusOr<troupe::Request> {
    absl::StatusOr<InferRequest> request = read();
    if (!request.ok()) return request.status();
    return Start(*std::move(request), respond);
  });
  if (run.ok()) return *run;
  respond(run.status());
  return {};
}

absl::StatusOr<troupe::Request> Service::Start(InferRequest request,
                                               const Responder& respond) const {
  const absl::StatusOr<const Model*> model = Find(request.model, request.version);
  if (!model.ok()) return model.status();
  absl::StatusOr<troupe::RunOptions> options = TakeSchedule(request);
  if (!options.ok()) return options.status();
  if (request.outputs.empty()) {
    for (const troupe::Port& port : (*model)->outputs()) request.outputs.push_back({port.name});
  }
  absl::StatusOr<std::vector<int64_t>> counts = TakeClassCounts(request.outputs);
  if (!counts.ok()) return counts.status();
  // Only the last reply may become an error, so a stream's replies go out as they are.
  const auto is_positive = [](int64_t count) { return count > 0; };
  if (std::ranges::any_of(*counts, is_positive) && (*model)->generator()) {
    return Invalid("a language model's outputs cannot be classified");
  }
  return (*model)->Submit(
      std::move(request), *std::move(options),
      [counts = *std::move(counts), respond](absl::StatusOr<Reply> reply) {
        if (!reply.ok() || !reply->is_last) return respond(std::move(reply));
        respond(CatchingBadAlloc([&] { return Finished(*std::move(reply), counts); }));
      });
}

}  // namespace example
