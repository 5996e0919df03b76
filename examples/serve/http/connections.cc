#include "examples/serve/http/connections.h"

#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <chrono>
#include <utility>
#include <vector>

#include "absl/time/clock.h"

namespace example {

Connections::Connections(absl::Duration timeout)
    : timeout_(timeout), watcher_([this] { Watch(); }) {}

Connections::~Connections() {
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  changed_.notify_all();
  watcher_.join();
}

void Connections::Open(int socket) {
  const std::lock_guard lock(mutex_);
  connections_[socket] = {.deadline = absl::Now() + timeout_};
}

void Connections::Close(int socket) {
  End(socket);
  const std::lock_guard lock(mutex_);
  connections_.erase(socket);
}

bool Connections::Begin(int socket, std::shared_ptr<Exchange> exchange) {
  const std::lock_guard lock(mutex_);
  connections_[socket] = {absl::Now() + timeout_, std::move(exchange), !is_draining_};
  unfinished_ += !is_draining_;
  return is_draining_;
}

void Connections::MarkWhole(int socket) {
  const std::lock_guard lock(mutex_);
  connections_[socket].deadline = absl::InfiniteFuture();
}

void Connections::End(int socket) {
  std::unique_lock lock(mutex_);
  const Connection ended =
      std::exchange(connections_[socket], {.deadline = absl::Now() + timeout_});
  unfinished_ -= ended.delays_drain;
  if (is_draining_) changed_.notify_all();
  lock.unlock();
  if (ended.exchange != nullptr) ended.exchange->Cancel();
}

void Connections::Drain(absl::Duration grace) {
  std::unique_lock lock(mutex_);
  is_draining_ = true;
  end_of_grace_ = absl::Now() + grace;
  changed_.wait(lock, [&] { return unfinished_ == 0; });
}

// Looking now and then costs a request no system call, and most have ended before the next look.
void Connections::Watch() {
  constexpr std::chrono::milliseconds kPeriod(100);
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, kPeriod, [&] { return is_stopping_; })) {
    const absl::Time now = absl::Now();
    std::vector<pollfd> busy;
    for (const auto& [socket, connection] : connections_) {
      // The library then sees the connection end, and closes it.
      if (std::min(connection.deadline, end_of_grace_) < now) shutdown(socket, SHUT_RDWR);
      if (connection.exchange != nullptr) busy.push_back({.fd = socket, .events = POLLRDHUP});
    }
    if (busy.empty() || poll(busy.data(), busy.size(), 0) <= 0) continue;
    std::vector<std::shared_ptr<Exchange>> abandoned;
    for (const pollfd& entry : busy) {
      if (entry.revents != 0) abandoned.push_back(connections_[entry.fd].exchange);
    }
    lock.unlock();
    for (const std::shared_ptr<Exchange>& exchange : abandoned) exchange->Cancel();
    abandoned.clear();
    lock.lock();
  }
}

}  // namespace example
