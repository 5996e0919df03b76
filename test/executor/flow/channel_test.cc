#include "troupe/channel.h"

#include <atomic>
#include <coroutine>
#include <memory>
#include <vector>

#include "absl/time/clock.h"
#include "test/support/check.h"
#include "test/support/threads.h"
#include "troupe/flow.h"

namespace troupe::test {
namespace {

// A coroutine that starts at once, and that nobody waits for.
struct Detached {
  struct promise_type {
    Detached get_return_object() { return {}; }
    std::suspend_never initial_suspend() { return {}; }
    std::suspend_never final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { std::terminate(); }
  };
};

Detached Produce(Channel<int> channel, int count) {
  for (int i = 1; i <= count; ++i) {
    const bool was_taken = co_await channel.PushAsync(i);
    if (!was_taken) break;
  }
  channel.Close();
}

// Reports the sum of all items, or -1 if the flow fails.
Detached Consume(Channel<int> channel, FlowHandle flow, bool blocks, Channel<int> report) {
  int sum = 0;
  while (const std::optional<int> item = co_await channel) sum += *item;
  absl::Status status;
  if (blocks) {
    status = flow.Wait();
  } else {
    status = co_await flow;
  }
  report.Push(status.ok() ? sum : -1);
}

TEST_CASE("a channel is a bounded queue that can be closed") {
  const Channel<std::unique_ptr<int>> channel({.capacity = 2});
  CHECK(!channel.TryPop());
  CHECK(channel.TryPush(std::make_unique<int>(1)));
  CHECK(channel.Push(std::make_unique<int>(2)));
  auto refused = std::make_unique<int>(3);
  CHECK(!channel.Push(std::move(refused), absl::Now() + absl::Milliseconds(1)));
  CHECK(refused != nullptr);  // NOLINT(bugprone-use-after-move)
  channel.Close(absl::AbortedError("first"));
  channel.Close();
  CHECK_ERROR(channel.status(), "first");
  CHECK(**channel.Pop() == 1);
  CHECK(!channel.Push(std::make_unique<int>(4)));
  CHECK(**channel.Pop() == 2);
  CHECK(!channel.Pop());
}

TEST_CASE("a channel drops its oldest items only if asked, and counts them") {
  const Channel<int> channel({.capacity = 3, .drop_oldest = true});
  for (int i = 0; i < 10; ++i) CHECK(channel.Push(i));
  CHECK(channel.dropped() == 7);
  CHECK(channel.Pop() == 7);
  Engine engine({.threads = 1});
  CHECK_OK(From({10, 11, 12, 13}).Into(channel).Run(engine));
  CHECK(Must(From(channel).Collect(engine)) == std::vector{11, 12, 13});
}

TEST_CASE("many threads push and pop each item once") {
  const Channel<int> channel({.capacity = 3});
  std::atomic<int> pushers = 3;
  std::atomic<int> sum = 0;
  OnThreads(6, [&](int thread) {
    if (thread >= 3) {
      while (const std::optional<int> item = channel.Pop()) sum += *item;
      return;
    }
    for (int i = 1; i <= 500; ++i) channel.Push(i);
    if (--pushers == 0) channel.Close();
  });
  CHECK(sum == 3 * 500 * 501 / 2);
}

TEST_CASE("coroutines pass items without an engine, and without growing the stack") {
  const Channel<int> channel({.capacity = 1});
  const Channel<int> report;
  OnSmallStack([&] {
    Consume(channel, {}, false, report);
    Produce(channel, 20'000);
  });
  CHECK(report.TryPop() == 20'000 / 2 * 20'001);
}

TEST_CASE("coroutines feed a flow, read it and wait for it") {
  auto engine = std::make_unique<Engine>(EngineOptions{.threads = GENERATE(1, 2)});
  const Channel<int> in({.capacity = 2});
  const Channel<int> out({.capacity = 2});
  const Channel<int> report;
  const FlowHandle flow = From(in).Map([](int x) { return 2 * x; }).Into(out).Start(*engine);
  const bool blocks = GENERATE(false, true);
  Consume(out, flow, blocks, report);
  SECTION("to its end") {
    Produce(in, 1000);
    CHECK(report.Pop() == 1000 * 1001);
  }
  SECTION("until it is cancelled") {
    flow.Cancel();
    CHECK(report.Pop() == -1);
  }
  SECTION("until its engine goes") {
    engine.reset();
    CHECK(report.TryPop() == -1);
  }
}

TEST_CASE("errors pass through channels in both directions") {
  Engine engine({.threads = 2});
  const Channel<int> in;
  const Channel<int> out;
  in.Push(1);
  SECTION("from the one who feeds a flow, behind the items") {
    in.Close(absl::DataLossError("cut off"));
    CHECK_ERROR(From(in).Into(out).Run(engine), "item 1: cut off");
    CHECK(out.Pop() == 1);
    CHECK(absl::IsDataLoss(out.status()));
  }
  SECTION("to the one who feeds it") {
    const auto fail = [](int) -> absl::StatusOr<int> { return absl::DataLossError("bad"); };
    CHECK_ERROR(From(in).Map(fail).Into(out).Run(engine), "bad");
    CHECK(!in.Push(2));
    CHECK_ERROR(in.status(), "bad");
  }
}

TEST_CASE("a flow that is refused closes its channels with the reason") {
  Engine engine({.threads = 1});
  const Channel<int> in;
  const Channel<std::vector<int>> out;
  CHECK_ERROR(From(in).Batch(0).Into(out).Start(engine).Wait(), "at least 1");
  CHECK_ERROR(in.status(), "at least 1");
  CHECK_ERROR(out.status(), "at least 1");
}

TEST_CASE("sinks that share a channel lose no item unnoticed") {
  Engine engine({.threads = GENERATE(1, 2)});
  const Channel<int> in;
  const Channel<int> out;
  const FlowHandle longer = From(in).Into(out).Start(engine);
  SECTION("the last closes it") {
    CHECK_OK(From({1}).Into(out).Run(engine));
    CHECK(!out.closed());
    in.Push(2);
    in.Close();
    CHECK_OK(longer.Wait());
    CHECK(out.closed());
    const absl::Status late = From({3}).Into("late", out).Run(engine);
    CHECK(absl::IsFailedPrecondition(late));
    CHECK_ERROR(late, "step 'late': another sink has closed its channel");
    CHECK(out.size() == 2);
    CHECK_OK(out.status());
  }
  SECTION("or the first that fails") {
    const Channel<int> broken;
    broken.Close(absl::DataLossError("broken"));
    CHECK_ERROR(From(broken).Into(out).Run(engine), "broken");
    CHECK_ERROR(out.status(), "broken");
    CHECK_ERROR(longer.Wait(), "another sink has closed its channel");
  }
}

}  // namespace
}  // namespace troupe::test
