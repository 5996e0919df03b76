// Many sequences at once.
#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/time/clock.h"
#include "test/executor/engines.h"
#include "test/executor/generation/tiny_model.h"
#include "test/support/check.h"
#include "test/support/tensors.h"
#include "test/support/threads.h"

namespace troupe::test {
namespace {

int64_t PageBytesOf(const TinyModel& model) {
  Engine engine({.threads = 1});
  return Must(Generator::Prepare(engine, model.Build())).metrics().page_bytes;
}

std::vector<int64_t> TokensOf(Future& future) {
  return Must(future.Get()).Get<Generation>("generation")->tokens;
}

// Prompts begin with one of a few prefixes.
Prompt RandomPrompt(Random& random) {
  Prompt prompt = {.tokens = RandomTokens(random.Int(0, 3), random.Pick({0, 0, 64, 70, 130}))};
  const uint64_t seed = random.Int(0, 1 << 30);
  for (const int64_t token : RandomTokens(seed, random.Int(1, 40))) prompt.tokens.push_back(token);
  prompt.max_tokens = random.Int(1, random.OneIn(8) ? 80 : 12);
  if (random.OneIn(2)) prompt.sampling = {.temperature = 1, .top_k = 8, .seed = seed};
  return prompt;
}

struct Client {
  Prompt prompt;
  Future future;
  bool may_stop = false;
  int64_t cancels_after = -1;  // So many tokens.
  std::vector<int64_t> streamed = {};
};

// Reads the clients in a random order, so that the others pause and lose their pages.
void CheckCrowd(const TinyModel& model, int count, uint64_t seed) {
  Engine engine({.threads = 3});
  const Generator alone =
      Must(Generator::Prepare(engine, model.Build(), {.share_prefixes = false}));
  const Generator crowded = Must(Generator::Prepare(
      engine, model.Build(),
      {.max_sequences = 6, .max_step_tokens = 48, .max_cache_bytes = 7 * PageBytesOf(model)}));
  Random random(seed);
  std::vector<Client> clients;
  int finished = 0;
  for (int started = 0; started < count || !clients.empty();) {
    if (started < count && clients.size() < 24) {
      Client client = {RandomPrompt(random)};
      RunOptions options = {.priority = random.Pick({0, 0, 0, 1, -1}),
                            .max_partials = random.Pick({1, 4, 100})};
      if (random.OneIn(6)) options.deadline = absl::Now() + absl::Microseconds(random.Int(0, 3000));
      if (random.OneIn(6)) client.cancels_after = random.Int(0, 3);
      client.may_stop = client.cancels_after >= 0 || options.deadline != absl::InfiniteFuture();
      client.future = crowded.RunAsync(client.prompt, options);
      clients.push_back(std::move(client));
      ++started;
      continue;
    }
    std::swap(clients[random.Int(0, std::ssize(clients) - 1)], clients.back());
    Client& client = clients.back();
    if (client.cancels_after == std::ssize(client.streamed)) client.future.Cancel();
    if (const std::optional<Partial> partial = client.future.Next()) {
      client.streamed.push_back(partial->Get<Token>()->id);
      continue;
    }
    std::vector<int64_t> expected = Must(alone.Run(client.prompt)).tokens;
    if (const absl::StatusOr<Outputs> outputs = client.future.Get(); outputs.ok()) {
      REQUIRE(outputs->Get<Generation>("generation")->tokens == expected);
      ++finished;
    } else {
      REQUIRE(client.may_stop);
      REQUIRE((absl::IsCancelled(outputs.status()) || absl::IsDeadlineExceeded(outputs.status())));
      expected.resize(client.streamed.size(), -1);
    }
    REQUIRE(client.streamed == expected);
    const GeneratorMetrics metrics = crowded.metrics();
    REQUIRE(metrics.used_pages + metrics.kept_pages <= 7);
    clients.pop_back();
  }
  CHECK(Eventually([&] { return crowded.metrics().used_pages == 0; }));
  CHECK(finished > count / 2);
  CHECK(finished < count);
  CHECK(crowded.metrics().evictions > 0);
  CHECK((crowded.metrics().shared_tokens > 0) == !model.has_encoder);
}

TEST_CASE(
    "Among cancels, deadlines and few pages, each sequence gets the tokens that it gets alone") {
  CheckCrowd({}, 1000, 1);
  CheckCrowd({.layers = 1, .has_encoder = true}, 100, 2);
}

TEST_CASE("Sequences share steps, and a short prompt does not wait for a long one") {
  SeededEngine engine(1);
  const Generator generator =
      Must(Generator::Prepare(*engine, TinyModel().Build(), {.max_step_tokens = 32}));
  std::vector<int64_t> first_steps(6);
  std::vector<Future> futures;
  for (size_t i = 0; i < first_steps.size(); ++i) {
    const auto note_step = [&, i](absl::Span<const int64_t> tokens, absl::Span<float>) {
      if (tokens.empty()) first_steps[i] = generator.metrics().steps;
      return absl::OkStatus();
    };
    futures.push_back(generator.RunAsync(
        {.tokens = RandomTokens(i, i == 0 ? 400 : 4), .max_tokens = 40, .on_logits = note_step},
        {.max_partials = 100}));
  }
  engine.RunUntilIdle();
  for (Future& future : futures) CHECK(TokensOf(future).size() == 40);
  for (size_t i = 1; i < first_steps.size(); ++i) CHECK(first_steps[i] + 5 < first_steps[0]);
  const GeneratorMetrics metrics = generator.metrics();
  CHECK(metrics.steps < 90);
  CHECK(metrics.computed_tokens == 400 + 5 * 4 + 6 * 39);
  CHECK(metrics.prompt_tokens == 400 + 5 * 4);
  CHECK(metrics.generated_tokens == 6 * 40);
  CHECK(metrics.succeeded == 6);
  CHECK(metrics.batch_size.Quantile(1) == 6);
  CHECK(metrics.bytes_held > metrics.kept_pages * metrics.page_bytes);
  for (const Histogram& each : {metrics.queue_wait, metrics.time_to_first_token, metrics.latency})
    CHECK(each.count() == 6);
  CHECK(metrics.queue_wait.sum < metrics.time_to_first_token.sum);
  CHECK(metrics.time_to_first_token.sum + metrics.time_between_tokens.sum < metrics.latency.sum);
}

TEST_CASE("Beside many sequences a short prompt gets a step of its own, but cannot starve them") {
  SeededEngine engine(1);
  const Generator generator = Must(Generator::Prepare(*engine, TinyModel{.layers = 1}.Build()));
  const auto next_step = [&] {
    const GeneratorMetrics before = generator.metrics();
    while (generator.metrics().steps == before.steps) REQUIRE(engine.Step());
    return generator.metrics().computed_tokens - before.computed_tokens;
  };
  std::vector<Future> futures(6);
  for (Future& future : futures)
    future = generator.RunAsync({.tokens = {1}}, {.max_partials = 500});
  while (next_step() != 6) continue;
  std::vector<int64_t> rows;
  for (int i = 0; i < 20; ++i) {
    futures.push_back(generator.RunAsync({.tokens = RandomTokens(i, 5), .max_tokens = 1}));
    rows.push_back(next_step());
  }
  const auto lacks_the_six = [](int64_t count) { return count % 5 == 0; };
  CHECK(std::ranges::any_of(rows, lacks_the_six));
  for (size_t i = 1; i < rows.size(); ++i)
    CHECK(!(lacks_the_six(rows[i - 1]) && lacks_the_six(rows[i])));
}

TEST_CASE("An urgent sequence takes the pages of another, which then goes on unharmed") {
  const TinyModel model;
  SeededEngine engine(3);
  const Generator generator =
      Must(Generator::Prepare(*engine, model.Build(), {.max_cache_bytes = 2 * PageBytesOf(model)}));
  CHECK(generator.context() == 128);
  const Prompt prompt = {.tokens = RandomTokens(1, 70), .max_tokens = 50};
  Future alone = generator.RunAsync(prompt, {.max_partials = 100});
  engine.RunUntilIdle();

  const int64_t steps = generator.metrics().steps;
  Future slow = generator.RunAsync(prompt, {.max_partials = 100});
  while (generator.metrics().steps < steps + 5) REQUIRE(engine.Step());
  Future urgent =
      generator.RunAsync({.tokens = RandomTokens(2, 70), .max_tokens = 3}, {.priority = 1});
  while (!urgent.done()) REQUIRE(engine.Step());
  CHECK_FALSE(slow.done());
  engine.RunUntilIdle();
  CHECK(generator.metrics().evictions == 1);
  CHECK(TokensOf(slow) == TokensOf(alone));
}

TEST_CASE("A reader that stalls pauses only its own sequence, and a cancel frees its pages") {
  SeededEngine engine(2);
  const Generator generator = Must(Generator::Prepare(*engine, TinyModel().Build()));
  Future stalled = generator.RunAsync({.tokens = {1}}, {.max_partials = 2});
  Future other = generator.RunAsync({.tokens = {2}, .max_tokens = 10});
  engine.RunUntilIdle();
  CHECK(other.done());
  CHECK(generator.metrics().computed_tokens == 12);
  CHECK(generator.metrics().used_pages == 1);
  stalled.Cancel();
  engine.RunUntilIdle();
  CHECK(generator.metrics().used_pages == 0);
}

TEST_CASE("Pages count against the engine's memory, and admission bounds the sequences") {
  const TinyModel model = {.depth = 64};
  const int64_t page_bytes = PageBytesOf(model);
  Engine engine({.threads = 1, .max_request_bytes = 5 * page_bytes});
  const Generator generator =
      Must(Generator::Prepare(engine, model.Build(), {.max_step_tokens = 8, .max_requests = 1}));
  const absl::Status too_long = generator.Run({.tokens = RandomTokens(1, 500)}).status();
  CHECK(absl::IsResourceExhausted(too_long));
  CHECK(generator.metrics().used_pages == 0);
  Future first = generator.RunAsync({.tokens = {1}, .max_tokens = 5}, {.max_partials = 1});
  CHECK(absl::IsResourceExhausted(generator.Run({.tokens = {1}}).status()));
  CHECK(TokensOf(first).size() == 5);
}

TEST_CASE("Pages leave the steps their memory") {
  const TinyModel model = {.depth = 64};
  Engine engine({.threads = 1, .max_request_bytes = 12 * PageBytesOf(model)});
  const Generator generator =
      Must(Generator::Prepare(engine, model.Build(), {.max_step_tokens = 8}));
  std::vector<Future> futures;
  futures.reserve(16);
  for (int i = 0; i < 16; ++i) {
    futures.push_back(generator.RunAsync({.tokens = RandomTokens(i, 70), .max_tokens = 3}));
  }
  for (Future& future : futures) CHECK(TokensOf(future).size() == 3);
}

TEST_CASE("A prompt that cannot fit takes no kept page, and Trim frees them all") {
  const TinyModel model = {.depth = 64};
  Engine engine({.threads = 1, .max_request_bytes = 7 * PageBytesOf(model)});
  const Generator generator =
      Must(Generator::Prepare(engine, model.Build(), {.max_step_tokens = 8}));
  engine.Trim();
  const int64_t weights = engine.counters().bytes_held;
  CHECK_OK(generator.Run({.tokens = RandomTokens(1, 70), .max_tokens = 1}));
  CHECK_ERROR(generator.Run({.tokens = RandomTokens(2, 500)}), "8 pages", "max_request_bytes");
  CHECK(generator.metrics().kept_pages == 1);
  CHECK(Eventually([&] { return engine.Trim(), engine.counters().bytes_held == weights; }));
  CHECK(generator.metrics().kept_pages == 0);
}

TEST_CASE("A sequence that must wait anyway evicts nobody") {
  const TinyModel model;
  SeededEngine engine(3);
  const Generator generator =
      Must(Generator::Prepare(*engine, model.Build(), {.max_cache_bytes = 4 * PageBytesOf(model)}));
  const auto start = [&](int64_t length, int priority) {
    Future future = generator.RunAsync({.tokens = RandomTokens(length, length), .max_tokens = 40},
                                       {.priority = priority, .max_partials = 100});
    const int64_t steps = generator.metrics().steps;
    while (generator.metrics().steps < steps + 5) REQUIRE(engine.Step());
    return future;
  };
  // The last needs three pages. It may take the first's one, but not the second's two.
  Future futures[] = {start(2, 0), start(70, 2), start(130, 1)};
  CHECK(generator.metrics().evictions == 0);
  engine.RunUntilIdle();
  for (Future& future : futures) CHECK(TokensOf(future).size() == 40);
}

TEST_CASE("A generator is a node of a larger graph, and outlives its handle") {
  Engine engine({.threads = 2});
  std::optional<Generator> generator = Must(Generator::Prepare(engine, TinyModel().Build()));
  const auto continue_from = [](const Generation& earlier) {
    return Prompt{.tokens = earlier.tokens, .max_tokens = 3};
  };
  const Prompt prompt = {.tokens = {4, 5}, .max_tokens = 2};
  const Generation expected = Must(generator->Run(continue_from(Must(generator->Run(prompt)))));
  GraphBuilder b;
  const Value draft = b.Call(generator->graph(), {b.Input<Prompt>("prompt")}, "draft");
  b.Output("answer", b.Call(generator->graph(), {b.Stage("next", continue_from, draft)}, "answer"));
  const Executor executor = Must(engine.Prepare(Must(b.Finish())));
  generator.reset();
  std::vector<std::string> names;
  const auto note = [&](const Partial& partial) {
    names.push_back(partial.name);
    return absl::OkStatus();
  };
  CHECK(Must(executor.Run({prompt}, {.on_partial = note})).Get<Generation>("answer")->tokens ==
        expected.tokens);
  REQUIRE(names.size() == 5);
  CHECK(names.front() == "draft/generate");
  CHECK(names.back() == "answer/generate");
}

TEST_CASE("Destroying the engine cancels the sequences in flight") {
  for (int tokens = 0; tokens < 10; ++tokens) {
    auto engine = std::make_unique<Engine>(EngineOptions{.threads = 2});
    const Generator generator = Must(Generator::Prepare(*engine, TinyModel{.layers = 1}.Build()));
    std::vector<Future> futures(4);
    for (Future& future : futures) future = generator.RunAsync({.tokens = {1}});
    for (int i = 0; i < tokens; ++i) futures[0].Next();
    engine.reset();
    for (Future& future : futures) CHECK(absl::IsCancelled(future.Get().status()));
    CHECK_FALSE(generator.Run({.tokens = {1}}).ok());
  }
}

}  // namespace
}  // namespace troupe::test
