// Arithmetic on sizes. Sizes, offsets and indices are int64 throughout the kernels.
#ifndef TROUPE_KERNELS_SIMD_VECTOR_SIZES_H_
#define TROUPE_KERNELS_SIMD_VECTOR_SIZES_H_

#include <algorithm>
#include <cstdint>

namespace troupe::simd {

// Float32 counts exactly only this far. A kernel that keeps a position or a running sum in float32
// along an axis, or a table with an entry for each position, leaves longer axes to the reference
// kernel, which works in double precision and without tables.
inline constexpr int64_t kMaxFastAxis = int64_t{1} << 24;

// A multiple of the height of every register tile of a matrix product. Blocks of rows are multiples
// of this, so that only the last one ends in a partial tile.
inline constexpr int64_t kRowGrain = 24;

inline int64_t DivideUp(int64_t a, int64_t b) { return (a + b - 1) / b; }
inline int64_t RoundUp(int64_t a, int64_t multiple) { return DivideUp(a, multiple) * multiple; }

// Cuts `total` into the fewest equal pieces of at most `limit`, and returns their size, rounded up
// to a multiple of `grain`.
inline int64_t EvenPiece(int64_t total, int64_t limit, int64_t grain = 1) {
  return RoundUp(DivideUp(total, DivideUp(total, limit)), grain);
}

// Calls `visit(begin, end)` on equal blocks, of at most about `max_rows`, that make up the rows
// [begin, end).
template <class Visit>
void ForEachRowBlock(int64_t begin, int64_t end, int64_t max_rows, const Visit& visit) {
  if (end - begin <= max_rows) return visit(begin, end);
  const int64_t block = EvenPiece(end - begin, max_rows, kRowGrain);
  for (; begin < end; begin += block) visit(begin, std::min(begin + block, end));
}

// Rounds `floats` up to an odd number of cache lines. Rows that are this far apart spread over all
// sets of the cache, and so do not evict each other.
inline int64_t InOddCacheLines(int64_t floats) { return RoundUp(floats, 16) | 16; }

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_VECTOR_SIZES_H_
