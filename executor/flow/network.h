#ifndef TROUPE_EXECUTOR_FLOW_NETWORK_H_
#define TROUPE_EXECUTOR_FLOW_NETWORK_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "executor/flow/blueprint.h"
#include "executor/flow/mailbox.h"
#include "executor/flow/pace.h"

namespace troupe::flow_internal {

struct Node;

// The mailbox between two steps, and what its receiver knows of it.
struct Edge {
  Edge(Node& sender, Node& receiver);

  Mailbox mailbox;
  Node& sender;
  Node& receiver;
  size_t appetite = kUnlimited;
  bool backlog_is_full = false;
  bool end_is_seen = false;
};

// A step while its flow runs.
struct Node {
  Node(const WiredStep& wired, size_t index) : wired(wired), index(index) {}

  const StepOptions& options() const { return wired.spec.options; }
  Step& step() const { return *wired.spec.step; }

  const WiredStep& wired;
  const size_t index;
  absl::InlinedVector<Edge*, kMaxPorts> inputs;
  absl::InlinedVector<Edge*, kMaxPorts> outputs;
  int max_firings = 1;

  int firings = 0;         // Under way.
  bool is_woken = false;   // It should fire even without a message.
  bool awaits = false;     // As its last firing has said.
  bool is_done = false;    // It starts no more firings.
  bool is_closed = false;  // Its Close has been begun.
  uint64_t search = 0;     // The last search for a cycle that came here.
  int64_t origin_ns = 0;   // Of the newest chunk that it has taken.
  absl::Status error;      // Why it is done, if it or a later step has failed.
  Pace pace;
};

// One firing or closing of a step, from when it is chosen until its results are delivered.
struct Assignment {
  Node* node = nullptr;
  bool closes = false;
  double item_ns = 0;
  double suspect_ns = 0;
  bool has_faulted = false;  // It was slowed by page faults.
  std::array<Delivery, kMaxPorts> deliveries;
  std::array<Chunk*, kMaxPorts> results;
  absl::Status error;  // Of an input that has ended, or else of the step itself.
  int64_t start_ns = 0;
  int64_t end_ns = 0;
};

// The steps of a running flow and the mailboxes between them. It decides what may fire, and knows
// nothing of threads: the flow's mutex guards it.
//
// A step may fire if it has a message or has been woken, and each of its outputs has room. So a
// full mailbox holds its sender back, and that one its own, up to the sources.
//
// The end of the input and errors travel downstream behind the items. A step that wants no more
// *abandons* its inputs, which travels upstream and ends the steps that serve no other.
class Network {
 public:
  // The steps must outlive it.
  Network(absl::Span<const WiredStep> steps, int threads, size_t max_queued);
  Network(const Network&) = delete;

  std::deque<Node>& nodes() { return nodes_; }

  // The step that should fire next, or null. Later steps go first, so sources make items only when
  // nothing else is to do.
  Node* FindReady();
  // A step that gets this one's results and may fire, or null.
  Node* ReadyReceiverOf(const Node& node) const;
  // Takes the step's items and reserves its results. If it throws, nothing has changed.
  void Begin(Node& node, Assignment& assignment, Firing& firing);
  // Returns the error that the flow must stop with, if one has nowhere further to travel.
  absl::Status Complete(Assignment& assignment, const Firing& firing);

  bool is_finished() const { return closed_ == nodes_.size(); }

 private:
  bool HasRoom(const Edge& edge) const;
  bool IsReady(const Node& node) const;
  void Retire(Node& node, const absl::Status& error);
  Node* BreakCycle();
  bool WaitsForRoomIn(Node& node, const Edge& full);

  std::deque<Node> nodes_;
  std::deque<Edge> edges_;
  std::vector<Node*> inner_;  // Those that have inputs, last first.
  std::vector<Node*> sources_;
  std::vector<Edge*> joined_;  // The inputs of steps that have two.
  const size_t max_chunks_;
  const size_t max_items_;

  size_t next_source_ = 0;  // Sources take turns.
  size_t closed_ = 0;
  uint64_t searches_ = 0;
};

}  // namespace troupe::flow_internal

#endif  // TROUPE_EXECUTOR_FLOW_NETWORK_H_
