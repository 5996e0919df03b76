// What GraphBuilder's Stage, Call, Map and Try take. The structs here are plain values. A `name` is
// for errors and traces.
#ifndef TROUPE_NODE_OPTIONS_H_
#define TROUPE_NODE_OPTIONS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "troupe/type.h"
#include "troupe/value.h"

namespace troupe {

struct StageLimit;

// A bound on the firings that are under way at once, over all the stages that are given it, in any
// graphs and engines. It stands for something that they share, such as a pool of connections.
// Copies are the same limit, and any thread may use them.
class ConcurrencyLimit {
 public:
  ConcurrencyLimit() = default;  // No limit, as 0 is too.
  explicit ConcurrencyLimit(int max_concurrency);

 private:
  friend class GraphBuilder;

  std::shared_ptr<StageLimit> limit_;
};

struct StageOptions {
  std::string name = {};
  // How many firings may be under way at once, over all runs and executors: 1 is serial and 0 is no
  // limit. An asynchronous firing counts until its promise is set. A firing that is over the limit
  // waits in a queue, and holds no thread.
  int max_concurrency = 0;
  // The types of the stage's first outputs, which each run checks. An operator needs at least the
  // dtype of a tensor that it reads, but Call can take that from the called graph. Known shapes let
  // the engine plan memory ahead. A dimension's name is kept only if an input declared earlier has
  // the same name, and is otherwise treated as unknown. The same holds for the type of a State.
  std::vector<TensorType> output_types = {};
  // Values that must exist before the stage fires, though it does not read them.
  std::vector<Value> after = {};
  // A limit like `max_concurrency` that other stages share. A firing needs room in both.
  ConcurrencyLimit shared_limit = {};
};

// How GraphBuilder::Call joins concurrent calls of a graph into one.
//
// Calls of one executor and priority are joined along the first axis if their other sizes agree.
// Calls of a transformer encoder are joined at any lengths, if Prepare can prove that padding
// changes nothing; `buckets` are then ignored, and a batch is also full at 192 tokens.
//
// Operators that would mix the rows of different calls run once for each call, so a call's results
// do not depend on the others. Troupe cannot see into stages and custom operators: one that takes
// and gives tensors with a free first size must keep rows apart. An input whose first size is
// fixed, or that has no axes, is not joined and must be given a constant.
//
// A call that fails, is cancelled or expires does not harm the others: if a batch fails, each of
// its calls runs again alone, and so do any stages in the graph. A call runs alone from the start
// if it fills a batch, if its request has a seed, or if its Run is inside a stage or callback; and
// where it would be padded, if the shapes of its results cannot be inferred. Stages in a batch see
// no deadline.
struct Batching {
  int64_t max_rows = 8;  // Along the first axis, over all calls of a batch.
  // The longest that a call waits for others. It does not wait if the engine has nothing else to
  // do, or if its deadline is nearer than twice this.
  absl::Duration max_delay = absl::Milliseconds(1);

  // With `buckets`, each input that has a free size on `pad_axis` is padded at the end to the next
  // of these lengths, if there is one, and the outputs are cut back to the shapes that they would
  // have had. The graph must ignore the padding, as a transformer does with its mask. A graph that
  // quantises whole tensors dynamically cannot ignore it, and is never padded.
  int pad_axis = 1;
  std::vector<int64_t> buckets = {};
  // The value to pad each input with, by position. Inputs beyond this list are padded with 0. For a
  // quantised input it is the stored integer.
  std::vector<float> pad_values = {};
};

struct CallOptions {
  std::string name = {};
  // With it, concurrent requests, and the items of a Map, share runs of the graph.
  std::optional<Batching> batching = {};
};

struct MapOptions {
  std::string name = {};
  // The most items that are under way at once in one run, each with its own memory; 0 is the
  // highest, 16,384. A batched call in the body can join no more than these from one request.
  int max_concurrency = 16;
};

struct TryOptions {
  std::string name = {};
  // For each attempt. It stops the attempt as a deadline stops a request, and stages see it as
  // their deadline. The request's own deadline covers all attempts and the fallback.
  absl::Duration timeout = absl::InfiniteDuration();
  int attempts = 1;
  // The wait before the second attempt. It doubles for each one after that.
  absl::Duration backoff = absl::ZeroDuration();
};

}  // namespace troupe

#endif  // TROUPE_NODE_OPTIONS_H_
