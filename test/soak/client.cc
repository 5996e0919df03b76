#include "test/soak/client.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "test/soak/flow_run.h"
#include "test/soak/verdict.h"

namespace troupe::soak {
namespace {

constexpr size_t kMaxHandles = 8;
constexpr int kLeastActs = 25;  // So that even a slow machine gets to all kinds.

// A slow model gets fewer requests, so that it does not take all the time.
std::discrete_distribution<size_t> PopularityOf(const std::deque<Model>& models) {
  std::vector<double> weights;
  weights.reserve(models.size());
  for (const Model& model : models)
    weights.push_back(1 / std::clamp(absl::ToDoubleMicroseconds(model.cost()), 50.0, 2000.0));
  return {weights.begin(), weights.end()};
}

}  // namespace

Client::Client(Engine& engine, std::deque<Model>& models, const Storyteller& storyteller,
               Ledger& ledger, uint64_t seed)
    : engine_(engine),
      models_(models),
      storyteller_(storyteller),
      ledger_(ledger),
      random_(seed),
      popularity_(PopularityOf(models)) {}

void Client::ActUntil(absl::Time end, bool may_trim) {
  for (int acts = 0; acts < kLeastActs || absl::Now() < end; ++acts) {
    Act(may_trim);
    TendHandles();
  }
}

void Client::Act(bool may_trim) {
  Model& model = models_[popularity_(random_)];
  if (OneIn(300)) model.Replace();
  if (may_trim && OneIn(300)) OneIn(4) ? engine_.Trim() : model.executor().Trim();
  if (OneIn(100)) return Flood(model);
  if (OneIn(30)) return RunFlow(model);
  if (OneIn(30)) {
    const RunOptions options = ChooseOptions();
    return storyteller_.RunAndJudge(ledger_, random_(), options);
  }
  if (OneIn(10)) return FeedStream(model);
  if (OneIn(10)) return RunInto(model);
  if (OneIn(4)) return Run({model});
  Submit({model}, ChooseOptions());
}

void Client::Run(const Target& target) {
  const size_t sample = ChooseSample(target);
  const RunOptions options = ChooseOptions();
  Entry entry(ledger_, target.model, sample, options, target.sequence);
  Inputs inputs(target.model.samples()[sample]);
  entry.End(AnswerOf(target.stream != nullptr
                         ? target.stream->Run(std::move(inputs), options)
                         : target.model.executor().Run(std::move(inputs), options)));
}

void Client::RunInto(const Model& model) {
  const size_t sample = model.streamed_sample();
  Tensors buffers;
  for (const Tensor& right : *model.answer(0, sample))
    buffers.push_back(OrFail(Tensor::Zeros(right.dtype(), right.shape()), "a buffer"));
  const RunOptions options = ChooseOptions();
  Entry entry(ledger_, model, sample, options, nullptr);
  const absl::Status status = model.executor().RunInto(model.samples()[sample], buffers, options);
  entry.End(status.ok() ? Answer(buffers) : status);
}

void Client::Submit(const Target& target, RunOptions options) {
  const size_t sample = ChooseSample(target);
  const auto entry =
      std::make_shared<Entry>(ledger_, target.model, sample, options, target.sequence);
  // Lent memory goes as the callback starts, so that a sanitizer sees any later touch.
  Tensors lent;
  Tensors tensors = target.model.samples()[sample];
  for (Tensor& tensor : tensors) {
    if (!OneIn(4)) continue;
    lent.push_back(OrFail(tensor.Clone(), "an input"));
    tensor = Tensor::Wrap(tensor.dtype(), tensor.shape(), lent.back().data());
  }
  auto done = [entry, lent = std::move(lent)](const absl::StatusOr<Outputs>& outputs) mutable {
    lent.clear();
    entry->End(AnswerOf(outputs));
  };
  Inputs inputs(tensors);
  Request handle =
      target.stream != nullptr
          ? target.stream->Submit(std::move(inputs), std::move(options), std::move(done))
          : target.model.executor().Submit(std::move(inputs), std::move(options), std::move(done));
  submitted_.push_back({std::move(handle), entry});
}

void Client::Flood(const Model& model) {
  for (int i = 0; i < 2 * Model::kMaxRequests; ++i) Submit({model}, {});
}

// The stream is dropped with its last requests in flight.
void Client::FeedStream(const Model& model) {
  const int64_t generation = model.generation();
  const StreamOptions options = {.max_requests = 1 + static_cast<int>(Below(6)),
                                 .max_running = 1 + static_cast<int>(Below(3)),
                                 .drop_oldest = OneIn(3)};
  const Stream stream(model.executor(), options);
  for (size_t sequences = 1 + Below(3); sequences > 0; --sequences) {
    const Target target = {model, &stream,
                           std::make_shared<SequenceRecord>(generation, options.drop_oldest)};
    for (size_t steps = 1 + Below(Model::kSequenceLength); steps > 0; --steps) {
      OneIn(5) ? Run(target) : Submit(target, ChooseOptions());
      TendHandles();
      if (!OneIn(20)) continue;
      target.sequence->closed = true;
      stream.Close();
    }
    if (sequences > 1) stream.Reset();
  }
}

void Client::RunFlow(const Model& model) {
  const RunOptions options = ChooseOptions();
  RunAndJudgeFlow(engine_, model, ledger_, random_(),
                  {options.deadline, options.priority, options.trace});
}

// Cancels a request or forgets one now and then, and waits for the oldest if there are many.
void Client::TendHandles() {
  if (!submitted_.empty() && OneIn(8)) {
    const Submitted& doomed = submitted_[Below(submitted_.size())];
    doomed.entry->WillCancel();
    doomed.handle.Cancel();
  }
  for (; submitted_.size() > kMaxHandles; submitted_.pop_front()) {
    if (!OneIn(4)) submitted_.front().handle.Wait();
  }
}

size_t Client::ChooseSample(const Target& target) {
  return target.stream != nullptr ? target.model.streamed_sample()
                                  : Below(target.model.samples().size());
}

RunOptions Client::ChooseOptions() {
  RunOptions options = {.priority = static_cast<int>(Below(3)),
                        .when_full = OneIn(4) ? WhenFull::kRefuse : WhenFull::kWait};
  if (OneIn(6)) options.deadline = absl::Now() + absl::Microseconds(int64_t{1} << Below(15));
  if (OneIn(100)) options.trace.emplace();
  return options;
}

}  // namespace troupe::soak
