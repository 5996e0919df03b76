// The public methods of a channel.
#include <memory>
#include <utility>

#include "executor/flow/channel_core.h"
#include "troupe/channel.h"

namespace troupe {

using flow_internal::ChannelCore;

AnyChannel::AnyChannel(std::unique_ptr<flow_internal::Items> empty, const ChannelOptions& options)
    : core_(std::make_shared<ChannelCore>(std::move(empty), options)) {}

// Whoever is woken by a change may destroy this handle while the call is still under way, so each
// call that makes one has a reference of its own.
void AnyChannel::Close(const absl::Status& status) const { std::shared_ptr(core_)->Close(status); }

bool AnyChannel::Transfer(Side side, void* item, absl::Time deadline) const {
  return std::shared_ptr(core_)->Transfer(side, item, deadline);
}

bool AnyChannel::Suspend(Side side, void* item, bool& succeeded,
                         std::coroutine_handle<> coroutine) const {
  return std::shared_ptr(core_)->Suspend(side, item, succeeded, coroutine);
}

bool AnyChannel::closed() const { return core_->state().is_closed; }

absl::Status AnyChannel::status() const { return core_->state().status; }

size_t AnyChannel::size() const { return core_->state().size; }

int64_t AnyChannel::dropped() const { return core_->state().dropped; }

}  // namespace troupe
