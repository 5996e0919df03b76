// A model that continues a prompt, with a reply for each token or one for all.
#include "troupe/language_model.h"

#include <algorithm>
#include <fstream>
#include <mutex>
#include <utility>
#include <vector>

#include "examples/serve/core/errors.h"
#include "examples/serve/core/files.h"
#include "examples/serve/core/model.h"
#include "examples/serve/core/tensors.h"

namespace example {
namespace {

using troupe::DType;
using troupe::Generation;
using troupe::Tensor;

// The engine's admission counts only tensors, so the sizes of a prompt are bounded here.
constexpr size_t kMaxPromptBytes = 1 << 20;
constexpr size_t kMaxStopStrings = 16;
constexpr size_t kMaxStopBytes = 1024;
// A stream repeats the id for each token.
constexpr size_t kMaxStreamedIdBytes = 256;

// The texts have the names of Triton's generate extension.
constexpr char kTextInput[] = "text_input";
constexpr char kInputIds[] = "input_ids";
constexpr char kTextOutput[] = "text_output";
constexpr char kTokenIds[] = "token_ids";
constexpr char kFinishReason[] = "finish_reason";

absl::Status ReadPrompt(const std::vector<NamedTensor>& inputs, troupe::Prompt& prompt) {
  for (const auto& [name, tensor] : inputs) {
    if (name != kTextInput && name != kInputIds) return Invalid("there is no input '", name, "'");
  }
  if (inputs.size() != 1) return Invalid("give one of '", kTextInput, "' and '", kInputIds, "'");
  const auto& [name, tensor] = inputs[0];
  if (name == kTextInput && (tensor.dtype() != DType::kString || tensor.size() != 1)) {
    return Invalid("input '", name, "' must be one element of type BYTES");
  }
  if (name == kInputIds &&
      (tensor.dtype() != DType::kInt64 || tensor.rank() != 1 || tensor.size() == 0)) {
    return Invalid("input '", name, "' must be a vector of type INT64 that is not empty");
  }
  if (RawSize(tensor) > kMaxPromptBytes) {
    return Invalid("input '", name, "' is past the limit of ", kMaxPromptBytes, " bytes");
  }
  if (name == kTextInput) {
    prompt.text = tensor.values<std::string>()[0];
  } else {
    prompt.tokens.assign(tensor.values<int64_t>().begin(), tensor.values<int64_t>().end());
  }
  return absl::OkStatus();
}

absl::Status TakeSettings(Parameters& parameters, troupe::Prompt& prompt) {
  SERVE_RETURN_IF_ERROR(parameters.Take("max_tokens", prompt.max_tokens));
  SERVE_RETURN_IF_ERROR(parameters.Take("temperature", prompt.sampling.temperature));
  SERVE_RETURN_IF_ERROR(parameters.Take("top_k", prompt.sampling.top_k));
  SERVE_RETURN_IF_ERROR(parameters.Take("top_p", prompt.sampling.top_p));
  if (parameters.rest().contains("seed")) {
    SERVE_RETURN_IF_ERROR(parameters.Take("seed", prompt.sampling.seed.emplace()));
  }
  SERVE_RETURN_IF_ERROR(parameters.Take("has_special_tokens", prompt.has_special_tokens));
  bool ignores_end = false;
  SERVE_RETURN_IF_ERROR(parameters.Take("ignore_eos", ignores_end));
  prompt.stop_at_end_tokens = !ignores_end;
  SERVE_RETURN_IF_ERROR(parameters.Take("stop", prompt.stop_strings));
  const auto is_long = [](const std::string& stop) { return stop.size() > kMaxStopBytes; };
  if (prompt.stop_strings.size() > kMaxStopStrings ||
      std::ranges::any_of(prompt.stop_strings, is_long)) {
    return Invalid("the parameter 'stop' may have ", kMaxStopStrings, " strings of ", kMaxStopBytes,
                   " bytes");
  }
  return absl::OkStatus();
}

// A setting that was ignored, such as a penalty, would silently give another text than the client
// asked for. The ones that are let through only say how replies travel.
absl::Status RefuseOtherSettings(const Parameters& parameters) {
  for (const auto& [name, value] : parameters.rest()) {
    if (name.starts_with("triton_") || name == "binary_data_output") continue;
    return absl::UnimplementedError(
        absl::StrCat("the parameter '", name, "' is not supported for generation"));
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::string>> OutputNames(const std::vector<RequestedOutput>& wanted,
                                                     absl::Span<const troupe::Port> ports) {
  std::vector<std::string> names;
  for (const auto& [name, parameters] : wanted) {
    if (std::ranges::count(ports, name, &troupe::Port::name) == 0)
      return Invalid("there is no output '", name, "'");
    if (std::ranges::count(names, name) > 0)
      return Invalid("output '", name, "' is asked for twice");
    names.push_back(name);
  }
  return names;
}

// In the words of OpenAI's API, which most servers share.
std::string FinishReasonOf(Generation::End end) {
  return end == Generation::End::kStopToken || end == Generation::End::kStopString ? "stop"
                                                                                   : "length";
}

// Only the last reply has a `finish_reason`.
Reply TextReply(const std::vector<std::string>& names, const std::string& text,
                const std::vector<int64_t>& tokens, const std::string& finish_reason) {
  Reply reply = {.is_last = !finish_reason.empty()};
  for (const std::string& name : names) {
    reply.outputs.push_back(
        {name, name == kTokenIds
                   ? Tensor::FromVector(tokens)
                   : Tensor::FromVector(std::vector{name == kTextOutput ? text : finish_reason})});
  }
  return reply;
}

absl::StatusOr<Reply> LastReply(const std::vector<std::string>& names,
                                const absl::StatusOr<troupe::Outputs>& outputs, bool was_streamed) {
  if (!outputs.ok()) return outputs.status();
  const Generation& whole = *outputs->Get<Generation>(0);
  if (was_streamed) return TextReply(names, "", {}, FinishReasonOf(whole.end));
  return TextReply(names, whole.text, whole.tokens, FinishReasonOf(whole.end));
}

absl::StatusOr<troupe::Generator> LoadGenerator(troupe::Engine& engine, const std::string& path,
                                                const ModelOptions& options) {
  absl::StatusOr<troupe::LanguageModel> model = troupe::LanguageModel::Load(path);
  if (!model.ok()) return model.status();
  absl::StatusOr<troupe::Generator> generator = troupe::Generator::Prepare(
      engine, *std::move(model),
      {.max_requests = options.max_requests, .precision = options.precision});
  return generator.ok() ? generator : Within(path, generator.status());
}

class LanguageModel final : public Model {
 public:
  LanguageModel(troupe::Engine& engine, std::string path, const ModelOptions& options,
                const troupe::Generator& generator)
      : engine_(engine), path_(std::move(path)), options_(options), generator_(generator) {}

  absl::Span<const troupe::Port> inputs() const override { return inputs_; }
  absl::Span<const troupe::Port> outputs() const override { return outputs_; }
  troupe::Executor executor() const override { return generator()->executor(); }

  std::optional<troupe::Generator> generator() const override {
    const std::lock_guard lock(mutex_);
    return generator_;
  }

  absl::StatusOr<troupe::Request> Submit(InferRequest request, troupe::RunOptions options,
                                         Responder respond) const override {
    troupe::Prompt prompt;
    bool wants_stream = true;
    SERVE_RETURN_IF_ERROR(ReadPrompt(request.inputs, prompt));
    SERVE_RETURN_IF_ERROR(TakeSettings(request.parameters, prompt));
    SERVE_RETURN_IF_ERROR(request.parameters.Take("stream", wants_stream));
    SERVE_RETURN_IF_ERROR(RefuseOtherSettings(request.parameters));
    const absl::StatusOr<std::vector<std::string>> names = OutputNames(request.outputs, outputs_);
    if (!names.ok()) return names.status();

    const bool streams = wants_stream && request.allows_many_replies;
    if (streams && request.id_bytes > kMaxStreamedIdBytes) {
      return Invalid("the id is past the limit of ", kMaxStreamedIdBytes, " bytes for a stream");
    }
    if (streams) {
      // A slow reader's tokens wait in its transport, so it holds neither a place in the queue nor
      // pages of the cache. The context bounds their number.
      options.on_partial = [names = *names, respond](troupe::Partial partial) {
        const troupe::Token& token = *partial.Get<troupe::Token>();
        respond(TextReply(names, token.text, {token.id}, ""));
        return absl::OkStatus();
      };
    }
    troupe::Inputs inputs;
    inputs.Add(std::move(prompt));
    return executor().Submit(
        std::move(inputs), std::move(options),
        [names = *names, streams,
         respond = std::move(respond)](const absl::StatusOr<troupe::Outputs>& outputs) {
          respond(CatchingBadAlloc([&] { return LastReply(names, outputs, streams); }));
        });
  }

 private:
  absl::Status Replace() override {
    absl::StatusOr<troupe::Generator> generator = LoadGenerator(engine_, path_, options_);
    if (!generator.ok()) return generator.status();
    const std::lock_guard lock(mutex_);
    std::swap(generator_, *generator);  // The old one is freed outside the lock.
    return absl::OkStatus();
  }

  const troupe::Port inputs_[2] = {
      {.name = kTextInput, .type = {DType::kString, {1}}, .optional = true},
      {.name = kInputIds, .type = {DType::kInt64, {"prompt"}}, .optional = true}};
  const troupe::Port outputs_[3] = {{kTextOutput, {DType::kString, {1}}},
                                    {kTokenIds, {DType::kInt64, {"tokens"}}},
                                    {kFinishReason, {DType::kString, {1}}}};

  troupe::Engine& engine_;
  const std::string path_;
  const ModelOptions options_;
  mutable std::mutex mutex_;  // Guards the generator.
  troupe::Generator generator_;
};

}  // namespace

bool IsLanguageModel(const std::string& path) {
  if (HasFile(path, "generation_config.json") || HasFile(path, "genai_config.json"))
    return !IsPackage(path);
  std::string magic(4, '\0');
  return IsFile(path) &&
         std::ifstream(path, std::ios::binary).read(magic.data(), std::ssize(magic)) &&
         magic == "GGUF";
}

absl::StatusOr<std::unique_ptr<Model>> PrepareLanguageModel(troupe::Engine& engine,
                                                            const std::string& path,
                                                            const ModelOptions& options) {
  const absl::StatusOr<troupe::Generator> generator = LoadGenerator(engine, path, options);
  if (!generator.ok()) return generator.status();
  return std::make_unique<LanguageModel>(engine, path, options, *generator);
}

}  // namespace example
