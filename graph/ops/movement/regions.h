// Which part of an axis a Slice takes.
#ifndef TROUPE_GRAPH_OPS_MOVEMENT_REGIONS_H_
#define TROUPE_GRAPH_OPS_MOVEMENT_REGIONS_H_

#include <cstdint>

namespace troupe {

// The `count` indices start, start + step and so on. Neither `start` nor `step` is larger in
// magnitude than the axis, so arithmetic on them cannot overflow.
struct AxisSlice {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// Negative bounds count from the end, and all are clamped. `step` must not be 0.
AxisSlice SliceAxis(int64_t size, int64_t start, int64_t end, int64_t step);

// Whether `end` is the largest int32 or a huge int64, which is how exporters write "to the end of
// the axis" when they do not know its size.
bool MeansToTheEnd(int64_t end);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_MOVEMENT_REGIONS_H_
