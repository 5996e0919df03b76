#include "troupe/generator.h"

#include <algorithm>
#include <utility>

#include "actor/base/clock.h"
#include "actor/base/float_mode.h"
#include "executor/engine/engine_core.h"
#include "executor/generation/continuation.h"
#include "executor/generation/source_encoder.h"
#include "executor/generation/step/paged_ops.h"
#include "executor/generation/step/positional.h"
#include "executor/generation/step/step_graph.h"
#include "executor/generation/step_scheduler.h"
#include "executor/scope/user_code_frame.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"
#include "troupe/builder.h"

namespace troupe {
namespace {

// Tables of positions are made for the whole context, and many models claim one of millions.
constexpr int64_t kLongestDefaultContext = 8192;
constexpr int64_t kLongestContext = int64_t{1} << 18;
constexpr int64_t kMostStepTokens = int64_t{1} << 16;

// The stage of a generation. It encodes the prompt, and hands the rest to the scheduler.
class GenerationStage {
 public:
  GenerationStage(std::shared_ptr<const TokenRules> rules, std::optional<SourceEncoder> encoder,
                  std::shared_ptr<StepScheduler> scheduler)
      : rules_(std::move(rules)), encoder_(std::move(encoder)), scheduler_(std::move(scheduler)) {}

  void operator()(Context& context, Prompt prompt, PartialSender<Token> sender,
                  Promise<Generation> promise) const {
    SourceEncoder::Source source;
    absl::StatusOr<Continuation> continuation =
        Begin(std::move(prompt), context.random_seed(), source);
    if (!continuation.ok()) return promise.Set(continuation.status());
    const RequestScope* const request = UserCodeFrame::FiringRequest();
    scheduler_->Add(
        {.continuation = *std::move(continuation),
         .sender = std::move(sender),
         .promise = std::move(promise),
         .priority = request != nullptr ? request->priority() : 0,
         .arrival_ns = request != nullptr ? request->arrival_ns() : actor::NowNs(),
         .source = source.pages,
         .source_pages = encoder_ ? PageAddresses(source.pages) : std::vector<std::byte*>(),
         .source_tokens = source.tokens});
  }

 private:
  absl::StatusOr<Continuation> Begin(Prompt prompt, uint64_t seed,
                                     SourceEncoder::Source& source) const {
    const bool reads_features = encoder_ && !encoder_->reads_tokens();
    const Tensor features = std::move(prompt.features);
    if (reads_features != (features.dtype() != DType::kUnknown))
      return Invalid(reads_features ? "the model needs features" : "the model takes no features");
    TROUPE_ASSIGN_OR_RETURN(const std::vector<int64_t> given, TokensOf(prompt, !reads_features));
    std::vector<int64_t> tokens = rules_->start_tokens;
    if (!encoder_ || reads_features) tokens.insert(tokens.end(), given.begin(), given.end());
    TROUPE_ASSIGN_OR_RETURN(Continuation continuation,
                            Continuation::Of(rules_, std::move(prompt), std::move(tokens), seed));
    if (!encoder_) return continuation;
    if (!reads_features) TROUPE_RETURN_IF_ERROR(CheckPromptTokens(given, *rules_));
    absl::StatusOr<SourceEncoder::Source> encoded = encoder_->Encode(given, features);
    if (!encoded.ok()) return Annotate(encoded.status(), "the encoder");
    source = *std::move(encoded);
    return continuation;
  }

  absl::StatusOr<std::vector<int64_t>> TokensOf(Prompt& prompt, bool is_whole_input) const {
    if (!prompt.tokens.empty()) return std::exchange(prompt.tokens, {});
    if (!rules_->tokenizer) {
      if (prompt.text.empty()) return std::vector<int64_t>();
      return Invalid("the model has no tokeniser, so its prompts must be tokens");
    }
    const EncodeOptions options = {
        .add_special_tokens = is_whole_input && !prompt.has_special_tokens,
        .parse_special_tokens = prompt.has_special_tokens};
    TROUPE_ASSIGN_OR_RETURN(Encoding encoding,
                            rules_->tokenizer->Encode(std::exchange(prompt.text, {}), options));
    return std::move(encoding.ids);
  }

  std::shared_ptr<const TokenRules> rules_;
  std::optional<SourceEncoder> encoder_;
  std::shared_ptr<StepScheduler> scheduler_;
};

absl::StatusOr<StepGraphOptions> StepOptionsFor(const LanguageModel& model,
                                                const GeneratorOptions& options) {
  const int64_t context = options.max_context != 0
                              ? options.max_context
                              : std::min(model.context, kLongestDefaultContext);
  const int64_t longest = std::min(model.context, kLongestContext);
  if (context < Probes::kShortestContext || context > longest) {
    return Invalid("the context must be from ", Probes::kShortestContext, " to ", longest,
                   " tokens for this model, not ", context);
  }
  for (const int64_t most : {options.max_sequences, options.max_step_tokens}) {
    if (most >= 1 && most <= kMostStepTokens) continue;
    return Invalid("max_sequences and max_step_tokens must be from 1 to ", kMostStepTokens);
  }
  DType dtype = options.cache_dtype;
  if (dtype == DType::kUnknown && options.precision != Precision::k32) dtype = DType::kFloat16;
  if (dtype != DType::kUnknown && dtype != DType::kFloat16 && dtype != DType::kFloat32)
    return Invalid("the cache may be float32 or float16, not ", dtype);
  return StepGraphOptions{context, std::max(options.max_sequences, kLeastSegments), dtype};
}

absl::StatusOr<std::shared_ptr<StepScheduler>> PrepareScheduler(
    Engine& engine, StepGraphs& graphs, const StepGraphOptions& step_options,
    const GeneratorOptions& options) {
  // A model without attention still has pages, of one cache line.
  graphs.sizes.page_bytes = std::max<int64_t>(graphs.sizes.page_bytes, 64);
  const int64_t max_pages = options.max_cache_bytes / graphs.sizes.page_bytes;
  if (max_pages < 1) {
    return Invalid("max_cache_bytes is ", options.max_cache_bytes, ", but one page takes ",
                   graphs.sizes.page_bytes);
  }
  TROUPE_ASSIGN_OR_RETURN(const Executor steps,
                          engine.Prepare(std::move(graphs.step), {.precision = options.precision}));
  EngineCore& core = EngineAccess::Core(engine);
  StepRunner trial(steps, graphs.sizes, step_options.max_segments, std::nullopt);
  TROUPE_RETURN_IF_ERROR(Annotate(trial.CheckIsolation(*core.resources.allocator), "the decoder"));
  auto scheduler = std::make_shared<StepScheduler>(
      core.shared_from_this(),
      std::make_unique<StepRunner>(steps, graphs.sizes, step_options.max_segments, options.trace),
      options, max_pages, std::min(step_options.context, max_pages * kPageTokens));
  scheduler->RegisterForTrim();
  return scheduler;
}

absl::StatusOr<std::optional<SourceEncoder>> PrepareEncoder(Engine& engine,
                                                            std::optional<Graph> encoder,
                                                            std::optional<Graph> paging,
                                                            Precision precision) {
  if (encoder.has_value() != paging.has_value())
    return Invalid(paging ? "the decoder needs an encoder" : "the decoder attends to no encoder");
  if (!encoder) return std::nullopt;
  const PrepareOptions options = {.precision = precision};
  TROUPE_ASSIGN_OR_RETURN(const Executor first, engine.Prepare(*std::move(encoder), options));
  TROUPE_ASSIGN_OR_RETURN(const Executor second, engine.Prepare(*std::move(paging), options));
  return SourceEncoder(first, second);
}

absl::StatusOr<std::shared_ptr<const TokenRules>> RulesOf(const LanguageModel& model,
                                                          const StepScheduler& scheduler) {
  for (const auto* tokens :
       {&model.start_tokens, &model.suppressed_tokens, &model.suppressed_first_tokens}) {
    TROUPE_RETURN_IF_ERROR(CheckTokens(*tokens, scheduler.vocabulary(), "the model's"));
  }
  return std::make_shared<TokenRules>(
      TokenRules{model.tokenizer, scheduler.context(), scheduler.vocabulary(), model.start_tokens,
                 model.end_tokens, model.suppressed_tokens, model.suppressed_first_tokens});
}

}  // namespace

absl::StatusOr<Generator> Generator::Prepare(Engine& engine, LanguageModel model,
                                             const GeneratorOptions& options) {
  return Guarded([&]() -> absl::StatusOr<Generator> {
    TROUPE_ASSIGN_OR_RETURN(const StepGraphOptions step_options, StepOptionsFor(model, options));
    absl::StatusOr<StepGraphs> graphs = [&] {
      const actor::DefaultFloatMode float_mode;
      return MakeStepGraphs(std::move(model.decoder), step_options);
    }();
    if (!graphs.ok()) return Annotate(graphs.status(), "the decoder");
    TROUPE_ASSIGN_OR_RETURN(std::optional<SourceEncoder> encoder,
                            PrepareEncoder(engine, std::move(model.encoder),
                                           std::move(graphs->source), options.precision));
    TROUPE_ASSIGN_OR_RETURN(std::shared_ptr<StepScheduler> scheduler,
                            PrepareScheduler(engine, *graphs, step_options, options));
    TROUPE_ASSIGN_OR_RETURN(std::shared_ptr<const TokenRules> rules, RulesOf(model, *scheduler));

    GraphBuilder builder;
    const GenerationStage stage(std::move(rules), std::move(encoder), scheduler);
    builder.Output("generation", builder.Stage("generate", stage, builder.Input<Prompt>("prompt")));
    TROUPE_ASSIGN_OR_RETURN(Graph graph, builder.Finish());
    TROUPE_ASSIGN_OR_RETURN(const Executor executor,
                            engine.Prepare(graph, {.max_requests = options.max_requests}));
    return Generator(std::move(scheduler), std::move(graph), executor);
  });
}

absl::StatusOr<Generation> Generator::Run(Prompt prompt, const RunOptions& options) const {
  return Guarded([&]() -> absl::StatusOr<Generation> {
    absl::StatusOr<Outputs> outputs = executor_.Run({std::move(prompt)}, options);
    if (!outputs.ok()) return outputs.status();
    return std::move(*outputs->Get<Generation>(size_t{0}));
  });
}

Future Generator::RunAsync(Prompt prompt, RunOptions options) const {
  // If there is no memory to wrap the prompt, the request fails for want of its input.
  Inputs inputs;
  Guarded([&] { inputs.Add(std::move(prompt)); }).IgnoreError();
  return executor_.RunAsync(std::move(inputs), std::move(options));
}

int64_t Generator::context() const { return scheduler_->context(); }

int64_t Generator::vocabulary() const { return scheduler_->vocabulary(); }

GeneratorMetrics Generator::metrics() const { return scheduler_->metrics(executor_.metrics()); }

}  // namespace troupe
