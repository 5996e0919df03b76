// The step whose results come later, from promises or requests. It holds no thread meanwhile.
#include <algorithm>
#include <list>
#include <memory>
#include <mutex>
#include <utility>
#include <variant>

#include "executor/flow/host.h"
#include "executor/scope/patience.h"
#include "graph/base/guarded.h"
#include "troupe/internal/flow_core.h"

namespace troupe::flow_internal {
namespace {

class PendingCall;
using Calls = std::list<std::shared_ptr<PendingCall>>;

// What a step shares with its calls, which may outlive the flow and the engine.
struct Exchange {
  std::mutex mutex;      // Guards these, and the outcome of each call that is still waiting.
  Host* host = nullptr;  // Null once the step has closed.
  Calls waiting;         // In order of their items.
  Calls answered;        // In the order in which their results go on.
};

class PendingCall final : public AsyncCall, public std::enable_shared_from_this<PendingCall> {
 public:
  PendingCall(std::shared_ptr<Exchange> exchange, int64_t number, int64_t stamp, int64_t origin_ns)
      : number(number), stamp(stamp), origin_ns(origin_ns), exchange_(std::move(exchange)) {}

  bool stopped() const override {
    const std::lock_guard lock(exchange_->mutex);
    return exchange_->host == nullptr || exchange_->host->scope().stopped();
  }

  void Finish(absl::Status outcome, absl::Span<OpData> outputs) override {
    Exchange& exchange = *exchange_;
    const std::lock_guard lock(exchange.mutex);
    if (exchange.host == nullptr || std::exchange(is_finished_, true)) return;
    status = std::move(outcome);
    if (status.ok()) result = std::move(outputs[0]);
    auto end = std::next(place);
    if (exchange.host->options().ordered) {
      if (place != exchange.waiting.begin()) return;
      while (end != exchange.waiting.end() && (*end)->is_finished_) ++end;
    }
    exchange.answered.splice(exchange.answered.end(), exchange.waiting, place, end);
    exchange.host->Wake();
  }

  // Within the step's firing, so the host is there.
  void Submit(const Callee& callee, Inputs inputs) override {
    const auto done = [self = shared_from_this()](absl::StatusOr<Outputs> outputs) {
      if (!outputs.ok()) return self->Finish(outputs.status(), {});
      OpData held = *std::move(outputs);
      self->Finish(absl::OkStatus(), {&held, 1});
    };
    const RunOptions& options = exchange_->host->scope().options();
    const BoundedCaller bounded;
    request = std::visit(
        [&](const auto& to) { return to.Submit(std::move(inputs), options, done); }, callee);
  }

  const int64_t number;
  const int64_t stamp;
  const int64_t origin_ns;
  Calls::iterator place;
  absl::Status status;
  // Only the step uses these two.
  absl::Status begun;  // What the function has returned or thrown.
  Request request;

 private:
  const std::shared_ptr<Exchange> exchange_;
  bool is_finished_ = false;
};

class AsyncStep final : public Step {
 public:
  explicit AsyncStep(std::unique_ptr<AsyncFunction> function) : function_(std::move(function)) {}

  // Requests may borrow from their items, and from whatever the flow's caller has lent.
  ~AsyncStep() override {
    for (const std::shared_ptr<PendingCall>& call : taken_) {
      call->request.Wait();
      Forget(*call);
    }
  }

  void Open(Host& host) override {
    exchange_->host = &host;
    const int asked = host.options().max_concurrency;
    limit_ = asked > 0 ? asked : std::max(16, 4 * host.engine().pool().permits());
    host.LimitGrain(limit_);
  }

  void Fire(Firing& firing) override {
    Begin(firing);
    {
      const std::lock_guard lock(exchange_->mutex);
      taken_.splice(taken_.end(), exchange_->answered);
      if (!exchange_->waiting.empty()) firing.progress = exchange_->waiting.front()->stamp;
    }
    for (; !taken_.empty(); taken_.pop_front(), --under_way_) {
      PendingCall& call = *taken_.front();
      firing.origin_ns = std::min(firing.origin_ns, call.origin_ns);
      // A function that fails also drops the promise, but says more.
      const absl::Status& status = call.begun.ok() ? call.status : call.begun;
      if (status.ok()) function_->Emit(call, *firing.outputs[0], call.stamp);
      Forget(call);
      if (!status.ok() && !firing.Fail(call.number, status)) return;
    }
    firing.inputs[0].appetite = limit_ - under_way_;
    firing.awaits = under_way_ > 0;
    firing.is_last &= !firing.awaits;
  }

  void Close(const absl::Status&) override {
    {
      const std::lock_guard lock(exchange_->mutex);
      exchange_->host = nullptr;
      taken_.splice(taken_.end(), exchange_->answered);
      taken_.splice(taken_.end(), exchange_->waiting);
    }
    // The newest first, so that none starts in the place of one that has been cancelled.
    for (auto call = taken_.rbegin(); call != taken_.rend(); ++call) (*call)->request.Cancel();
  }

 private:
  // A promise or a callback may keep the call for longer than the flow lasts.
  static void Forget(PendingCall& call) {
    call.item.Reset();
    call.result.Reset();
  }

  void Begin(Firing& firing) {
    int64_t number = firing.inputs[0].first_item;
    for (const Slice& slice : firing.inputs[0].slices) {
      Items& items = *slice.items;
      for (size_t i = slice.begin; i < slice.end && !firing.stopped(); ++i) {
        const auto call = std::make_shared<PendingCall>(
            exchange_, number++, items.is_stamped ? items.stamps[i] : 0, firing.origin_ns);
        {
          const std::lock_guard lock(exchange_->mutex);
          call->place = exchange_->waiting.insert(exchange_->waiting.end(), call);
        }
        ++under_way_;
        call->begun = Guarded([&] { return function_->Begin(items, i, call); });
        if (!call->begun.ok()) call->Finish(call->begun, {});
      }
    }
  }

  const std::unique_ptr<AsyncFunction> function_;
  const std::shared_ptr<Exchange> exchange_ = std::make_shared<Exchange>();
  Calls taken_;  // Out of the exchange.
  size_t limit_ = 0;
  size_t under_way_ = 0;  // Begun, and not yet emitted.
};

}  // namespace

std::unique_ptr<Step> MakeAsyncStep(std::unique_ptr<AsyncFunction> function) {
  return std::make_unique<AsyncStep>(std::move(function));
}

}  // namespace troupe::flow_internal
