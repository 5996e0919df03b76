#ifndef TROUPE_EXECUTOR_SUBGRAPHS_MAP_ITEMS_H_
#define TROUPE_EXECUTOR_SUBGRAPHS_MAP_ITEMS_H_

#include <cstddef>
#include <mutex>
#include <vector>

#include "executor/subgraphs/subgraph_values.h"
#include "troupe/internal/listing.h"

namespace troupe {

// One firing of Map, as the runs of its body. Between Begin and End, different items may be run on
// different threads. Each result goes to its place as soon as its item ends, so nothing is kept for
// an item but its part of the outputs.
class MapItems {
 public:
  MapItems(const Node& node, const Limits& limits);

  // The operands must last until End.
  absl::Status Begin(absl::Span<OpData* const> operands);
  size_t size() const { return size_; }

  // These two are called once for each item. Accept may move from `results`.
  void TakeArguments(size_t item, std::vector<OpData>& arguments);
  absl::Status Accept(size_t item, absl::Span<OpData> results, AllocateTensor allocate);

  absl::Status End(absl::Span<OpData> outputs, AllocateTensor allocate);
  // Drops all values, as End does too.
  void Clear();

 private:
  // One output, while it is being filled.
  struct Collection {
    bool is_listed = false;
    internal::List list;  // It grows with the items that have ended.
    Tensor stacked;       // The first item to end decides the shape of its rows.
    size_t first_item = 0;
    int64_t characters = 0;  // Of the strings that have been stacked.
  };

  absl::Status Stack(size_t item, size_t result, const Tensor& row, AllocateTensor allocate);
  TensorType TypeWithoutItems(size_t result) const;

  const Graph& body_;
  const Limits& limits_;

  absl::Span<OpData* const> operands_;
  size_t size_ = 0;
  std::mutex mutex_;  // Guards the collections, except the elements of a stacked tensor.
  std::vector<Collection> collections_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_SUBGRAPHS_MAP_ITEMS_H_
