// A model that answers tensors with tensors. Submit is the part to copy: how a call becomes a run.
#include <algorithm>
#include <climits>
#include <utility>
#include <vector>

#include "examples/search/embedder.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/core/files.h"
#include "examples/serve/core/model.h"
#include "troupe/load.h"

namespace example {
namespace {

absl::StatusOr<troupe::Graph> LoadGraph(const std::string& path) {
  if (!IsFolder(path) || IsPackage(path)) return troupe::Load(path);
  if (HasFile(path, "tokenizer.json")) return LoadEmbedder(path);
  return Invalid(path, ": this folder has no tokenizer.json, and no package's metadata/MANIFEST");
}

absl::StatusOr<Reply> ReplyOf(const absl::StatusOr<troupe::Outputs>& outputs,
                              const std::vector<std::string>& names) {
  if (!outputs.ok()) return outputs.status();
  Reply reply;
  for (const std::string& name : names) reply.outputs.push_back({name, (*outputs)[name]});
  return reply;
}

class GraphModel final : public Model {
 public:
  GraphModel(std::string path, const troupe::Executor& executor, const SequenceLimits& limits)
      : path_(std::move(path)),
        executor_(executor),
        sequences_(std::make_shared<Sequences>(executor, limits)) {}

  absl::Span<const troupe::Port> inputs() const override { return executor_.inputs(); }
  absl::Span<const troupe::Port> outputs() const override { return executor_.outputs(); }
  troupe::Executor executor() const override { return executor_; }
  Sequences* sequences() const override { return sequences_.get(); }

  // The request holds no thread while it waits. However it ends, Troupe calls back exactly once,
  // and no longer touches the inputs from then on.
  absl::StatusOr<troupe::Request> Submit(InferRequest request, troupe::RunOptions options,
                                         Responder respond) const override {
    const absl::StatusOr<std::optional<SequenceMark>> mark = SequenceMark::Take(request.parameters);
    if (!mark.ok()) return mark.status();
    troupe::Inputs inputs;
    for (NamedTensor& input : request.inputs)
      inputs.Add(std::move(input.name), std::move(input.tensor));
    std::vector<std::string> names;
    for (RequestedOutput& output : request.outputs) {
      options.outputs.push_back({output.name});
      names.push_back(std::move(output.name));
    }
    auto done = [names = std::move(names),
                 respond = std::move(respond)](const absl::StatusOr<troupe::Outputs>& outputs) {
      respond(CatchingBadAlloc([&] { return ReplyOf(outputs, names); }));
    };
    if (!*mark) return executor_.Submit(std::move(inputs), std::move(options), std::move(done));
    return sequences_->Submit(**mark, std::move(inputs), std::move(options), std::move(done));
  }

 private:
  absl::Status Replace() override {
    absl::StatusOr<troupe::Graph> graph = LoadGraph(path_);
    return graph.ok() ? Within(path_, executor_.Replace(*std::move(graph))) : graph.status();
  }

  const std::string path_;
  const troupe::Executor executor_;
  const std::shared_ptr<Sequences> sequences_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Model>> PrepareGraphModel(troupe::Engine& engine,
                                                         const std::string& path,
                                                         const ModelOptions& options) {
  absl::StatusOr<troupe::Graph> graph = LoadGraph(path);
  if (!graph.ok()) return graph.status();
  const absl::StatusOr<troupe::Executor> executor = engine.Prepare(
      *std::move(graph), {.max_requests = options.max_requests, .precision = options.precision});
  if (!executor.ok()) return Within(path, executor.status());
  const SequenceLimits limits = {
      .max_open = options.max_sequences,
      .max_requests = static_cast<int>(std::min<int64_t>(options.max_requests, INT_MAX)),
      .max_idle = options.sequence_timeout};
  return std::make_unique<GraphModel>(path, *executor, limits);
}

}  // namespace example
