// Generating tokens for many sequences at once: see docs/generation.md. The structs here are plain
// values.
#ifndef TROUPE_GENERATOR_H_
#define TROUPE_GENERATOR_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "troupe/engine.h"
#include "troupe/language_model.h"
#include "troupe/metrics.h"
#include "troupe/precision.h"

namespace troupe {

class StepScheduler;

// How the next token is chosen.
struct Sampling {
  // 0 always takes the likeliest token.
  float temperature = 0;
  // Draws among the likeliest `top_k`, if that is not 0; and among those, the fewest whose
  // probabilities add up to `top_p`.
  int64_t top_k = 0;
  float top_p = 1;
  // By default it follows from RunOptions::seed, or else is fresh.
  std::optional<uint64_t> seed = {};
};

// What a generation starts from, and when it stops.
struct Prompt {
  // The prompt is `tokens`, or `text` if there are none. It goes to the encoder if the model has
  // one that reads tokens.
  std::string text = {};
  std::vector<int64_t> tokens = {};
  // Lets `text` spell special tokens, and adds none to it. Set it only for text that you wrote.
  bool has_special_tokens = false;
  // For an encoder that reads no tokens, such as one of speech. Its batch has one item.
  Tensor features = {};

  int64_t max_tokens = INT64_MAX;  // The most new tokens.
  Sampling sampling = {};
  // A stop token is the last of the result's tokens, and has no text. The text ends before a stop
  // string.
  std::vector<int64_t> stop_tokens = {};
  std::vector<std::string> stop_strings = {};
  bool stop_at_end_tokens = true;  // Whether the model's end tokens are stop tokens too.

  // May change the logits before each token is chosen; an error fails the request. `tokens` are
  // those generated so far. All other sequences wait for it. It must own what it uses, since a
  // request that is cancelled or expires does not wait for it.
  std::function<absl::Status(absl::Span<const int64_t> tokens, absl::Span<float> logits)>
      on_logits = {};
};

// A generation's partial result, one for each new token.
struct Token {
  int64_t id;
  // What has become certain of the text: whole characters that cannot be part of a stop string.
  std::string text;
};

// A generation's result.
struct Generation {
  enum class End { kStopToken, kStopString, kMaxTokens, kContextFull };

  std::vector<int64_t> tokens;  // The new ones.
  std::string text;             // Empty if the model has no tokeniser.
  End end = End::kMaxTokens;    // Why it stopped.
  int64_t prompt_tokens = 0;    // That the decoder read.
};

// The settings of a Generator.
struct GeneratorOptions {
  // The most tokens of one sequence. 0 is the model's context, up to 8,192.
  int64_t max_context = 0;
  // The most sequences and tokens in one step. Other sequences wait, and longer prompts take
  // several steps.
  int64_t max_sequences = 64;
  int64_t max_step_tokens = 256;
  // As in PrepareOptions.
  int64_t max_requests = 256;
  Precision precision = Precision::k32;

  // The most memory for keys and values. It is taken as needed, and is part of
  // EngineOptions::max_request_bytes. No sequence can be longer than what it holds.
  int64_t max_cache_bytes = int64_t{1} << 30;
  // kFloat32 or kFloat16. By default it is kFloat16 if the weights are quantised in blocks or the
  // precision is below 32.
  DType cache_dtype = DType::kUnknown;
  // Keeps the keys and values of finished sequences, for those that begin with the same tokens. The
  // time to a first token then hints at what others have asked.
  bool share_prefixes = true;

  std::optional<Trace> trace = {};  // Records the steps.
};

// A generator's requests and steps. Here `queue_wait` lasts until a sequence's first step, and
// `batch_size` is the sequences in each step. `bytes_held` is the decoder's weights and arenas, and
// the cache.
struct GeneratorMetrics : Metrics {
  Histogram time_to_first_token;  // From the call.
  Histogram time_between_tokens;  // From each token of a sequence to its next.

  // Pages of the cache now: those that sequences hold, and those kept for their prefixes.
  int64_t used_pages = 0;
  int64_t kept_pages = 0;
  int64_t max_pages = 0;
  int64_t page_bytes = 0;

  // Totals so far.
  int64_t steps = 0;
  int64_t prompt_tokens = 0;     // Of the sequences that have had a step.
  int64_t generated_tokens = 0;  // Also of sequences that failed later.
  int64_t computed_tokens = 0;   // Those that went through the decoder.
  int64_t shared_tokens = 0;     // Those whose keys and values were in the cache already.
  int64_t evictions = 0;         // Of sequences, whose tokens then had to be read again.
};

// A language model, prepared by an Engine. Each generation is an ordinary request, whose partial
// results are Tokens and whose one output is a Generation. Its tokens depend on its prompt alone.
//
// All methods may be called from any number of threads at once. Copies share one generator, and
// requests in flight keep it alive.
class Generator {
 public:
  // If the model is moved in, its weights are freed as they are packed.
  static absl::StatusOr<Generator> Prepare(Engine& engine, LanguageModel model,
                                           const GeneratorOptions& options = {});

  Generator(const Generator&) = default;  // There is no move, and so no empty state.
  Generator& operator=(const Generator&) = default;

  // As Executor::Run and Executor::RunAsync.
  absl::StatusOr<Generation> Run(Prompt prompt,
                                 const RunOptions& options = RunOptions::Defaults()) const;
  Future RunAsync(Prompt prompt, RunOptions options = {}) const;

  // From a Prompt to a Generation: for Submit, and to Call within a larger graph.
  const Executor& executor() const { return executor_; }
  const Graph& graph() const { return graph_; }

  // The most tokens that the decoder reads of one sequence, and the number of its logits.
  int64_t context() const;
  int64_t vocabulary() const;

  GeneratorMetrics metrics() const;

 private:
  Generator(std::shared_ptr<StepScheduler> scheduler, Graph graph, const Executor& executor)
      : scheduler_(std::move(scheduler)), graph_(std::move(graph)), executor_(executor) {}

  std::shared_ptr<StepScheduler> scheduler_;
  Graph graph_;
  Executor executor_;
};

}  // namespace troupe

#endif  // TROUPE_GENERATOR_H_
