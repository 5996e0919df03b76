#include "test/soak/ledger.h"

#include <utility>

#include "absl/strings/match.h"
#include "test/soak/verdict.h"

namespace troupe::soak {

using absl::StatusCode;

void Ledger::Audit(const Engine& engine) const {
  if (!Eventually([&] { return open_ == 0; })) Fail(open_.load(), " requests have not ended");
  const Counters counters = engine.counters();
  const auto hold = [](const char* what, int64_t counted, int64_t seen) {
    if (counted != seen) Fail("the engine counts ", counted, " ", what, ", and clients saw ", seen);
  };
  hold("requests in flight", counters.queued + counters.running, 0);
  hold("bytes of input", counters.input_bytes, 0);
  hold("successes", counters.succeeded, ended_with(StatusCode::kOk));
  hold("cancelled", counters.cancelled, ended_with(StatusCode::kCancelled));
  hold("expired", counters.expired, ended_with(StatusCode::kDeadlineExceeded));
  // A broken stream refuses new requests and fails those that it has, with one code.
  hold("requests in all",
       counters.succeeded + counters.cancelled + counters.expired + counters.failed +
           counters.refused,
       requests());
}

Entry::Entry(Ledger& ledger, const Model& model, size_t sample, const RunOptions& options,
             std::shared_ptr<SequenceRecord> sequence)
    : ledger_(ledger),
      model_(model),
      sample_(sample),
      has_deadline_(options.deadline != absl::InfiniteFuture()),
      waits_for_room_(options.when_full == WhenFull::kWait),
      sequence_(std::move(sequence)),
      oldest_generation_(sequence_ ? sequence_->oldest_generation : model.generation()),
      position_(sequence_ ? sequence_->requests++ : 0) {
  ++ledger_.requests_;
  ++ledger_.open_;
  if (sequence_ && has_deadline_) sequence_->may_be_broken = true;
}

Entry::~Entry() {
  if (!ended_) Fail(Describe(), " lost its callback");
  --ledger_.open_;
}

void Entry::WillCancel() {
  cancelled_ = true;
  if (sequence_) sequence_->may_be_broken = true;
}

void Entry::End(const Answer& answer) {
  if (ended_.exchange(true)) Fail(Describe(), " ended twice");
  if (answer.ok()) {
    CheckSuccess(*answer);
  } else if (!HasCause(answer.status())) {
    Fail(Describe(), " had no cause for ", answer.status().ToString());
  }
  ++ledger_.by_code_[answer.status().raw_code()];
}

void Entry::CheckSuccess(const Tensors& given) const {
  const int64_t generation = *given.back().data<int64_t>();
  if (generation < oldest_generation_) Fail(Describe(), " ran on a version that had been replaced");
  if (sequence_ && sequence_->latest_success.exchange(position_) > position_)
    Fail(Describe(), " succeeded out of order");
  const Answer& right = sequence_ ? model_.streamed_answer(generation, sequence_->successes++)
                                  : model_.answer(generation, sample_);
  if (!right.ok()) Fail(Describe(), " succeeded in spite of ", right.status().ToString());
  if (!model_.Agree(given, *right)) Fail(Describe(), " has a wrong answer");
}

bool Entry::HasCause(const absl::Status& error) const {
  if (error.code() == model_.answer(oldest_generation_, sample_).status().code()) return true;
  switch (error.code()) {
    case StatusCode::kCancelled:
      return cancelled_ || (sequence_ && sequence_->closed);
    case StatusCode::kDeadlineExceeded:
      return has_deadline_;
    case StatusCode::kResourceExhausted:
      return !waits_for_room_ && (absl::StrContains(error.message(), "is full") ||
                                  absl::StrContains(error.message(), "made way"));
    case StatusCode::kAborted:
      return sequence_ && sequence_->drops_oldest;
    case StatusCode::kFailedPrecondition:
      return sequence_ && (sequence_->closed || sequence_->may_be_broken);
    default:
      return false;
  }
}

std::string Entry::Describe() const {
  return sequence_ ? absl::StrCat("request ", position_, " of a stream of ", model_.name())
                   : absl::StrCat("sample ", sample_, " of ", model_.name());
}

}  // namespace troupe::soak
