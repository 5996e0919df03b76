#include "examples/serve/core/sequences.h"

#include <utility>
#include <variant>

#include "absl/time/clock.h"
#include "examples/serve/core/errors.h"

namespace example {
namespace {

constexpr size_t kMaxIdBytes = 256;

// Empty if there is none, which is also what 0 and "" mean.
absl::StatusOr<std::string> TakeSequenceId(Parameters& parameters) {
  const Parameters::Value id = parameters.Take("sequence_id").value_or(int64_t{0});
  if (const auto* text = std::get_if<std::string>(&id);
      text != nullptr && text->size() <= kMaxIdBytes) {
    return text->empty() ? "" : absl::StrCat("'", *text, "'");
  }
  if (const auto* number = std::get_if<int64_t>(&id); number != nullptr && *number >= 0) {
    return *number == 0 ? "" : absl::StrCat(*number);
  }
  if (const auto* number = std::get_if<uint64_t>(&id)) return absl::StrCat(*number);
  return Invalid(
      "the parameter 'sequence_id' must be an integer that is not negative, or a string of at "
      "most ",
      kMaxIdBytes, " bytes");
}

}  // namespace

absl::StatusOr<std::optional<SequenceMark>> SequenceMark::Take(Parameters& parameters) {
  absl::StatusOr<std::string> id = TakeSequenceId(parameters);
  if (!id.ok()) return id.status();
  SequenceMark mark = {.id = *std::move(id)};
  SERVE_RETURN_IF_ERROR(parameters.Take("sequence_start", mark.starts));
  SERVE_RETURN_IF_ERROR(parameters.Take("sequence_end", mark.ends));
  if (!mark.id.empty()) return mark;
  if (mark.starts || mark.ends)
    return Invalid("sequence_start and sequence_end need a sequence_id");
  return std::nullopt;
}

absl::StatusOr<troupe::Request> Sequences::Submit(const SequenceMark& mark, troupe::Inputs inputs,
                                                  troupe::RunOptions options,
                                                  troupe::Executor::Callback done) {
  const absl::StatusOr<std::shared_ptr<Sequence>> sequence = Enter(mark);
  if (!sequence.ok()) return sequence.status();
  return (*sequence)->stream.Submit(
      std::move(inputs), std::move(options),
      [self = shared_from_this(), mark, sequence = *sequence,
       done = std::move(done)](absl::StatusOr<troupe::Outputs> outputs) {
        self->Leave(mark, *sequence, outputs.status());
        done(std::move(outputs));
      });
}

absl::StatusOr<std::shared_ptr<Sequences::Sequence>> Sequences::Enter(const SequenceMark& mark) {
  const std::lock_guard lock(mutex_);
  auto found = open_.find(mark.id);
  if (mark.starts) {
    if (found == open_.end() && std::ssize(open_) >= limits_.max_open) {
      return absl::ResourceExhaustedError(
          absl::StrCat("the model has ", open_.size(), " open sequences, which is the limit"));
    }
    // An id that is in use begins anew. Requests that were made before finish on the old stream.
    const troupe::Stream stream(executor_, {.max_requests = limits_.max_requests});
    found = open_.insert_or_assign(mark.id, std::make_shared<Sequence>(Sequence{stream})).first;
  } else if (found == open_.end() || found->second->is_ending) {
    return Invalid("sequence ", mark.id,
                   " has ended, has been idle for too long, or was not begun with sequence_start");
  }
  ++found->second->requests;
  found->second->is_ending = mark.ends;
  return found->second;
}

void Sequences::Leave(const SequenceMark& mark, Sequence& sequence, const absl::Status& outcome) {
  const std::lock_guard lock(mutex_);
  --sequence.requests;
  sequence.last_used = absl::Now();
  if (!mark.starts && !mark.ends) return;
  // A refused first request leaves no sequence, since its client would never end it. A refused last
  // one leaves it open, since it may be sent again.
  const bool was_refused = absl::IsInvalidArgument(outcome) || absl::IsResourceExhausted(outcome);
  if (was_refused && mark.ends) sequence.is_ending = false;
  const bool closes = was_refused ? mark.starts : mark.ends;
  const auto found = open_.find(mark.id);
  if (closes && found != open_.end() && found->second.get() == &sequence) open_.erase(found);
}

void Sequences::CloseIdle() {
  const absl::Time cutoff = absl::Now() - limits_.max_idle;
  const std::lock_guard lock(mutex_);
  std::erase_if(open_, [&](const auto& entry) {
    return entry.second->requests == 0 && entry.second->last_used < cutoff;
  });
}

int64_t Sequences::open() const {
  const std::lock_guard lock(mutex_);
  return std::ssize(open_);
}

}  // namespace example
