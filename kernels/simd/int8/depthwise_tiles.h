// The inner loops of depthwise convolution on bytes.
//
// They take a line of the output as one row of bytes, a block at a time, a block being a full
// vector. Interleaving the blocks under two or four taps puts the terms of one output into one
// 32-bit lane, in an order that packing the results undoes.
#ifndef TROUPE_KERNELS_SIMD_INT8_DEPTHWISE_TILES_H_
#define TROUPE_KERNELS_SIMD_INT8_DEPTHWISE_TILES_H_

#include <cstddef>
#include <cstdint>

#include "kernels/common/isa.h"
#include "kernels/simd/int8/scales.h"

namespace troupe::simd {

// Which of a block's four vectors of sums holds its byte `index`, and in which lane.
constexpr int64_t VectorOfByte(int64_t index) { return index / 4 % 4; }
constexpr int64_t LaneOfByte(int64_t index) { return index / 16 * 4 + index % 4; }

// What a block of weights starts with. These are those of a ChannelScaling, with the zero point of
// the input taken into the bias.
enum LaneHeader : int { kLaneStarts, kLaneScales, kLaneShifts, kLaneHeaders };

// One or two lines of the output.
struct ByteDepthwiseLines {
  int64_t count;
  // For each line, where the unsigned bytes under each tap start. A block too many may be read.
  const uint8_t* const* taps[2];
  int64_t steps;  // Groups of taps.
  // For each block of a segment: four vectors for each LaneHeader, then four for each step.
  const std::byte* weights;
  int64_t segment;  // The bytes after which the weights repeat.
  int64_t length;
  uint8_t* output;
  ByteOutput quantization;
};

struct ByteDepthwiseTiles {
  // Null if the instruction set has no vectors. `narrow` says that all weights less their zero
  // points fit in int8.
  static const ByteDepthwiseTiles* For(Isa isa, bool narrow);

  int64_t group;  // Four taps with int8 weights, or two with int16.
  int64_t block;
  void (*convolve)(const ByteDepthwiseLines&);
  // Copies `count` runs that are `step` apart, one after another, and flips their bits. It may
  // write a block too many, and reads nothing from `end` on.
  void (*stage)(const uint8_t* from, const uint8_t* end, int64_t step, int64_t count, int64_t run,
                uint8_t flip, uint8_t* to);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_INT8_DEPTHWISE_TILES_H_
