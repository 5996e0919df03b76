// What others feel while sequences stream: a new prompt's time to its first token, and the latency
// of an urgent request of another model.
//
//   bench_streaming LANGUAGE_MODEL URGENT_MODEL
#include <chrono>
#include <cstdio>
#include <functional>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "bench/support/measure.h"
#include "bench/support/model.h"
#include "troupe/generator.h"

namespace troupe::bench {
namespace {

constexpr int kStreams = 8;
// Calls alone and beside the sequences alternate in rounds, and each round has new sequences.
constexpr int kRounds = 5;
constexpr int kTrials = 20;

class RandomPrompts {
 public:
  explicit RandomPrompts(const Generator& generator) : token_(0, generator.vocabulary() - 1) {}

  Prompt Next(int64_t length, int64_t max_tokens) {
    Prompt prompt = {.max_tokens = max_tokens, .stop_at_end_tokens = false};
    while (std::ssize(prompt.tokens) < length) prompt.tokens.push_back(token_(random_));
    return prompt;
  }

 private:
  std::minstd_rand random_;
  std::uniform_int_distribution<int64_t> token_;
};

// The pauses vary, so that calls come at any point of a step.
void AddMilliseconds(const std::function<void()>& call, std::vector<double>& samples) {
  call();
  for (int trial = 0; trial < kTrials; ++trial) {
    std::this_thread::sleep_for(std::chrono::microseconds(2000 + trial * 317 % 5000));
    const Clock::time_point start = Clock::now();
    call();
    samples.push_back(SecondsSince(start) * 1000);
  }
}

void Main(const char* language_model, const char* urgent_model) {
  Engine engine;
  const Generator generator =
      Require(Generator::Prepare(engine, Require(LanguageModel::Load(language_model))));
  const Model urgent(engine, urgent_model);
  RandomPrompts prompts(generator);
  const auto first_token_of = [&](int64_t length) {
    return [&, length] { Require(generator.Run(prompts.Next(length, 1)).status()); };
  };
  const std::pair<const char*, std::function<void()>> calls[] = {
      {"First token of 8", first_token_of(8)},
      {"First token of 32", first_token_of(32)},
      {"An urgent request", [&] { urgent.Run({.priority = 1}); }}};

  PrintHeader(
      {"ms", "Alone, p50", "Beside 8 sequences, p50", "p95", "The longest", "Ratio of p50"});
  for (const auto& [name, call] : calls) {
    std::vector<double> alone;
    std::vector<double> beside;
    for (int round = 0; round < kRounds; ++round) {
      AddMilliseconds(call, alone);
      std::vector<Future> streams(kStreams);
      for (int i = 0; i < kStreams; ++i) {
        streams[i] =
            generator.RunAsync(prompts.Next(144 + 32 * i, INT64_MAX), {.max_partials = 1 << 20});
      }
      for (Future& stream : streams) stream.Next();
      AddMilliseconds(call, beside);
      for (Future& stream : streams) stream.Cancel();
      while (generator.metrics().used_pages > 0)
        std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
    PrintRow({name, Fixed(Median(alone), 2), Fixed(Median(beside), 2),
              Fixed(Percentile(beside, 95), 2), Fixed(Percentile(beside, 100), 2),
              Fixed(Median(beside) / Median(alone), 2)});
  }
}

}  // namespace
}  // namespace troupe::bench

int main(int argc, char** argv) {
  if (argc != 3)
    return std::fputs("usage: bench_streaming LANGUAGE_MODEL URGENT_MODEL\n", stderr), 2;
  troupe::bench::Main(argv[1], argv[2]);
  return 0;
}
