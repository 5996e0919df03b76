#include "executor/generation/step_scheduler.h"

#include <algorithm>
#include <utility>

#include "actor/base/clock.h"
#include "executor/scope/request_scope.h"
#include "executor/scope/user_code_frame.h"
#include "graph/base/guarded.h"
#include "graph/base/status.h"

namespace troupe {

// The job in which the scheduler makes steps, until other work waits or the priority changes. It
// owns itself from when it is published.
class StepScheduler::Shift final : private OwnedOptions,
                                   public RequestScope,
                                   public actor::Activation,
                                   private actor::Actor {
 public:
  Shift(StepScheduler& scheduler, int priority, AdmissionControl::Hold hold)
      : RequestScope(scheduler.engine_->resources, owned_options,
                     {priority, actor::NowNs(), &scheduler.group_}),
        Activation{.actor = this, .job = this, .may_block = true},
        hold_(std::move(hold)),
        scheduler_(scheduler.shared_from_this()) {
    set_expected_ns(scheduler.last_step_ns_);
  }

 private:
  void Fire(actor::Activation& activation, actor::Worker&) const override {
    const std::unique_ptr<Shift> shift(static_cast<Shift*>(&activation));
    shift->scheduler_->Work(*shift);
  }

  AdmissionControl::Hold hold_;  // The engine waits for it, so it must be the last to go.
  std::shared_ptr<StepScheduler> scheduler_;
};

StepScheduler::StepScheduler(std::shared_ptr<EngineCore> engine, std::unique_ptr<StepRunner> runner,
                             const GeneratorOptions& options, int64_t max_pages, int64_t context)
    : engine_(std::move(engine)),
      runner_(std::move(runner)),
      max_sequences_(std::min(options.max_sequences, options.max_step_tokens)),
      max_step_tokens_(options.max_step_tokens),
      // After an encoder, keys and values depend on more than the decoder's tokens.
      shares_prefixes_(options.share_prefixes && runner_->sizes().source_page_bytes == 0),
      context_(context),
      group_(engine_->pool()),
      cache_(engine_->resources.allocator, runner_->sizes().page_bytes, max_pages) {
  meter_.counts.max_pages = max_pages;
  meter_.counts.page_bytes = runner_->sizes().page_bytes;
  published_meter_ = meter_;
}

void StepScheduler::RegisterForTrim() { registration_.emplace(*engine_, shared_from_this()); }

void StepScheduler::Trim() {
  const std::lock_guard lock(mutex_);
  should_trim_ = true;
  if (!is_working_) TrimIfAsked();
}

void StepScheduler::TrimIfAsked() {
  if (!std::exchange(should_trim_, false)) return;
  cache_.FreeKept();
  published_meter_.counts.kept_pages = 0;
}

GeneratorMetrics StepScheduler::metrics(Metrics requests) const {
  if (engine_->is_inherited()) return {};
  std::unique_lock lock(mutex_);
  GeneratorMetrics metrics = published_meter_.AddedTo(std::move(requests));
  lock.unlock();
  metrics.bytes_held +=
      runner_->bytes_held() + (metrics.used_pages + metrics.kept_pages) * metrics.page_bytes;
  return metrics;
}

void StepScheduler::Add(Sequence sequence) {
  std::list<Sequence> one;
  one.push_back(std::move(sequence));
  std::unique_lock lock(mutex_);
  Want(one.front().priority);
  if (is_working_ || TryToQueueShift()) return arrivals_.splice(arrivals_.end(), one);
  lock.unlock();
  one.front().promise.Set(engine_->admission.is_closed()
                              ? CancelledByEngine()
                              : absl::UnavailableError("the generator could not start a step"));
}

void StepScheduler::Resume(int priority) {
  if (engine_->is_inherited()) return;
  const std::lock_guard lock(mutex_);
  Want(priority);
  if (!is_working_) TryToQueueShift();
}

void StepScheduler::Want(int priority) { wanted_ = std::max(wanted_, std::optional(priority)); }

// A job's priority is fixed. So a more urgent sequence gets a second shift, and the one that comes
// later may find nothing to do.
bool StepScheduler::TryToQueueShift() {
  if (queued_ >= wanted_) return true;
  AdmissionControl::Hold hold = engine_->admission.TryHold();
  Shift* shift = nullptr;
  if (!hold || !Guarded([&] { shift = new Shift(*this, *wanted_, std::move(hold)); }).ok())
    return false;
  queued_ = wanted_;
  engine_->pool().Publish(actor::ActivationList(*shift));
  return true;
}

void StepScheduler::Work(Shift& shift) {
  std::unique_lock lock(mutex_);
  if (is_working_ || !queued_) return;
  queued_.reset();
  is_working_ = true;
  const auto should_go_on = [&] {
    return wanted_ == shift.priority() && !engine_->pool().has_waiting_work();
  };
  do {
    wanted_.reset();
    std::list<Sequence> arrivals = std::exchange(arrivals_, {});
    lock.unlock();
    const int64_t start_ns = actor::NowNs();
    const std::optional<int> next = Step(shift, std::move(arrivals));
    lock.lock();
    last_step_ns_ = actor::NowNs() - start_ns;
    TrimIfAsked();
    wanted_ = std::max(wanted_, next);
  } while (wanted_ && (should_go_on() || !TryToQueueShift()));
  is_working_ = false;
}

std::optional<int> StepScheduler::Step(Shift& shift, std::list<Sequence> arrivals) {
  // Hooks run here, and the destructors of what they hold.
  const UserCodeFrame frame(shift, UserCodeFrame::Kind::kStage);
  while (!arrivals.empty()) {
    const auto is_less_urgent = [&](const Sequence& other) {
      return other.priority < arrivals.front().priority;
    };
    sequences_.splice(std::ranges::find_if(sequences_, is_less_urgent), arrivals, arrivals.begin());
  }
  shares_.clear();
  const absl::Status status = Guarded([&] { return ChooseAndRun(); });
  for (const Share& share : shares_) {
    const absl::Status outcome = status.ok() ? Guarded([&] { return Advance(share); }) : status;
    if (!outcome.ok()) End(*share.sequence, outcome);
  }
  // If choosing failed, trying again would only spin.
  if (!status.ok() && shares_.empty()) {
    for (Sequence& sequence : sequences_) End(sequence, status);
  }
  runner_->Clear();
  sequences_.remove_if([](const Sequence& sequence) { return sequence.has_ended; });
  cache_.RelievePressure();
  PublishMeter();
  for (const Sequence& sequence : sequences_) {
    if (!sequence.is_paused->load()) return sequence.priority;
  }
  return std::nullopt;
}

absl::Status StepScheduler::ChooseAndRun() {
  if (engine_->admission.is_closed()) return CancelledByEngine();
  for (Sequence& sequence : sequences_) {
    if (sequence.promise.stopped()) End(sequence, absl::CancelledError());
  }
  ChooseSequences();
  if (!std::exchange(was_express_, false)) was_express_ = TryToKeepOnlyShortPrompts();
  ChooseRows();
  if (shares_.empty()) return absl::OkStatus();
  for (Share& share : shares_) {
    const Sequence& sequence = *share.sequence;
    share.logits =
        runner_->Add({.position = sequence.computed,
                      .pages = sequence.pages.addresses(),
                      .source_pages = sequence.source_pages.data(),
                      .source_tokens = sequence.source_tokens},
                     sequence.continuation.tokens().subspan(sequence.computed, share.rows),
                     /*is_picked=*/share.rows == sequence.pending());
  }
  MeterStep();
  return runner_->Run();
}

// If one must wait for pages, those after it may not overtake it.
void StepScheduler::ChooseSequences() {
  for (Sequence& sequence : sequences_) {
    if (std::ssize(shares_) == max_sequences_) return;
    if (sequence.has_ended || sequence.is_paused->load()) continue;
    const absl::Status provided = ProvidePages(sequence);
    if (provided.ok()) {
      shares_.push_back({&sequence});
    } else if (shares_.empty()) {
      End(sequence, provided);  // It had the whole cache, so it is the engine that is short.
    } else {
      return;
    }
  }
}

// For all its tokens so far, so that no prompt is begun that cannot be finished.
absl::Status StepScheduler::ProvidePages(Sequence& sequence) {
  const bool had_pages = sequence.pages.size() > 0;
  const absl::Span<const int64_t> tokens = sequence.continuation.tokens();
  const int64_t computed = sequence.computed;
  if (shares_prefixes_) {
    // The last token must be computed, for its logits.
    sequence.computed =
        cache_.TakePublished(sequence.pages, tokens.first(tokens.size() - 1), computed);
  }
  absl::Status status = cache_.Grow(sequence.pages, std::ssize(tokens));
  if (!status.ok()) status = GrowByEvicting(sequence);
  if (!status.ok() && !had_pages) DropPages(sequence);
  meter_.counts.shared_tokens += sequence.computed - computed;
  return status;
}

// Nobody loses pages unless that makes enough room.
absl::Status StepScheduler::GrowByEvicting(Sequence& sequence) {
  const int64_t tokens = std::ssize(sequence.continuation.tokens());
  std::vector<const PageCache::Table*> chosen;
  chosen.reserve(shares_.size());
  for (const Share& share : shares_) chosen.push_back(&share.sequence->pages);
  TROUPE_RETURN_IF_ERROR(cache_.CouldGrow(sequence.pages, tokens, chosen));
  while (true) {
    absl::Status status = cache_.Grow(sequence.pages, tokens);
    Sequence* const victim = status.ok() ? nullptr : VictimFor(sequence);
    if (victim == nullptr) return status;
    DropPages(*victim);
    ++meter_.counts.evictions;
  }
}

// The last holder of pages that is idle in this step, or else the last that comes after `sequence`.
// One whose reader has come back since ChooseSequences passed it over is idle too.
Sequence* StepScheduler::VictimFor(const Sequence& sequence) {
  Sequence* idle = nullptr;
  Sequence* later = nullptr;
  bool is_later = false;
  auto chosen = shares_.begin();
  for (Sequence& other : sequences_) {
    if (chosen != shares_.end() && chosen->sequence == &other) {
      ++chosen;
    } else if (&other == &sequence) {
      is_later = true;
    } else if (other.pages.size() > 0) {
      (is_later && !other.is_paused->load() ? later : idle) = &other;
    }
  }
  return idle != nullptr ? idle : later;
}

// Beside many sequences, a few new tokens would mostly wait for those sequences' rows. A step of
// their own costs the others one more pass over the weights, so it never comes twice running.
bool StepScheduler::TryToKeepOnlyShortPrompts() {
  constexpr int64_t kFewestGenerating = 4;
  const int64_t generating = std::ranges::count_if(shares_, &Share::is_generating);
  if (generating < kFewestGenerating) return false;
  const int priority = shares_.front().sequence->priority;
  int64_t left = std::min(2 * generating, max_step_tokens_ / 2);
  std::vector<Share> prompts;
  for (const Share& share : shares_) {
    const Sequence& sequence = *share.sequence;
    if (share.is_generating() || sequence.priority < priority || sequence.pending() > left)
      continue;
    left -= sequence.pending();
    prompts.push_back(share);
  }
  if (prompts.empty()) return false;
  shares_ = std::move(prompts);
  return true;
}

// Each sequence that is generating gets its one row. Short prompts get up to half of the others, so
// that they need not wait behind a long one, and the rest go to prompts in order. While anybody
// waits for a next token, steps are shorter.
void StepScheduler::ChooseRows() {
  const int64_t generating = std::ranges::count_if(shares_, &Share::is_generating);
  int64_t left = generating > 0 ? (max_step_tokens_ - generating + 1) / 2 : max_step_tokens_;
  const int64_t reserved = (left + 1) / 2;
  const auto give_rows = [&](Share& share) {
    share.rows = std::min(share.sequence->pending(), left);
    left -= share.rows;
  };
  for (Share& share : shares_) {
    if (share.is_generating()) {
      share.rows = 1;
    } else if (share.sequence->pending() <= left - reserved) {
      give_rows(share);
    }
  }
  for (Share& share : shares_) {
    if (share.rows == 0) give_rows(share);
  }
  std::erase_if(shares_, [](const Share& share) { return share.rows == 0; });
}

absl::Status StepScheduler::Advance(const Share& share) {
  Sequence& sequence = *share.sequence;
  Continuation& continuation = sequence.continuation;
  const int64_t before = std::exchange(sequence.computed, sequence.computed + share.rows);
  meter_.counts.computed_tokens += share.rows;
  if (shares_prefixes_)
    cache_.Publish(sequence.pages, continuation.tokens().first(sequence.computed), before);
  if (!share.logits) return absl::OkStatus();
  if (sequence.promise.stopped()) return absl::CancelledError();
  TROUPE_ASSIGN_OR_RETURN(Token token, continuation.Extend(runner_->logits(*share.logits),
                                                           runner_->likeliest(*share.logits)));
  MeterToken(sequence);
  // This is also called if the request stops, so that a paused sequence gives back its pages.
  auto resume = [scheduler = weak_from_this(), is_paused = sequence.is_paused,
                 priority = sequence.priority] {
    is_paused->store(false);
    if (const std::shared_ptr<StepScheduler> alive = scheduler.lock()) alive->Resume(priority);
  };
  sequence.is_paused->store(true);
  if (sequence.sender.Offer(std::move(token), std::move(resume))) sequence.is_paused->store(false);
  if (continuation.has_ended()) End(sequence, continuation.TakeResult());
  return absl::OkStatus();
}

void StepScheduler::DropPages(Sequence& sequence) {
  cache_.Release(sequence.pages);
  sequence.computed = 0;
}

// Whoever gets the result finds the metrics up to date.
void StepScheduler::End(Sequence& sequence, absl::StatusOr<Generation> result) {
  DropPages(sequence);
  sequence.has_ended = true;
  PublishMeter();
  sequence.promise.Set(std::move(result));
}

void StepScheduler::MeterStep() {
  meter_.batch_size.Add(std::ssize(shares_));
  for (const Share& share : shares_) {
    Sequence& sequence = *share.sequence;
    if (std::exchange(sequence.has_had_step, true)) continue;
    meter_.queue_wait.Add(actor::NowNs() - sequence.arrival_ns);
    meter_.counts.prompt_tokens += std::ssize(sequence.continuation.tokens());
  }
}

void StepScheduler::MeterToken(Sequence& sequence) {
  const int64_t now_ns = actor::NowNs();
  if (const int64_t last_ns = std::exchange(sequence.last_token_ns, now_ns); last_ns != 0) {
    meter_.time_between_tokens.Add(now_ns - last_ns);
  } else {
    meter_.time_to_first_token.Add(now_ns - sequence.arrival_ns);
  }
}

void StepScheduler::PublishMeter() {
  meter_.counts.used_pages = cache_.used_pages();
  meter_.counts.kept_pages = cache_.kept_pages();
  const std::lock_guard lock(mutex_);
  published_meter_ = meter_;
}

}  // namespace troupe
