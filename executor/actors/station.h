#ifndef TROUPE_EXECUTOR_ACTORS_STATION_H_
#define TROUPE_EXECUTOR_ACTORS_STATION_H_

#include <cstddef>
#include <optional>

#include "executor/run/op_context.h"
#include "executor/scope/stream_order.h"

namespace troupe {

// Set for a node that a stream's requests must pass in order. See StreamMember.
using Station = std::optional<size_t>;

// False if the firing was parked until its turn. Outside a stream nobody waits.
inline bool ArriveAtStation(Station station, Firing& firing) {
  StreamMember* const stream = station ? firing.context.request().stream() : nullptr;
  return stream == nullptr || stream->Arrive(*station, firing);
}

inline void PassStation(Station station, const Firing& firing) {
  if (StreamMember* const stream = station ? firing.context.request().stream() : nullptr)
    stream->Pass(*station);
}

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ACTORS_STATION_H_
