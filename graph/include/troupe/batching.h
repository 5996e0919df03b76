#ifndef TROUPE_BATCHING_H_
#define TROUPE_BATCHING_H_

#include <cstdint>
#include <vector>

#include "absl/time/time.h"

namespace troupe {

// How GraphBuilder::Call joins concurrent calls of a graph into one. A plain value.
//
// Calls of one executor and priority are joined along the first axis if their other sizes agree.
// The graph must treat its rows independently. An input whose first size is fixed, or that has no
// axes, is not joined and must be given a constant.
//
// A call that fails, is cancelled or expires does not harm the others: if a batch fails, each of
// its calls runs again alone, and so do any stages in the graph. A call runs alone from the start
// if it fills a batch, if its request has observers, or if its Run is inside a stage or callback;
// and where it would be padded, if the shapes of its results cannot be inferred. Stages in a batch
// see no deadline.
struct Batching {
  // The most rows of a batch.
  int64_t max_size = 8;
  // The longest that a call waits for others. It does not wait if its deadline is nearer than
  // twice this.
  absl::Duration max_delay = absl::Milliseconds(1);

  // With `buckets`, each input that has a free size on `pad_axis` is padded at the end to the next
  // of these lengths, if there is one, and the outputs are cut back to the shapes that they would
  // have had. The graph must ignore the padding, as a transformer does with its mask.
  int pad_axis = 1;
  std::vector<int64_t> buckets;
  // By the position of the input; 0 for the rest. For a quantised one it is the stored integer.
  std::vector<float> pad_values;
};

}  // namespace troupe

#endif  // TROUPE_BATCHING_H_
