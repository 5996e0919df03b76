#include "kernels/simd/compact/lookup.h"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "graph/base/status.h"
#include "kernels/common/operands.h"
#include "kernels/simd/compact/tiles.h"

namespace troupe::simd {
namespace {

// It widens a row's whole panel, a block at a time, and keeps one lane. That is little beside a
// product, which reads every panel.
class CompactLookup final : public BoundKernel {
 public:
  CompactLookup(Isa isa, const CompactFormat& format, const std::byte* packed)
      : tiles_(WideningTiles::For(isa)), format_(format), packed_(packed) {}

  std::string_view name() const override { return "block lookup"; }

  absl::Status Run(KernelContext& context) const override {
    constexpr double kWeightNs = 0.1;
    const Tensor& rows = context.input(kBlockRows);
    for (int64_t i = 0; i < rows.size(); ++i)
      TROUPE_RETURN_IF_ERROR(ResolveIndex(IndexAt(rows, i), format_.columns).status());
    auto* const output = context.output(0).mutable_data<float>();
    context.ParallelForWithScratch(
        rows.size(), kWeightNs * static_cast<double>(format_.depth * format_.width),
        (format_.block + 1) * format_.width * sizeof(float),
        [&](int64_t begin, int64_t end, std::byte* scratch) {
          for (int64_t i = begin; i < end; ++i) {
            Widen((IndexAt(rows, i) + format_.columns) % format_.columns,
                  reinterpret_cast<float*>(scratch), output + i * format_.depth);
          }
        });
    return absl::OkStatus();
  }

 private:
  void Widen(int64_t column, float* block, float* to) const {
    const std::byte* const panel = packed_ + column / format_.width * format_.panel_bytes();
    const float* const lane = block + column % format_.width;
    for (int64_t first = 0; first < format_.depth; first += format_.block) {
      const Range part = {first, std::min(first + format_.block, format_.depth)};
      tiles_.widen(format_, panel, part, block, format_.width);
      for (int64_t k = 0; k < part.size(); ++k) to[first + k] = lane[k * format_.width];
    }
  }

  const WideningTiles& tiles_;
  const CompactFormat& format_;
  const std::byte* packed_;
};

}  // namespace

std::unique_ptr<BoundKernel> BindCompactLookup(Isa isa, const CompactFormat& format,
                                               const std::byte* packed) {
  return std::make_unique<CompactLookup>(isa, format, packed);
}

}  // namespace troupe::simd
