#include "test/fuzz/trial.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <iterator>
#include <random>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "graph/base/status.h"
#include "troupe/engine.h"
#include "troupe/stream.h"

namespace troupe::fuzz {
namespace {

constexpr Limits kLimits = {
    .max_nodes = 512, .max_tensor_bytes = 256 << 10, .max_folded_bytes = 32 << 10};
// Twice the memory that the largest allowed graph needs, if each node has a tensor of the largest
// size.
constexpr int64_t kMaxHeldBytes = 2 * kLimits.max_nodes * kLimits.max_tensor_bytes;
// A loop may rightly be endless. libFuzzer's timeout catches a run that overstays this.
constexpr absl::Duration kTimePerRun = absl::Milliseconds(20);

struct {
  int64_t tried = 0;
  int64_t loaded = 0;
  int64_t prepared = 0;
  int64_t ran = 0;
} progress;

// The engine pools no memory, so that the sanitizer sees each buffer being freed.
Engine& TheEngine() {
  static auto* const engine = new Engine({.threads = 1, .max_pooled_bytes = 0});
  return *engine;
}

struct Round {
  int free_size;
  bool gives_optional_inputs;
  // If set, elements have arbitrary bits. Otherwise they are 0 or 1, which suits indices and masks.
  bool is_wild;
};
constexpr Round kRounds[] = {{1, false, false}, {3, true, false}, {2, true, true}};

// No tensor if it would be past the limit.
Tensor InputFor(const Port& port, const Round& round) {
  if (port.optional && !round.gives_optional_inputs) return {};
  Shape shape;
  auto bytes = static_cast<double>(SizeOf(port.type.dtype));
  for (const Dim& dim : port.type.dims.value_or(Dims(round.free_size))) {
    bytes *=
        static_cast<double>(shape.emplace_back(dim.is_constant() ? dim.size() : round.free_size));
  }
  if (bytes > kLimits.max_tensor_bytes) return {};
  Tensor tensor = Tensor::Zeros(port.type.dtype, shape).value_or(Tensor());
  const bool is_wild = round.is_wild && tensor.dtype() != DType::kBool;
  std::minstd_rand random;
  if (tensor.dtype() == DType::kString) {
    // The last is not UTF-8.
    constexpr const char* kTexts[] = {"1", "a", "b", "", " É a,b  -2.5e3", "a\xc3"};
    for (std::string& text : tensor.mutable_values<std::string>())
      text = kTexts[random() % (is_wild ? std::size(kTexts) : 5)];
    return tensor;
  }
  for (size_t i = 0; i < tensor.size_bytes(); i += is_wild ? 1 : SizeOf(tensor.dtype())) {
    tensor.mutable_data<uint8_t>()[i] = random() & (is_wild ? 0xff : 1);
  }
  return tensor;
}

// The second run writes into buffers of exactly the outputs' sizes. The engine rounds its own
// blocks up, which would hide a kernel's stray write from the sanitizer.
bool RunTwice(const Executor& executor, const Stream& stream, const std::vector<Tensor>& tensors) {
  Inputs inputs;
  for (const Tensor& tensor : tensors)
    inputs.Add(tensor.dtype() != DType::kUnknown ? tensor : OpData());
  const absl::StatusOr<Outputs> outputs =
      stream.Run(std::move(inputs), {.deadline = absl::Now() + kTimePerRun});
  if (const int64_t held = TheEngine().counters().bytes_held; held > kMaxHeldBytes) {
    ReportFinding(Cat("the engine holds ", held, " bytes"));
  }
  if (!Succeeded(outputs)) {
    stream.Reset();
    return false;
  }
  std::vector<Tensor> buffers;
  buffers.reserve(outputs->size());
  for (size_t i = 0; i < outputs->size(); ++i)
    buffers.push_back((*outputs)[i].Clone().value_or(Tensor()));
  executor.RunInto(tensors, buffers, {.deadline = absl::Now() + kTimePerRun}).IgnoreError();
  return true;
}

}  // namespace

const LoadOptions& SmallLimits() {
  static const auto* const options = new LoadOptions{.limits = kLimits};
  return *options;
}

bool Try(const absl::StatusOr<Graph>& graph) {
  ++progress.tried;
  if (!Succeeded(graph)) return false;
  ++progress.loaded;
  const absl::StatusOr<Executor> executor = TheEngine().Prepare(*graph);
  if (!Succeeded(executor)) return true;
  ++progress.prepared;
  const Stream stream(*executor);  // Any state goes from round to round.
  bool ran = false;
  for (const Round& round : kRounds) {
    std::vector<Tensor> inputs;
    for (const Port& port : graph->inputs()) inputs.push_back(InputFor(port, round));
    ran |= RunTwice(*executor, stream, inputs);
    if (inputs.empty()) break;
  }
  progress.ran += ran;
  TheEngine().Trim();
  return true;
}

void PrintProgress() {
  if (progress.tried == 0) return;  // The reader is not one of models.
  const auto share = [](int64_t count) { return 100 * count / progress.tried; };
  std::fputs(Cat("Of ", progress.tried, " files, ", share(progress.loaded), "% loaded, ",
                 share(progress.prepared), "% were prepared and ", share(progress.ran),
                 "% ran to their end.\n")
                 .c_str(),
             stderr);
}

void CheckRefusal(const absl::Status& status) {
  const std::string message = Cat(status);
  if (absl::IsUnknown(status) || absl::IsInternal(status) ||
      (absl::IsResourceExhausted(status) && message.find("out of memory") != std::string::npos)) {
    ReportFinding(message);
  }
}

void ReportFinding(std::string_view what) {
  std::fputs(Cat("FINDING: ", what, "\n").c_str(), stderr);
  std::abort();
}

}  // namespace troupe::fuzz
