#ifndef TROUPE_EXAMPLES_SERVE_GRPC_INFERENCE_STREAM_H_
#define TROUPE_EXAMPLES_SERVE_GRPC_INFERENCE_STREAM_H_

#include <cstdint>
#include <deque>
#include <map>
#include <mutex>
#include <optional>

#include "absl/time/time.h"
#include "examples/serve/core/service.h"
#include "grpcpp/support/byte_buffer.h"
#include "grpcpp/support/server_callback.h"

namespace example {

// One call of ModelStreamInfer, which carries any number of requests and deletes itself at its end.
//
// As in Triton, responses keep the order of their requests, except that a language model's go out
// as they come. The call is finished only after each request's last reply, so those may use it.
class InferenceStream final : public grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  InferenceStream(const Service& service, absl::Time deadline);

 private:
  // A request whose last response has not reached the outbox.
  struct Call {
    bool keeps_order = true;
    troupe::Request run = {};
    std::optional<grpc::ByteBuffer> last_response = {};
  };
  struct Outgoing {
    grpc::ByteBuffer response;
    bool is_last;
  };

  void OnReadDone(bool has_request) override;
  void OnWriteDone(bool was_sent) override;
  void OnCancel() override;
  void OnDone() override { delete this; }

  void Start(uint64_t number);
  void OnReply(uint64_t number, const grpc::ByteBuffer& response, bool is_last);
  // Starts whichever of a read, a write and the end can start, after releasing the lock.
  void Proceed(std::unique_lock<std::mutex> lock);

  const Service& service_;
  const absl::Time deadline_;

  grpc::ByteBuffer incoming_;  // Belongs to the read that is under way.

  std::mutex mutex_;                // Guards the rest.
  std::map<uint64_t, Call> calls_;  // By order of arrival.
  std::deque<Outgoing> outbox_;
  uint64_t arrivals_ = 0;
  int unanswered_ = 0;  // Requests whose last response has not been written.
  bool is_reading_ = false;
  bool is_writing_ = false;
  bool has_read_all_ = false;
  bool is_cancelled_ = false;
  bool is_finished_ = false;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_GRPC_INFERENCE_STREAM_H_
