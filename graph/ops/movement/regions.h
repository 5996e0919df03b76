// Which part of an axis a Slice takes.
#ifndef TROUPE_GRAPH_OPS_MOVEMENT_REGIONS_H_
#define TROUPE_GRAPH_OPS_MOVEMENT_REGIONS_H_

#include <cstdint>

namespace troupe {

// The indices start, start + step, ..., `count` in all. Neither exceeds the axis in magnitude.
struct AxisSlice {
  int64_t start = 0;
  int64_t step = 1;
  int64_t count = 0;
};

// Negative bounds count from the end, and all are clamped. `step` must not be 0.
AxisSlice SliceAxis(int64_t size, int64_t start, int64_t end, int64_t step);

// Exporters write the end of an axis of any size as the largest int32 or int64.
bool MeansToTheEnd(int64_t end);

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_MOVEMENT_REGIONS_H_
