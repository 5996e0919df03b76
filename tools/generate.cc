// `troupe generate`, and `troupe bench --generate`.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_format.h"
#include "graph/base/random_seed.h"
#include "graph/base/status.h"
#include "nlohmann/json.hpp"
#include "tools/commands.h"
#include "tools/figures.h"
#include "tools/latencies.h"
#include "tools/npy.h"
#include "tools/output.h"
#include "tools/profile.h"
#include "troupe/generator.h"

namespace troupe::tools {
namespace {

using Duration = std::chrono::duration<double>;

Duration TimeNow() { return std::chrono::steady_clock::now().time_since_epoch(); }

absl::StatusOr<Generator> LoadGenerator(Engine& engine, const Arguments& arguments,
                                        GeneratorOptions options, bool* has_tokenizer = nullptr) {
  absl::StatusOr<LanguageModel> model = LanguageModel::Load(arguments.model, arguments.load);
  TROUPE_RETURN_IF_ERROR(model.status());
  if (has_tokenizer != nullptr) *has_tokenizer = model->tokenizer.has_value();
  options.max_context = arguments.context;
  options.precision = arguments.precision;
  absl::StatusOr<Generator> generator = Generator::Prepare(engine, *std::move(model), options);
  if (!generator.ok()) return Annotate(generator.status(), arguments.model);
  return generator;
}

absl::StatusOr<Tensor> FeaturesOf(const Arguments& arguments) {
  if (arguments.features.empty()) return Tensor();
  return ReadNpy(arguments.features, arguments.load.limits);
}

// A model's text may have lines and tabs, but nothing else that a terminal acts on.
void PrintText(std::string_view text) {
  for (size_t end = 0; !text.empty(); text.remove_prefix(std::min(end + 1, text.size()))) {
    end = std::min(text.find_first_of("\n\t"), text.size());
    std::fputs(Cat(Printable(text.substr(0, end)), text.substr(end, 1)).c_str(), stdout);
  }
  std::fflush(stdout);
}

// The time that all sequences take to read their prompts, and then to generate.
struct PhaseTimes {
  Duration prompt{};
  Duration decode{};
  int64_t prompt_tokens = 0;
  Latencies latencies;  // Of whole rounds.
};

// A sequence pauses until its first token is read, which keeps the two phases apart.
absl::Status TimeRound(const Generator& generator, const Arguments& arguments,
                       const Tensor& features, uint64_t round, PhaseTimes& times) {
  std::vector<Prompt> prompts(
      arguments.in_flight,
      {.features = features, .max_tokens = arguments.new_tokens + 1, .stop_at_end_tokens = false});
  const int64_t spread = arguments.longest_prompt - arguments.shortest_prompt;
  uint64_t drawn = 0;
  for (int64_t index = 0; Prompt & prompt : prompts) {
    prompt.tokens.resize(arguments.shortest_prompt +
                         spread * index++ / std::max(arguments.in_flight - 1, 1));
    times.prompt_tokens += std::ssize(prompt.tokens);
    for (int64_t& token : prompt.tokens)
      token = static_cast<int64_t>(RandomBits(round, drawn++) % generator.vocabulary());
  }
  std::vector<Future> futures;
  futures.reserve(prompts.size());
  const Duration start = TimeNow();
  for (Prompt& prompt : prompts)
    futures.push_back(generator.RunAsync(std::move(prompt), {.max_partials = 1}));
  for (Future& future : futures) future.WaitForNext(absl::InfiniteDuration());
  const Duration middle = TimeNow();
  for (Future& future : futures) future.NotifyOnEnd([] {});  // This drops its tokens from now on.
  for (Future& future : futures) TROUPE_RETURN_IF_ERROR(future.Get().status());
  const Duration end = TimeNow();
  times.prompt += middle - start;
  times.decode += end - middle;
  times.latencies.Record(std::chrono::duration_cast<std::chrono::nanoseconds>(end - start));
  return absl::OkStatus();
}

}  // namespace

absl::Status GenerateCommand(const Arguments& arguments) {
  Prompt prompt = arguments.prompt;
  TROUPE_ASSIGN_OR_RETURN(prompt.features, FeaturesOf(arguments));
  Engine engine({.threads = arguments.threads});
  bool has_text = false;
  TROUPE_ASSIGN_OR_RETURN(const Generator generator,
                          LoadGenerator(engine, arguments, {}, &has_text));
  RunOptions options;
  if (!arguments.json) {
    options.on_partial = [&](const Partial& partial) {
      PrintText(has_text ? partial.Get<Token>()->text : Cat(partial.Get<Token>()->id, " "));
      return std::ferror(stdout) != 0 ? Invalid("cannot write to standard output")
                                      : absl::OkStatus();
    };
  }
  TROUPE_ASSIGN_OR_RETURN(const Generation generation, generator.Run(std::move(prompt), options));
  const nlohmann::json result = {{"tokens", generation.tokens}, {"text", generation.text}};
  std::puts(arguments.json ? result.dump().c_str() : "");
  if (generation.end == Generation::End::kContextFull)
    Tell(Cat("the context of ", generator.context(), " tokens is full"));
  return absl::OkStatus();
}

absl::Status BenchGenerateCommand(const Arguments& arguments) {
  GeneratorOptions options = {
      .max_requests = arguments.in_flight, .max_cache_bytes = INT64_MAX, .share_prefixes = false};
  TROUPE_ASSIGN_OR_RETURN(const Tensor features, FeaturesOf(arguments));
  if (arguments.profile) options.trace.emplace(/*max_slices=*/0);
  const Duration start = TimeNow();
  Engine engine({.threads = arguments.threads, .max_requests = options.max_requests});
  TROUPE_ASSIGN_OR_RETURN(const Generator generator, LoadGenerator(engine, arguments, options));
  const Duration load = TimeNow() - start;
  if (arguments.longest_prompt + arguments.new_tokens > generator.context()) {
    return Invalid(arguments.longest_prompt, " and ", arguments.new_tokens,
                   " tokens do not fit in the context of ", generator.context());
  }

  PhaseTimes times;
  // The first round only warms up.
  TROUPE_RETURN_IF_ERROR(TimeRound(generator, arguments, features, 0, times));
  times = {};
  int64_t rounds = 0;
  do {
    TROUPE_RETURN_IF_ERROR(TimeRound(generator, arguments, features, ++rounds, times));
  } while ((times.prompt + times.decode).count() < arguments.seconds);

  if (options.trace) {
    std::fputs(FormatProfile(*options.trace, generator.metrics().steps).c_str(),
               arguments.json ? stderr : stdout);
  }
  const int64_t runs = rounds * arguments.in_flight;
  const double prompt_rate = static_cast<double>(times.prompt_tokens) / times.prompt.count();
  const double decode_rate =
      static_cast<double>(runs * arguments.new_tokens) / times.decode.count();
  const Figures figures = {
      .threads = engine.threads(),
      .in_flight = arguments.in_flight,
      .runs = runs,
      .runs_per_s = static_cast<double>(runs) / (times.prompt + times.decode).count(),
      .p50_us = times.latencies.PercentileMicroseconds(0.5),
      .p99_us = times.latencies.PercentileMicroseconds(0.99),
      .load_ms = load.count() * 1000};
  if (!arguments.json) {
    figures.Print(
        absl::StrFormat("prompt %.1f tokens/s, decode %.1f tokens/s", prompt_rate, decode_rate));
    return absl::OkStatus();
  }
  nlohmann::json json = figures.ToJson();
  json["prompt_tokens_per_s"] = RoundedFigure(prompt_rate);
  json["decode_tokens_per_s"] = RoundedFigure(decode_rate);
  std::puts(json.dump().c_str());
  return absl::OkStatus();
}

}  // namespace troupe::tools
