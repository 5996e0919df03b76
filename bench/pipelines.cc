// What stages cost, what batching gains, and how requests fare while their model is replaced.
#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <sstream>
#include <thread>

#include "absl/strings/str_cat.h"
#include "bench/support/measure.h"
#include "examples/search/embedder.h"
#include "troupe/builder.h"
#include "troupe/engine.h"
#include "troupe/load.h"
#include "troupe/save.h"

namespace troupe::bench {
namespace {

void ShowStages(const std::string& path) {
  const Graph model = Require(Load(path));
  const Tensor input = InputFor(model.inputs()[0].type);
  const auto staged = [&](std::vector<TensorType> declared) {
    const auto pass_on = [](Tensor tensor) { return tensor; };
    GraphBuilder b;
    const Value before = b.Stage({.name = "before", .output_types = std::move(declared)}, pass_on,
                                 b.Input("x", model.inputs()[0].type));
    b.Output("y", b.Stage("after", pass_on, b.Call(model, {before})[0]));
    return Require(b.Finish());
  };

  PrintHeader(
      {"Threads", "The model (µs)", "Added by two no-op stages", "If the first declares no shape"});
  for (const int threads : {1, 2}) {
    Engine engine({.threads = threads});
    const auto running = [&](const Graph& graph) {
      return [&, executor = Require(engine.Prepare(graph))] { Require(executor.Run({input})); };
    };
    const std::vector<double> seconds =
        Race({running(model), running(staged({input.type()})), running(staged({}))}, /*rounds=*/31);
    PrintRow({absl::StrCat(threads), Fixed(seconds[0] * 1e6, 2),
              Fixed((seconds[1] - seconds[0]) * 1e6, 2),
              Fixed((seconds[2] - seconds[0]) * 1e6, 2)});
  }
}

struct Traffic {
  int most_tokens;
  int in_flight;
  int requests;  // In each turn.
};

std::vector<Tensor> RandomTexts(const Traffic& traffic, std::minstd_rand& random) {
  std::vector<Tensor> texts;
  for (int i = 0; i < traffic.requests; ++i) {
    // A letter is a token, and the tokeniser adds two.
    const int tokens = std::uniform_int_distribution(8, traffic.most_tokens)(random);
    std::string text;
    for (int token = 2; token < tokens; ++token)
      text += {static_cast<char>('a' + random() % 26), ' '};
    texts.push_back(Tensor::FromVector<std::string>({text}));
  }
  return texts;
}

double RequestsPerSecond(const Executor& embedder, const std::vector<Tensor>& texts) {
  std::vector<Request> requests;
  requests.reserve(texts.size());
  const Clock::time_point start = Clock::now();
  for (const Tensor& text : texts) {
    requests.push_back(embedder.Submit({text}, {.when_full = WhenFull::kWait},
                                       [](const auto& result) { Require(result.status()); }));
  }
  for (const Request& request : requests) request.Wait();
  return static_cast<double>(texts.size()) / SecondsSince(start);
}

void ShowBatching(const std::string& folder) {
  constexpr int kRounds = 9;
  const Graph graphs[] = {Require(example::LoadEmbedder(folder)),
                          Require(example::LoadEmbedder(folder, std::nullopt))};
  PrintHeader({"MiniLM on 2 threads: tokens", "In flight", "Batched (requests/s)", "/ unbatched"});
  for (const Traffic& traffic : {Traffic{24, 1, 30}, Traffic{24, 8, 100}, Traffic{24, 64, 256},
                                 Traffic{12, 64, 256}, Traffic{256, 32, 48}}) {
    Engine engine({.threads = 2});
    std::vector<Executor> embedders;
    for (const Graph& graph : graphs)
      embedders.push_back(Require(engine.Prepare(graph, {.max_requests = traffic.in_flight})));
    std::minstd_rand random(1);
    std::vector<double> batched;
    std::vector<double> gains;
    for (int round = 0; round < kRounds; ++round) {
      const std::vector<Tensor> texts = RandomTexts(traffic, random);
      double rates[2];
      for (int turn = round; turn < round + 2; ++turn)
        rates[turn % 2] = RequestsPerSecond(embedders[turn % 2], texts);
      batched.push_back(rates[0]);
      gains.push_back(rates[0] / rates[1]);
    }
    PrintRow({absl::StrCat("8 to ", traffic.most_tokens), absl::StrCat(traffic.in_flight),
              Fixed(Median(batched), 0), Fixed(Median(gains), 2)});
  }
}

std::string ContentsOf(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

struct Answers {
  std::vector<double> latencies_ms;
  int lost = 0;  // Or wrong.
};

// Two clients send request after request for as long as `meanwhile` takes.
Answers AskDuring(const Executor& executor, const Tensor& input, const Tensor& expected,
                  absl::FunctionRef<void()> meanwhile) {
  std::atomic<bool> is_over = false;
  const auto ask = [&](Answers* answers) {
    while (!is_over) {
      const Clock::time_point start = Clock::now();
      const absl::StatusOr<Outputs> outputs = executor.Run({input});
      answers->latencies_ms.push_back(SecondsSince(start) * 1e3);
      if (!outputs.ok() || (*outputs)[0].values<float>() != expected.values<float>())
        ++answers->lost;
    }
  };
  Answers all;
  Answers others;
  std::thread clients[] = {std::thread(ask, &all), std::thread(ask, &others)};
  meanwhile();
  is_over = true;
  for (std::thread& client : clients) client.join();
  all.latencies_ms.insert(all.latencies_ms.end(), others.latencies_ms.begin(),
                          others.latencies_ms.end());
  all.lost += others.lost;
  return all;
}

// The file holds the model in two formats by turns, so its bytes change and its results do not.
void ShowReplacing(const std::string& model) {
  constexpr int kEach = 100;
  const std::string path =
      std::filesystem::temp_directory_path() / absl::StrCat("troupe_replaced_", getpid());
  Require(Save(Require(Load(model)), path));
  const std::string versions[] = {ContentsOf(model), ContentsOf(path)};
  Engine engine({.threads = 2});
  const Executor executor = Require(engine.Prepare(Require(Load(path))));
  const Tensor input = InputFor(executor.inputs()[0].type);
  const Tensor expected = Require(executor.Run({input}))[0];

  PrintHeader({"Replacements on 2 busy threads", "Each (ms)", "Requests/s", "Lost or wrong",
               "p50 (ms)", "p99 (ms)", "Slowest (ms)", "Resident MB"});
  for (int done = 0; done <= 5 * kEach; done += kEach) {
    const Clock::time_point start = Clock::now();
    const Answers answers = AskDuring(executor, input, expected, [&] {
      if (done == 0) return std::this_thread::sleep_for(std::chrono::seconds(1));
      for (int i = 0; i < kEach; ++i) {
        std::ofstream(path, std::ios::binary) << versions[i % 2];
        Require(executor.Replace(Require(Load(path))));
      }
    });
    const double seconds = SecondsSince(start);
    const auto latency = [&](double at) { return Fixed(Percentile(answers.latencies_ms, at), 2); };
    PrintRow({absl::StrCat(done), done == 0 ? "-" : Fixed(seconds / kEach * 1e3, 1),
              Fixed(static_cast<double>(answers.latencies_ms.size()) / seconds, 0),
              absl::StrCat(answers.lost), latency(50), latency(99), latency(100),
              Fixed(ResidentMegabytes(), 1)});
  }
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace troupe::bench

int main(int argc, char** argv) {
  const std::string part = argc == 3 ? argv[1] : "";
  if (part == "stages") {
    troupe::bench::ShowStages(argv[2]);
  } else if (part == "batching") {
    troupe::bench::ShowBatching(argv[2]);
  } else if (part == "replacing") {
    troupe::bench::ShowReplacing(argv[2]);
  } else {
    std::fputs("usage: bench_pipelines stages MODEL | batching MINILM_FOLDER | replacing MODEL\n",
               stderr);
    return 2;
  }
}
