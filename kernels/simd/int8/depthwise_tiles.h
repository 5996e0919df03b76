// The inner loops of 8-bit depthwise convolution.
//
// They treat a line of the output as one row of bytes, and compute a block (one full vector of
// bytes) at a time. Interleaving the input blocks under two or four taps gathers the terms of each
// output into one 32-bit lane. That permutes the outputs, but narrowing the results back to bytes
// undoes the permutation.
#ifndef TROUPE_KERNELS_SIMD_INT8_DEPTHWISE_TILES_H_
#define TROUPE_KERNELS_SIMD_INT8_DEPTHWISE_TILES_H_

#include <cstddef>
#include <cstdint>

#include "kernels/common/isa.h"
#include "kernels/simd/int8/scales.h"

namespace troupe::simd {

// The sums of a block fill four vectors. These say which vector, and which lane of it, holds the
// sum for the block's byte `index`.
constexpr int64_t VectorOfByte(int64_t index) { return index / 4 % 4; }
constexpr int64_t LaneOfByte(int64_t index) { return index / 16 * 4 + index % 4; }

// The values that precede a block's weights. They are the bias, scale and shift of a
// ChannelScaling; the bias also corrects for the input's zero point.
enum LaneHeader : int { kLaneStarts, kLaneScales, kLaneShifts, kLaneHeaders };

// One or two lines of the output.
struct Int8DepthwiseLines {
  int64_t count;
  // For each line, the address of the unsigned input bytes under each tap. Up to one block past
  // their end may be read.
  const uint8_t* const* taps[2];
  int64_t steps;  // The number of groups of taps.
  // For each block of a segment: four vectors for each LaneHeader, then four for each step.
  const std::byte* weights;
  int64_t segment;  // The number of output bytes after which the weights repeat.
  int64_t length;   // The bytes to compute on each line.
  uint8_t* output;
  int64_t output_stride;
  Int8Output quantization;
};

struct Int8DepthwiseTiles {
  // Null if the instruction set has no vectors. `narrow` says that all weights less their zero
  // points fit in int8.
  static const Int8DepthwiseTiles* For(Isa isa, bool narrow);

  int64_t group;  // Four taps with int8 weights, or two with int16.
  int64_t block;
  void (*convolve)(const Int8DepthwiseLines&);
  // Concatenates `count` spans of `span` bytes that start `step` apart, and XORs each byte with
  // `flip`. It may write up to one block past the end of the result, but reads nothing from `end`
  // on.
  void (*stage)(const uint8_t* from, const uint8_t* end, int64_t step, int64_t count, int64_t span,
                uint8_t flip, uint8_t* to);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_DEPTHWISE_TILES_H_
