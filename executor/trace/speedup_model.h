#ifndef TROUPE_EXECUTOR_TRACE_SPEEDUP_MODEL_H_
#define TROUPE_EXECUTOR_TRACE_SPEEDUP_MODEL_H_

#include <cstdint>
#include <map>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace troupe {

// Works out, from traced firings, how much faster a request could be on more cores. Nodes are known
// by their actors' serial numbers.
//
// On N cores, a loop of n equal items takes ceil(n / N) / n of its time, and the rest of a firing
// takes as long as ever. Branches overlap, so a graph takes its longest path, or all the work over
// N if that is more. Subgraphs are taken to follow one another, with no overlap between their runs.
class SpeedupModel {
 public:
  // Before any of its successors.
  void AddNode(uint64_t node, const void* graph, std::vector<uint64_t> successors);
  void AddFiring(uint64_t node, int64_t elapsed_ns) { nodes_[node].serial_ns += elapsed_ns; }
  // A part of a firing, which took `work_ns` on all threads together.
  void AddLoop(uint64_t node, int64_t items, int64_t elapsed_ns, int64_t work_ns);

  // 1 if nothing has been added.
  double Bound(int cores) const;

 private:
  // Sums over all firings.
  struct Node {
    double TimeOn(int cores) const;

    const void* graph = nullptr;
    std::vector<uint64_t> successors;
    int64_t serial_ns = 0;
    std::map<int64_t, int64_t> work_ns_by_items;
  };

  absl::flat_hash_map<uint64_t, Node> nodes_;
  std::vector<uint64_t> order_;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_TRACE_SPEEDUP_MODEL_H_
