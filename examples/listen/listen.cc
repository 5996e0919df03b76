// Finds the speech in many sound files at once: a stream for each file, on one executor.
//
//   listen MODEL FILE.wav...
//
// MODEL is silero_vad.onnx; docs/examples.md says where it is published.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "examples/common/or_exit.h"
#include "sndfile.h"
#include "troupe/builder.h"
#include "troupe/engine.h"
#include "troupe/load.h"
#include "troupe/stream.h"

namespace example {
namespace {

using troupe::DType;
using troupe::Tensor;
using troupe::Value;

// The model takes 32 ms of sound at a time, preceded by the last 4 ms of the chunk before.
constexpr double kChunkSeconds = 0.032;
constexpr int kOverlapDivisor = 8;

// Speech starts above one threshold, and ends after some chunks below a lower one.
constexpr float kStartsAbove = 0.5f;
constexpr float kEndsBelow = 0.35f;
constexpr int kQuietChunks = 4;

// The model's recurrent state and the overlap with the last chunk are both states of the graph, so
// the caller sends nothing but sound.
troupe::Graph BuildGraph(const troupe::Graph& model) {
  troupe::GraphBuilder b;
  const Value chunk = b.Input("chunk", DType::kFloat32, {1, "samples"});
  const Value rate = b.Input("rate", DType::kInt64, {});

  const int64_t longest_overlap = static_cast<int64_t>(16'000 * kChunkSeconds) / kOverlapDivisor;
  const Value before =
      b.State("before", OrExit(Tensor::Zeros(DType::kFloat32, {1, longest_overlap})));
  const auto last = [&](Value sound, Value count) {
    return b.Op("Slice", {sound, b.Op("Neg", {count}), b.Ints({INT64_MAX}), b.Ints({1})});
  };
  const Value overlap = b.Div(b.Op("Shape", {chunk}, {{"start", 1}}), b.Ints({kOverlapDivisor}));
  b.Update(before, last(chunk, b.Ints({longest_overlap})));

  const Value memory = b.State("memory", OrExit(Tensor::Zeros(DType::kFloat32, {2, 1, 128})));
  const auto heard =
      b.Call(model, {b.Concat({last(before, overlap), chunk}, 1), memory, rate}, "vad");
  b.Update(memory, heard[1]);
  b.Output("speech", heard[0]);
  return OrExit(b.Finish());
}

class Listener {
 public:
  Listener(const troupe::Executor& executor, std::string path)
      : path_(std::move(path)),
        file_(sf_open(path_.c_str(), SFM_READ, &format_), sf_close),
        stream_(executor) {
    if (!file_) {
      read_status_ = absl::InvalidArgumentError(sf_strerror(nullptr));
    } else if (format_.samplerate != 8'000 && format_.samplerate != 16'000) {
      read_status_ = absl::InvalidArgumentError(
          absl::StrCat("its rate is ", format_.samplerate,
                       " Hz; resample it to 8000 or 16000 (sox IN -r 16000 OUT)"));
    }
  }

  // Returns false at the end of the file. It waits while the stream is full, so files are never
  // read far ahead.
  bool SubmitChunk() {
    if (!read_status_.ok()) return false;
    const auto samples = static_cast<int64_t>(format_.samplerate * kChunkSeconds);
    std::vector<float> frames(samples * format_.channels);
    if (sf_readf_float(file_.get(), frames.data(), samples) == 0) return false;
    std::vector<float> mono(samples);
    for (size_t i = 0; i < frames.size(); ++i)
      mono[i / format_.channels] += frames[i] / format_.channels;
    last_ = stream_.Submit({*Tensor::FromVector({1, samples}, std::move(mono)),
                            Tensor::Scalar<int64_t>(format_.samplerate)},
                           {.when_full = troupe::WhenFull::kWait},
                           [this](const auto& result) { Hear(result); });
    return true;
  }

  bool Report() {
    last_.Wait();
    if (!read_status_.ok()) {
      std::fprintf(stderr, "%s: %s\n", path_.c_str(), std::string(read_status_.message()).c_str());
      return false;
    }
    std::printf("%s:%s", path_.c_str(), segments_.empty() ? " no speech" : "");
    for (const auto [first, end] : segments_)
      std::printf(" %.2f-%.2f s", first * kChunkSeconds, end * kChunkSeconds);
    std::puts("");
    return true;
  }

 private:
  struct Segment {
    int first;
    int end;
  };

  // A stream's requests that succeed call back in order, one at a time.
  void Hear(const absl::StatusOr<troupe::Outputs>& result) {
    if (!result.ok())
      OrExit({result.status().code(), absl::StrCat(path_, ": ", result.status().message())});
    const float speech = *(*result)["speech"].data<float>();
    const bool goes_on = !segments_.empty() && chunk_ - segments_.back().end < kQuietChunks;
    if (goes_on && speech >= kEndsBelow) segments_.back().end = chunk_ + 1;
    if (!goes_on && speech >= kStartsAbove) segments_.push_back({chunk_, chunk_ + 1});
    ++chunk_;
  }

  std::string path_;
  SF_INFO format_ = {};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> file_;
  absl::Status read_status_;
  troupe::Stream stream_;
  troupe::Request last_;

  int chunk_ = 0;
  std::vector<Segment> segments_;
};

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  using example::OrExit;
  if (argc < 3) {
    std::fputs("usage: listen MODEL FILE.wav...\n", stderr);
    return 2;
  }
  troupe::Engine engine;
  const troupe::Executor executor =
      OrExit(engine.Prepare(example::BuildGraph(OrExit(troupe::Load(argv[1])))));

  // In groups, so that a long list does not run out of file descriptors.
  constexpr int kFilesAtOnce = 64;
  bool all_read = true;
  for (int first = 2; first < argc; first += kFilesAtOnce) {
    std::deque<example::Listener> listeners;
    for (int i = first; i < std::min(argc, first + kFilesAtOnce); ++i)
      listeners.emplace_back(executor, argv[i]);
    while (std::ranges::count_if(listeners, &example::Listener::SubmitChunk) > 0) {
    }
    for (example::Listener& listener : listeners) all_read &= listener.Report();
  }
  return all_read ? 0 : 1;
}
