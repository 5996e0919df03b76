#ifndef TROUPE_EXECUTOR_FLOW_MAILBOX_H_
#define TROUPE_EXECUTOR_FLOW_MAILBOX_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "troupe/internal/flow_core.h"

namespace troupe::flow_internal {

// The results of one firing, as a message to the next step.
struct Chunk {
  std::unique_ptr<Items> items;
  // Its sender sets these before it delivers the chunk.
  int64_t progress = INT64_MIN;
  int64_t sent_ns = 0;
  int64_t origin_ns = 0;
  absl::Status error = {};  // Ends the input, after the items.

  // The rest is the mailbox's.
  Chunk* next = nullptr;
  size_t size = 0;
  size_t taken = 0;
  int readers = 0;
  bool is_queued = false;
  bool is_delivered = false;
};

// The items that one firing reads from a mailbox: parts of some consecutive chunks.
struct Delivery {
  static constexpr size_t kMaxChunks = 32;

  size_t size = 0;
  std::array<Chunk*, kMaxChunks> chunks;
  std::array<Slice, kMaxChunks> slices;
};

// The chunks on their way from one step to another. The flow's mutex guards it.
//
// A firing reserves its chunk before it starts. If it takes a place in the queue then, results keep
// the order of the items however the firings overlap: the receiver stops at the first chunk that is
// yet to be delivered. Chunks are used again, so a warm flow allocates nothing.
class Mailbox {
 public:
  Mailbox(const Items& type, bool is_stamped) : type_(type), is_stamped_(is_stamped) {}
  Mailbox(const Mailbox&) = delete;

  // For the sender.

  bool HasRoom(size_t max_chunks, size_t max_items) const {
    return is_abandoned_ || (chunks_ < max_chunks && items_ < max_items);
  }
  // Makes sure that Reserve need not allocate.
  void Stock();
  // The sender must clear the chunk's items, which it can do without the mutex.
  Chunk& Reserve(bool keeps_place);
  void Deliver(Chunk& chunk);
  // No more chunks will be reserved.
  void Close() { is_closed_ = true; }

  // For the receiver.

  // Whether Take would find a chunk. One without items is taken whatever the appetite.
  bool HasMessage(size_t appetite) const {
    return front_ != nullptr && front_->is_delivered && error_.ok() &&
           (appetite > 0 || front_->size == 0);
  }
  // Takes about `grain` items, and no more than `input.appetite`. They stay in place until Release.
  void Take(size_t grain, Input& input, Delivery& delivery);
  void Release(const Delivery& delivery);
  size_t queued_items() const { return is_abandoned_ ? 0 : items_; }
  // Whether all has been taken, up to the end or to an error.
  bool has_ended() const { return !error_.ok() || (is_closed_ && chunks_ == 0); }
  const absl::Status& error() const { return error_; }
  // The receiver wants no more, so there is always room, and what is sent is dropped.
  void Abandon() { is_abandoned_ = true; }
  bool is_abandoned() const { return is_abandoned_; }

 private:
  void Enqueue(Chunk& chunk);
  void Recycle(Chunk& chunk);

  Chunk* front_ = nullptr;
  Chunk* back_ = nullptr;
  Chunk* spare_ = nullptr;
  size_t chunks_ = 0;  // Reserved, and not yet taken in full.
  size_t items_ = 0;   // Delivered, and not yet taken.
  int64_t taken_ = 0;
  int64_t progress_ = INT64_MIN;
  absl::Status error_;
  bool is_closed_ = false;
  bool is_abandoned_ = false;

  const Items& type_;
  const bool is_stamped_;
  std::vector<std::unique_ptr<Chunk>> owned_;
};

}  // namespace troupe::flow_internal

#endif  // TROUPE_EXECUTOR_FLOW_MAILBOX_H_
