#include "executor/flow/network.h"

#include <algorithm>
#include <utility>

namespace troupe::flow_internal {
namespace {

// While one thread is held up by a slow item, the others can work this many chunks ahead.
size_t ChunksInMailbox(int threads) { return 16 + 8 * static_cast<size_t>(threads); }

// A step is told of the end of an input only after its other firings, so that it can flush.
bool HasNews(const Edge& edge) {
  return edge.mailbox.HasMessage(edge.appetite) ||
         (edge.mailbox.has_ended() && !edge.end_is_seen && edge.receiver.firings == 0);
}

// That of the oldest items among a firing's inputs. A firing without any flushes what the step has
// kept, which dates from its newest input.
int64_t TakeOrigin(Node& node, const Assignment& assignment) {
  int64_t oldest = INT64_MAX;
  for (const Delivery& delivery : assignment.deliveries) {
    for (size_t i = 0; i < delivery.size; ++i) {
      const Chunk& chunk = *delivery.chunks[i];
      node.origin_ns = std::max(node.origin_ns, chunk.origin_ns);
      if (chunk.size > 0) oldest = std::min(oldest, chunk.origin_ns);
    }
  }
  return std::min(oldest, node.origin_ns);
}

}  // namespace

Edge::Edge(Node& sender, Node& receiver)
    : mailbox(*sender.wired.spec.result_type, sender.wired.is_stamped),
      sender(sender),
      receiver(receiver) {}

Network::Network(absl::Span<const WiredStep> steps, int threads, size_t max_queued)
    : max_chunks_(ChunksInMailbox(threads)), max_items_(max_queued > 0 ? max_queued : kUnlimited) {
  for (const WiredStep& step : steps) {
    Node& node = nodes_.emplace_back(step, nodes_.size());
    const Threading threading = node.wired.spec.threading;
    node.outputs.resize(node.wired.spec.outputs);
    for (const WiredStep::Source& source : node.wired.inputs) {
      Edge& edge = edges_.emplace_back(nodes_[source.step], node);
      edge.sender.outputs[source.port] = &edge;
      if (threading == Threading::kAsynchronous) edge.appetite = 0;
      node.inputs.push_back(&edge);
      if (node.wired.inputs.size() > 1) joined_.push_back(&edge);
    }
    (node.inputs.empty() ? sources_ : inner_).push_back(&node);

    const int asked = node.options().max_concurrency;
    if (threading == Threading::kParallel) node.max_firings = asked > 0 ? asked : threads;
    node.is_woken = threading != Threading::kParallel;
    node.pace.Limit(max_items_ / 4);
    if (node.wired.spec.results_own_memory) node.pace.Shorten();
    if (threading == Threading::kSharesLoops) node.pace.Widen(threads);
  }
  std::reverse(inner_.begin(), inner_.end());
}

// A step that may have more firings than there are threads needs a chunk for each.
bool Network::HasRoom(const Edge& edge) const {
  const size_t chunks = std::max<size_t>(max_chunks_, size_t{2} * edge.sender.max_firings);
  return edge.mailbox.HasRoom(chunks, std::min(max_items_, chunks * edge.receiver.pace.grain()));
}

bool Network::IsReady(const Node& node) const {
  if (node.is_done) return node.firings == 0 && !node.is_closed;
  if (node.firings >= node.max_firings) return false;
  const auto has_news = [](const Edge* edge) { return HasNews(*edge); };
  const auto has_room = [&](const Edge* edge) { return HasRoom(*edge); };
  return (node.is_woken || std::any_of(node.inputs.begin(), node.inputs.end(), has_news)) &&
         std::all_of(node.outputs.begin(), node.outputs.end(), has_room);
}

Node* Network::FindReady() {
  for (Node* node : inner_) {
    if (IsReady(*node)) return node;
  }
  if (Node* const join = BreakCycle()) return join;
  for (size_t i = 0, at = next_source_; i < sources_.size(); ++i, ++at) {
    if (at >= sources_.size()) at = 0;
    if (IsReady(*sources_[at])) return sources_[at];
  }
  return nullptr;
}

Node* Network::ReadyReceiverOf(const Node& node) const {
  for (Edge* edge : node.outputs) {
    if (IsReady(edge->receiver)) return &edge->receiver;
  }
  return nullptr;
}

void Network::Begin(Node& node, Assignment& assignment, Firing& firing) {
  if (!node.is_done) {
    for (Edge* edge : node.outputs) edge->mailbox.Stock();
  }
  assignment.node = &node;
  ++node.firings;
  if (node.is_done) {
    assignment.closes = node.is_closed = true;
    return;
  }
  node.is_woken = false;
  if (node.inputs.empty() && sources_.size() > 1)
    next_source_ = std::find(sources_.begin(), sources_.end(), &node) - sources_.begin() + 1;
  assignment.item_ns = node.pace.item_ns();
  assignment.suspect_ns = node.pace.suspect_ns();
  firing.grain = node.pace.grain();
  firing.is_last = !node.inputs.empty();
  for (size_t port = 0; port < node.inputs.size(); ++port) {
    Edge& edge = *node.inputs[port];
    Input& input = firing.inputs[port];
    input.has_ended = edge.end_is_seen = edge.mailbox.has_ended();
    if (input.has_ended) assignment.error.Update(edge.mailbox.error());
    firing.is_last &= input.has_ended;
    input.appetite = edge.appetite;
    edge.mailbox.Take(firing.grain, input, assignment.deliveries[port]);
  }
  firing.flushes = firing.is_last && assignment.error.ok();
  firing.progress = firing.inputs[0].progress;
  firing.origin_ns = TakeOrigin(node, assignment);
  for (size_t port = 0; port < node.outputs.size(); ++port) {
    assignment.results[port] = &node.outputs[port]->mailbox.Reserve(node.options().ordered);
    firing.outputs[port] = assignment.results[port]->items.get();
  }
}

absl::Status Network::Complete(Assignment& assignment, const Firing& firing) {
  Node& node = *assignment.node;
  --node.firings;
  if (assignment.closes) {
    ++closed_;
    return absl::OkStatus();
  }

  size_t items = 0;
  for (size_t port = 0; port < node.inputs.size(); ++port) {
    node.inputs[port]->mailbox.Release(assignment.deliveries[port]);
    node.inputs[port]->appetite = firing.inputs[port].appetite;
    node.inputs[port]->backlog_is_full = firing.inputs[port].is_full;
    items += firing.inputs[port].count;
  }
  size_t results = 0;
  size_t next_grain = Pace::kMaxGrain;
  for (size_t port = 0; port < node.outputs.size(); ++port) {
    Edge& edge = *node.outputs[port];
    Chunk& chunk = *assignment.results[port];
    chunk.sent_ns = assignment.end_ns;
    chunk.origin_ns = firing.origin_ns;
    chunk.progress = assignment.error.ok() ? firing.progress : INT64_MIN;
    if (firing.is_last) chunk.error = assignment.error;
    results = std::max(results, chunk.items->size());
    edge.mailbox.Deliver(chunk);
    if (node.is_done && node.firings == 0) edge.mailbox.Close();
    if (!edge.mailbox.is_abandoned()) next_grain = std::min(next_grain, edge.receiver.pace.grain());
  }
  if (assignment.has_faulted) node.pace.BackOff();
  node.pace.Record(node.inputs.empty() ? results : items, results,
                   assignment.end_ns - assignment.start_ns, next_grain);
  node.is_woken |= firing.fires_again;
  node.awaits = firing.awaits;
  if (firing.is_last) Retire(node, assignment.error);
  // A step with two inputs cannot place an error among its results, since it is in neither order.
  return node.outputs.empty() || node.inputs.size() > 1 ? assignment.error : absl::OkStatus();
}

// Ends a step, and those that served only it. They all come earlier in the list.
void Network::Retire(Node& node, const absl::Status& error) {
  const auto is_abandoned = [](const Edge* edge) { return edge->mailbox.is_abandoned(); };
  for (size_t index = node.index + 1; index-- > 0;) {
    Node& each = nodes_[index];
    if (&each != &node && (each.is_done || each.outputs.empty() ||
                           !std::all_of(each.outputs.begin(), each.outputs.end(), is_abandoned)))
      continue;
    each.is_done = true;
    each.error = error;
    for (Edge* edge : each.inputs) edge->mailbox.Abandon();
    if (each.firings > 0) continue;
    for (Edge* edge : each.outputs) edge->mailbox.Close();
  }
}

// A join leaves one input alone while it waits for the other. If both come from one split, the
// mailbox of the first may fill and hold the split back, and then nothing would ever move. So the
// join is made to take from that mailbox, into its backlog.
Node* Network::BreakCycle() {
  for (Edge* edge : joined_) {
    if (edge->appetite > 0 || !edge->mailbox.HasMessage(kUnlimited) || HasRoom(*edge)) continue;
    ++searches_;
    if (!WaitsForRoomIn(edge->receiver, *edge)) continue;
    edge->appetite = kUnlimited;
    if (IsReady(edge->receiver)) return &edge->receiver;
    edge->appetite = 0;  // It lacks room itself, so the cycle must be broken at a later join.
  }
  return nullptr;
}

// A step that lacks room waits for its receivers, and any other that cannot fire for its senders.
// One that awaits an answer may need more items to get it, so it too counts as stuck while the
// backlog has room. After that, the join would fail where waiting may still help.
bool Network::WaitsForRoomIn(Node& node, const Edge& full) {
  if (std::exchange(node.search, searches_) == searches_) return false;
  if (node.is_done || node.firings > 0 || IsReady(node)) return false;
  bool lacks_room = false;
  for (Edge* edge : node.outputs) {
    if (HasRoom(*edge)) continue;
    lacks_room = true;
    if (edge == &full || WaitsForRoomIn(edge->receiver, full)) return true;
  }
  if (lacks_room || (node.awaits && full.backlog_is_full)) return false;
  return std::any_of(node.inputs.begin(), node.inputs.end(), [&](Edge* edge) {
    return edge->appetite > 0 && !edge->end_is_seen && WaitsForRoomIn(edge->sender, full);
  });
}

}  // namespace troupe::flow_internal
