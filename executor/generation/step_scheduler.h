#ifndef TROUPE_EXECUTOR_GENERATION_STEP_SCHEDULER_H_
#define TROUPE_EXECUTOR_GENERATION_STEP_SCHEDULER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "actor/job.h"
#include "executor/engine/engine_core.h"
#include "executor/generation/continuation.h"
#include "executor/generation/generation_meter.h"
#include "executor/generation/page_cache.h"
#include "executor/generation/step_runner.h"
#include "troupe/generator.h"
#include "troupe/stage.h"

namespace troupe {

// A generation, from when its stage hands it over until its promise is set.
struct Sequence {
  int64_t pending() const { return std::ssize(continuation.tokens()) - computed; }

  Continuation continuation;
  PartialSender<Token> sender;
  Promise<Generation> promise;
  int priority;
  int64_t arrival_ns;
  // What its encoder gave, if it has one. The addresses point into the tensor.
  Tensor source;
  std::vector<std::byte*> source_pages;
  int64_t source_tokens;

  // Set while its reader has no room for more tokens. The reader's thread clears it.
  std::shared_ptr<std::atomic<bool>> is_paused = std::make_shared<std::atomic<bool>>(false);
  PageCache::Table pages = {};
  int64_t computed = 0;  // The tokens whose keys and values are in its pages.
  bool has_had_step = false;
  int64_t last_token_ns = 0;
  bool has_ended = false;
};

// The actor that owns a generator's sequences and pages. It chooses the rows of each step, runs it,
// and gives out the tokens. Any thread may call its public methods.
//
// Sequences are served in order of priority, and then of arrival. One that cannot get pages takes
// those of a paused sequence, or of the last in that order. That sequence later reads its tokens
// again, and since no bit depends on how tokens fall into steps, it goes on as if nothing had
// happened. So the first sequence can always finish.
//
// Steps are runs within a job of the scheduler's own, so no request's end can stop one, and they
// wait for neither admission nor memory, which the sequences hold.
class StepScheduler : public std::enable_shared_from_this<StepScheduler> {
 public:
  StepScheduler(std::shared_ptr<EngineCore> engine, std::unique_ptr<StepRunner> runner,
                const GeneratorOptions& options, int64_t max_pages, int64_t context);

  int64_t context() const { return context_; }
  int64_t vocabulary() const { return runner_->sizes().vocabulary; }
  // `requests` are those of the generator's executor.
  GeneratorMetrics metrics(Metrics requests) const;

  void Add(Sequence sequence);

  // Call this once. From then on, Engine::Trim calls Trim.
  void RegisterForTrim();
  // Frees the pages that are kept for their prefixes: at once, or after the step that is under way.
  void Trim();

 private:
  class Shift;
  // A sequence's part in the next step.
  struct Share {
    bool is_generating() const { return sequence->pending() == 1; }

    Sequence* sequence;
    int64_t rows = 0;
    std::optional<size_t> logits = {};
  };

  void Resume(int priority);
  // These need the mutex.
  void Want(int priority);
  bool TryToQueueShift();
  void TrimIfAsked();  // Only between steps.

  // The rest is for the one shift that is at work.
  void Work(Shift& shift);
  // Returns the priority of the most urgent sequence that can go on.
  std::optional<int> Step(Shift& shift, std::list<Sequence> arrivals);
  absl::Status ChooseAndRun();
  void ChooseSequences();
  absl::Status ProvidePages(Sequence& sequence);
  absl::Status GrowByEvicting(Sequence& sequence);
  Sequence* VictimFor(const Sequence& sequence);
  bool TryToKeepOnlyShortPrompts();
  void ChooseRows();
  absl::Status Advance(const Share& share);
  void DropPages(Sequence& sequence);
  void End(Sequence& sequence, absl::StatusOr<Generation> result);
  void MeterStep();
  void MeterToken(Sequence& sequence);
  void PublishMeter();

  const std::shared_ptr<EngineCore> engine_;
  const std::unique_ptr<StepRunner> runner_;
  const int64_t max_sequences_;
  const int64_t max_step_tokens_;
  const bool shares_prefixes_;
  const int64_t context_;
  actor::JobGroup group_;
  std::optional<EngineCore::Registration> registration_;

  PageCache cache_;
  std::list<Sequence> sequences_;  // In the order in which they are served.
  std::vector<Share> shares_;
  GenerationMeter meter_;
  bool was_express_ = false;  // The last step had only short prompts, though others could go on.

  mutable std::mutex mutex_;  // Guards the rest.
  std::list<Sequence> arrivals_;
  std::optional<int> wanted_;  // The highest priority that has asked for a step since the last.
  std::optional<int> queued_;  // That of the most urgent shift in the pool's queues.
  bool is_working_ = false;
  bool should_trim_ = false;
  int64_t last_step_ns_ = 0;
  GenerationMeter published_meter_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_GENERATION_STEP_SCHEDULER_H_
