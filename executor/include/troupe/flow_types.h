// What the functions of a flow's steps are given.
#ifndef TROUPE_FLOW_TYPES_H_
#define TROUPE_FLOW_TYPES_H_

#include <cstdint>
#include <utility>
#include <variant>
#include <vector>

#include "absl/time/time.h"
#include "troupe/internal/flow_items.h"

namespace troupe {

// Takes the results of one item: `emit(result)`. It is valid only during the call that receives it,
// and only on that thread.
template <class T>
class Emitter {
 public:
  // Only flows make one.
  Emitter(flow_internal::Items& items, int64_t stamp)
      : items_(flow_internal::ItemsOf<T>::From(items)), stamp_(stamp) {}
  Emitter(const Emitter&) = delete;

  TROUPE_PER_ITEM void operator()(T&& result) const { items_.Add(std::move(result), stamp_); }
  void operator()(const T& result) const { items_.Add(T(result), stamp_); }

 private:
  flow_internal::ItemsOf<T>& items_;
  const int64_t stamp_;
};

// The items of one window, in order of arrival. There is at least one. A plain value.
template <class T, class Key = std::monostate>
struct Window {
  Key key;
  std::vector<T> items;
  // A window of time covers [start, end). Times that were durations count from the Unix epoch.
  absl::Time start = {};
  absl::Time end = {};
};

}  // namespace troupe

#endif  // TROUPE_FLOW_TYPES_H_
