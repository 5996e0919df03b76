#include "kernels/simd/movement/strided_copy.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "graph/base/size_limits.h"
#include "kernels/simd/movement/short_copies.h"

namespace troupe::simd {
namespace {

// All boxes advance together, a band at a time. So a thread's share is one stretch of the output,
// and cache lines that several boxes write are still near when the next one comes.
constexpr int64_t kBandBytes = int64_t{16} << 10;
constexpr int64_t kLeastBytesPerBox = int64_t{2} << 10;
// A number of runs times one of bands stays within int64.
constexpr int64_t kMaxBands = INT64_MAX / kMaxTensorBytes;
// Where a box has too few runs for threads to share, longer ones are cut up.
constexpr int64_t kEnoughRuns = 64;
constexpr int64_t kLongestRunBytes = int64_t{8} << 10;
constexpr int64_t kShortestLine = 16;

// Runs of `run_bytes`, at equal distances in bytes.
struct Line {
  int64_t run_bytes;
  int64_t element_size;
  int64_t from_stride;
  int64_t to_stride;
};
using MoveRuns = void (*)(Line line, const std::byte* from, std::byte* to, int64_t count);

template <class Run>
void CopyRuns(Line line, const std::byte* from, std::byte* to, int64_t count) {
  for (int64_t i = 0; i < count; ++i) {
    Run::Copy(from + i * line.from_stride, to + i * line.to_stride, line.run_bytes);
  }
}

// Eight bytes of one element over and over.
uint64_t Repeated(const std::byte* element, int64_t size) {
  const auto times = [element]<class Word>(Word word, uint64_t ones) {
    std::memcpy(&word, element, sizeof(word));
    return word * ones;
  };
  if (size == 1) return times(uint8_t{}, 0x0101010101010101);
  if (size == 2) return times(uint16_t{}, 0x0001000100010001);
  return size == 4 ? times(uint32_t{}, 0x0000000100000001) : times(uint64_t{}, 1);
}

// Fills each run, of at least kChunk bytes, with one element of the source.
template <int64_t kChunk>
void FillRuns(Line line, const std::byte* from, std::byte* to, int64_t count) {
  using Pattern [[gnu::vector_size(16)]] = uint64_t;
  Pattern pattern = {};
  for (int64_t i = 0; i < count; ++i) {
    if (i == 0 || line.from_stride != 0) {
      const uint64_t word = Repeated(from + i * line.from_stride, line.element_size);
      pattern = Pattern{word, word};
    }
    std::byte* run = to + i * line.to_stride;
    const int64_t last = line.run_bytes - kChunk;
    for (int64_t at = 0; at < last; at += kChunk) std::memcpy(run + at, &pattern, kChunk);
    std::memcpy(run + last, &pattern, kChunk);
  }
}

MoveRuns ChooseMover(int64_t run_bytes, bool fills) {
  if (!fills) return WithRunCopier(run_bytes, []<class Run>(Run) { return &CopyRuns<Run>; });
  if (run_bytes >= 16) return FillRuns<16>;
  if (run_bytes >= 8) return FillRuns<8>;
  return run_bytes >= 4 ? FillRuns<4> : FillRuns<1>;
}

// A box as lines of runs. Its `axes` lead from line to line.
struct PlannedBox : CopyBox {
  Line line;
  int64_t runs_per_line;
  int64_t runs;
  MoveRuns move;
};

class StridedCopy final : public BoundKernel {
 public:
  StridedCopy(absl::Span<const CopyBox> boxes, int64_t element_size) : element_size_(element_size) {
    for (CopyBox box : boxes) {
      if (CountSteps(box.axes) == 0) continue;
      box.axes = Collapse(box.axes);
      CopyAxis run = {1, 1, 1};
      if (!box.axes.empty() && IsRun(box.axes.back())) {
        run = box.axes.back();
        box.axes.pop_back();
      }
      AddInPieces(std::move(box), run);
    }
  }

  absl::Status Run(KernelContext& context) const override {
    if (bytes_ < kBandBytes) {
      for (const PlannedBox& box : boxes_) Move(context, box, 0, box.runs);
      return absl::OkStatus();
    }
    const int64_t band_bytes = std::max(kBandBytes, std::ssize(boxes_) * kLeastBytesPerBox);
    const int64_t bands = std::min(bytes_ / band_bytes + 1, kMaxBands);
    const double band_ns = CopyNanoseconds(runs_, bytes_) / static_cast<double>(bands);
    context.ParallelFor(bands, band_ns, [&](int64_t begin, int64_t end) {
      const int64_t step = boxes_.size() == 1 ? end - begin : 1;
      for (int64_t band = begin; band < end; band += step) {
        for (const PlannedBox& box : boxes_) {
          Move(context, box, box.runs * band / bands, box.runs * (band + step) / bands);
        }
      }
    });
    return absl::OkStatus();
  }

 private:
  static bool IsRun(const CopyAxis& axis) {
    return axis.to == 1 && (axis.from == 0 || axis.from == 1);
  }

  void AddInPieces(CopyBox box, CopyAxis run) {
    const int64_t longest = kLongestRunBytes / element_size_;
    if (run.size > longest && CountSteps(box.axes) < kEnoughRuns) {
      const int64_t pieces = run.size / longest;
      CopyBox front = box;
      front.axes.push_back({pieces, longest * run.from, longest});
      Add(std::move(front), {longest, run.from, 1});
      box.from += pieces * longest * run.from;
      box.to += pieces * longest;
      run.size -= pieces * longest;
    }
    if (run.size > 0) Add(std::move(box), run);
  }

  // The innermost axis, or if that is too short to pay for a call, a longer one that stays in
  // cache.
  CopyAxis TakeLineAxis(CopyAxes& axes) const {
    if (axes.empty()) return {};
    CopyAxis* best = &axes.back();
    for (auto axis = axes.rbegin(); axis != axes.rend() && best->size < kShortestLine; ++axis) {
      const bool near = axis->size * axis->to * element_size_ <= 4 * kBandBytes;
      if (near && axis->size > best->size) best = &*axis;
    }
    const CopyAxis taken = *best;
    axes.erase(best);
    return taken;
  }

  void Add(CopyBox box, const CopyAxis& run) {
    const int64_t runs = CountSteps(box.axes);
    const int64_t run_bytes = run.size * element_size_;
    const CopyAxis along = TakeLineAxis(box.axes);
    const Line line = {run_bytes, element_size_, along.from * element_size_,
                       along.to * element_size_};
    boxes_.push_back(
        {std::move(box), line, along.size, runs, ChooseMover(run_bytes, run.from == 0)});
    runs_ += runs;
    bytes_ += runs * run_bytes;
  }

  // Moves the runs from `begin` up to `end`.
  void Move(KernelContext& context, const PlannedBox& box, int64_t begin, int64_t end) const {
    if (begin == end) return;
    static constexpr std::byte kZero[8] = {};
    const std::byte* from =
        context.has_input(box.input) ? context.input(box.input).data<std::byte>() : kZero;
    auto* to = context.output(box.output).mutable_data<std::byte>();
    if (box.axes.empty()) {
      return box.move(box.line, from + (box.from * element_size_ + begin * box.line.from_stride),
                      to + (box.to * element_size_ + begin * box.line.to_stride), end - begin);
    }
    AxisWalk walk(box.axes, begin / box.runs_per_line);
    for (int64_t first = begin % box.runs_per_line; begin < end; first = 0, walk.Next()) {
      const int64_t count = std::min(box.runs_per_line - first, end - begin);
      box.move(box.line,
               from + ((box.from + walk.from()) * element_size_ + first * box.line.from_stride),
               to + ((box.to + walk.to()) * element_size_ + first * box.line.to_stride), count);
      begin += count;
    }
  }

  int64_t element_size_;
  std::vector<PlannedBox> boxes_;
  int64_t runs_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

std::unique_ptr<BoundKernel> BindStridedCopy(absl::Span<const CopyBox> boxes,
                                             int64_t element_size) {
  return std::make_unique<StridedCopy>(boxes, element_size);
}

}  // namespace troupe::simd
