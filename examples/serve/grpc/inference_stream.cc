#include "examples/serve/grpc/inference_stream.h"

#include <memory>
#include <utility>
#include <vector>

#include "examples/serve/grpc/messages.h"

namespace example {
namespace {

// With so many requests unanswered, a stream is not read. That holds back a client that sends
// faster than the model works, or that does not read its responses.
constexpr int kMaxUnanswered = 64;

}  // namespace

InferenceStream::InferenceStream(const Service& service, absl::Time deadline)
    : service_(service), deadline_(deadline) {
  Proceed(std::unique_lock(mutex_));
}

void InferenceStream::OnReadDone(bool has_request) {
  std::unique_lock lock(mutex_);
  if (has_request && !is_cancelled_) {
    const uint64_t number = arrivals_++;
    calls_.try_emplace(number);
    ++unanswered_;
    lock.unlock();
    Start(number);  // No other read starts meanwhile, so a sequence's requests keep their order.
    lock.lock();
  }
  is_reading_ = false;
  has_read_all_ = !has_request;
  Proceed(std::move(lock));
}

void InferenceStream::Start(uint64_t number) {
  const auto message = std::make_shared<inference::ModelInferRequest>();
  const troupe::Request run = service_.Infer(
      [&] {
        absl::StatusOr<InferRequest> request = ReadRequest(incoming_, *message);
        if (!request.ok()) return request;
        request->deadline = deadline_;
        request->allows_many_replies = true;
        const absl::StatusOr<const Model*> model = service_.Find(request->model, request->version);
        const bool generates = model.ok() && (*model)->generator();
        const std::lock_guard lock(mutex_);
        calls_.at(number).keeps_order = !generates;
        return request;
      },
      [this, number, message](const absl::StatusOr<Reply>& reply) {
        OnReply(number, StreamResponse(*message, reply), EndsRequest(reply));
      });
  std::unique_lock lock(mutex_);
  if (const auto call = calls_.find(number); call != calls_.end()) call->second.run = run;
  const bool was_cancelled = is_cancelled_;
  lock.unlock();
  if (was_cancelled) run.Cancel();
}

void InferenceStream::OnReply(uint64_t number, const grpc::ByteBuffer& response, bool is_last) {
  std::unique_lock lock(mutex_);
  if (is_last) {
    calls_.at(number).last_response = response;
  } else {
    outbox_.push_back({response, false});
  }
  bool is_blocked = false;  // By an earlier request that keeps its order.
  for (auto entry = calls_.begin(); is_last && entry != calls_.end();) {
    Call& call = entry->second;
    if (call.last_response && !(call.keeps_order && is_blocked)) {
      outbox_.push_back({*call.last_response, true});
      entry = calls_.erase(entry);
    } else {
      is_blocked |= call.keeps_order;
      ++entry;
    }
  }
  Proceed(std::move(lock));
}

// A write fails only if the call is dead, which OnCancel hears of too.
void InferenceStream::OnWriteDone(bool /*was_sent*/) {
  std::unique_lock lock(mutex_);
  unanswered_ -= outbox_.front().is_last;
  outbox_.pop_front();
  is_writing_ = false;
  Proceed(std::move(lock));
}

void InferenceStream::OnCancel() {
  std::vector<troupe::Request> runs;
  std::unique_lock lock(mutex_);
  is_cancelled_ = true;
  for (const auto& [number, call] : calls_) runs.push_back(call.run);
  Proceed(std::move(lock));
  for (const troupe::Request& run : runs) run.Cancel();  // It may call OnReply.
}

void InferenceStream::Proceed(std::unique_lock<std::mutex> lock) {
  for (; is_cancelled_ && !is_writing_ && !outbox_.empty(); outbox_.pop_front()) {
    unanswered_ -= outbox_.front().is_last;
  }
  const bool expects_more = !has_read_all_ && !is_cancelled_;
  const bool reads =
      expects_more && unanswered_ < kMaxUnanswered && !std::exchange(is_reading_, true);
  const grpc::ByteBuffer* to_write = nullptr;
  if (!is_writing_ && !outbox_.empty()) {
    is_writing_ = true;
    to_write = &outbox_.front().response;
  }
  const bool finishes =
      !expects_more && !is_reading_ && unanswered_ == 0 && !std::exchange(is_finished_, true);
  const bool was_cancelled = is_cancelled_;
  lock.unlock();
  // Each of these keeps the stream from ending until it has been started.
  if (reads) StartRead(&incoming_);
  if (to_write != nullptr) StartWrite(to_write);
  if (finishes) Finish(was_cancelled ? grpc::Status::CANCELLED : grpc::Status::OK);
}

}  // namespace example
