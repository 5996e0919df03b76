// Copying runs of bytes whose length is known only at bind time. Most runs in an image are a pixel
// or less, which a call to memcpy would take several times as long to move.
#ifndef TROUPE_KERNELS_SIMD_MOVEMENT_SHORT_COPIES_H_
#define TROUPE_KERNELS_SIMD_MOVEMENT_SHORT_COPIES_H_

#include <cstddef>
#include <cstdint>
#include <cstring>

namespace troupe::simd {

// Each copier is for a range of lengths.
template <int64_t kBytes>
struct ExactRun {
  static void Copy(const std::byte* from, std::byte* to, int64_t /*bytes*/) {
    std::memcpy(to, from, kBytes);
  }
};

// From kChunk to twice that, as two chunks that overlap.
template <int64_t kChunk>
struct ShortRun {
  static void Copy(const std::byte* from, std::byte* to, int64_t bytes) {
    std::memcpy(to, from, kChunk);
    std::memcpy(to + bytes - kChunk, from + bytes - kChunk, kChunk);
  }
};

struct LongRun {
  static void Copy(const std::byte* from, std::byte* to, int64_t bytes) {
    std::memcpy(to, from, bytes);
  }
};

// Returns `choose(Run{})` for the copier that suits runs of `bytes`, which must be positive.
template <class Choose>
auto WithRunCopier(int64_t bytes, Choose choose) {
  if (bytes == 1) return choose(ExactRun<1>{});
  if (bytes < 4) return choose(ShortRun<2>{});
  if (bytes == 4) return choose(ExactRun<4>{});
  if (bytes < 8) return choose(ShortRun<4>{});
  if (bytes == 8) return choose(ExactRun<8>{});
  if (bytes < 16) return choose(ShortRun<8>{});
  if (bytes == 16) return choose(ExactRun<16>{});
  if (bytes <= 32) return choose(ShortRun<16>{});
  if (bytes <= 64) return choose(ShortRun<32>{});
  if (bytes <= 128) return choose(ShortRun<64>{});
  return choose(LongRun{});
}

// A rough time for moving `bytes` in `runs` pieces within a core's cache.
inline double CopyNanoseconds(int64_t runs, int64_t bytes) {
  return 0.4 * static_cast<double>(runs) + 0.02 * static_cast<double>(bytes);
}

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_MOVEMENT_SHORT_COPIES_H_
