#include <sys/wait.h>
#include <unistd.h>

#include <optional>

#include "test/executor/helpers.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

// Whether `body` returns true in a child process, and within ten seconds.
bool SucceedsInChild(const std::function<bool()>& body) {
  const pid_t child = fork();
  if (child == 0) {
    for (const int fatal : {SIGSEGV, SIGABRT})
      signal(fatal, SIG_DFL);  // Catch would report it twice.
    alarm(10);
    _exit(body() ? 0 : 1);
  }
  int status = 0;
  return waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 0;
}

TEST_CASE("an inherited engine refuses at once, and may be destroyed") {
  Device device;
  std::optional<Engine> engine(std::in_place, EngineOptions{.threads = 2});
  const Graph graph = Increment();
  std::optional<Executor> executor = Must(engine->Prepare(graph));
  std::optional<Stream> stream(*executor);
  const Request pending = Must(engine->Prepare(device.MakeGraph())).Submit({0}, nullptr);
  Promise<int> promise = device.Take();
  stream->Submit({0}, nullptr).Wait();

  CHECK(SucceedsInChild([&] {
    const auto is_refusal = [](const absl::Status& status) {
      return absl::IsFailedPrecondition(status) &&
             status.message().find("fork") != std::string::npos;
    };
    Ending endings[2];
    executor->Submit({0}, endings[0].callback()).Wait();
    stream->Submit({0}, endings[1].callback()).Wait();
    pending.Cancel();
    pending.Wait();
    promise.Set(1);
    stream->Close();
    engine->Trim();
    const bool refuses =
        is_refusal(endings[0].result.status()) && is_refusal(endings[1].result.status()) &&
        is_refusal(executor->Run({0}).status()) && is_refusal(stream->Run({0}).status()) &&
        is_refusal(engine->Prepare(graph).status()) && is_refusal(executor->Replace(graph));
    engine.reset();
    stream.reset();
    executor.reset();
    return refuses;
  }));

#if defined(__SANITIZE_THREAD__) || defined(TROUPE_EMULATED)
  SayUntested("new threads after a fork, which ThreadSanitizer and QEMU do not support");
#else
  CHECK(SucceedsInChild([&] {
    Engine fresh({.threads = 2});
    Ending ending;
    fresh.Prepare(graph)->Submit({1}, ending.callback()).Wait();
    return IntOf(std::move(ending.result)) == 2;
  }));
#endif
  promise.Set(1);
  pending.Wait();
  CHECK(IntOf(executor->Run({1})) == 2);
}

}  // namespace
}  // namespace troupe::test
