#include "examples/serve/http/exchange.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/http/json_reader.h"

namespace example {
namespace {

using Action = InferenceRoute::Action;

// Takes over `message`, which may be null.
bool Queue(MHD_Connection* connection, int code, MHD_Response* message, const char* content_type) {
  if (message == nullptr) return false;
  MHD_add_response_header(message, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
  // A browser must not take a name that a response quotes for HTML.
  MHD_add_response_header(message, "X-Content-Type-Options", "nosniff");
  const bool is_queued = MHD_queue_response(connection, code, message) == MHD_YES;
  MHD_destroy_response(message);
  return is_queued;
}

// The socket is written straight from the text and the tensors.
bool Send(MHD_Connection* connection, Response response) {
  auto owned = std::make_unique<Response>(std::move(response));
  std::vector<MHD_IoVec> pieces = {{owned->text.data(), owned->text.size()}};
  for (const troupe::Tensor& raw : owned->binary) pieces.push_back({raw.data(), raw.size_bytes()});
  const std::string json_length = absl::StrCat(owned->text.size());
  const auto destroy = [](void* sent) { delete static_cast<Response*>(sent); };
  MHD_Response* const message =
      MHD_create_response_from_iovec(pieces.data(), pieces.size(), destroy, owned.get());
  if (message == nullptr) return false;
  const Response& held = *owned.release();
  if (!held.binary.empty())
    MHD_add_response_header(message, kJsonLengthHeader, json_length.c_str());
  if (held.allowed_method != nullptr)
    MHD_add_response_header(message, MHD_HTTP_HEADER_ALLOW, held.allowed_method);
  return Queue(connection, held.code, message, held.content_type);
}

}  // namespace

bool Exchange::OnHeaders(std::variant<Response, InferenceRoute> destination) {
  const auto header = [&](const char* name) {
    return MHD_lookup_connection_value(connection_, MHD_HEADER_KIND, name);
  };
  // A response that is sent now closes the connection, and a client that is still sending may miss
  // it. So only a body that must not be read is refused now; any other is first read and dropped.
  std::optional<Response> refusal =
      body_.Expect(header(MHD_HTTP_HEADER_CONTENT_LENGTH), header(kJsonLengthHeader),
                   header(MHD_HTTP_HEADER_CONTENT_ENCODING));
  if (refusal && refusal->code == MHD_HTTP_CONTENT_TOO_LARGE)
    return Send(connection_, *std::move(refusal));
  if (Response* const answer = std::get_if<Response>(&destination)) {
    early_response_ = std::move(*answer);
  } else {
    early_response_ = std::move(refusal);
    route_ = std::get<InferenceRoute>(std::move(destination));
  }
  return true;
}

// The library cannot answer in the middle of a body, so after a refusal the rest is dropped.
void Exchange::OnData(std::string_view bytes) {
  if (early_response_) return;
  early_response_ = body_.Append(bytes);
  if (early_response_) body_.Clear();
}

bool Exchange::OnWholeBody() {
  if (!std::exchange(has_started_, true)) {
    if (!early_response_) early_response_ = body_.Finish();
    if (early_response_) return Send(connection_, *std::move(early_response_));
    Start();
  }
  std::unique_lock lock(mutex_);
  if (!is_streaming_ && !response_) {
    is_suspended_ = true;
    MHD_suspend_connection(connection_);
    return true;
  }
  std::optional<Response> response = std::exchange(response_, std::nullopt);
  lock.unlock();
  return response ? Send(connection_, *std::move(response)) : SendEvents();
}

void Exchange::Start() {
  const troupe::Request run = service_.Infer(
      [&] {
        absl::StatusOr<InferRequest> request =
            route_.action == Action::kInfer ? ReadInferJson(body_.json(), body_.binary(), form_)
                                            : ReadGenerateJson(body_.json(), form_);
        if (request.ok()) {
          request->model = route_.model;
          request->id_bytes = form_.id.size();
          request->allows_many_replies = route_.action == Action::kGenerateStream;
        }
        return request;
      },
      [self = shared_from_this()](const absl::StatusOr<Reply>& reply) { self->Deliver(reply); });
  std::unique_lock lock(mutex_);
  if (has_ended_) return;
  run_ = run;
  const bool was_cancelled = is_cancelled_;
  lock.unlock();
  if (was_cancelled) run.Cancel();
}

void Exchange::Cancel() {
  std::unique_lock lock(mutex_);
  is_cancelled_ = true;
  const troupe::Request run = run_;
  lock.unlock();
  run.Cancel();  // It may call Deliver.
}

absl::StatusOr<Response> Exchange::ResponseTo(const absl::StatusOr<Reply>& reply) const {
  if (!reply.ok()) return reply.status();
  return route_.action == Action::kInfer ? InferResponse(route_.model, form_, *reply)
                                         : GenerateResponse(route_.model, form_, *reply);
}

void Exchange::Deliver(const absl::StatusOr<Reply>& reply) {
  absl::StatusOr<Response> made = CatchingBadAlloc([&] { return ResponseTo(reply); });
  const bool is_error = !made.ok();
  Response response = is_error ? ErrorResponse(made.status()) : *std::move(made);
  // The run has finished with its inputs, and a client that is slow to read should not hold them.
  if (EndsRequest(reply)) body_.Clear();

  const std::lock_guard lock(mutex_);
  // An error before the first event gets its own HTTP code. A later one can only be an event.
  is_streaming_ |= route_.action == Action::kGenerateStream && !(is_error && EndsRequest(reply));
  if (is_streaming_) {
    absl::StrAppend(&events_, "data: ", response.text, "\n\n");
  } else {
    response_ = std::move(response);
  }
  if (EndsRequest(reply)) {
    has_ended_ = true;
    run_ = {};  // The run refers to this exchange.
  }
  if (std::exchange(is_suspended_, false)) MHD_resume_connection(connection_);
}

bool Exchange::SendEvents() {
  constexpr size_t kBlockBytes = 4096;
  const auto read = [](void* self, uint64_t /*position*/, char* buffer, size_t size) {
    return static_cast<Exchange*>(self)->ReadEvents(buffer, size);
  };
  return Queue(
      connection_, MHD_HTTP_OK,
      MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, kBlockBytes, read, this, nullptr),
      "text/event-stream; charset=utf-8");
}

ssize_t Exchange::ReadEvents(char* buffer, size_t size) {
  const std::lock_guard lock(mutex_);
  const size_t count = events_.copy(buffer, size, sent_);
  sent_ += count;
  if (sent_ == events_.size()) {
    events_.clear();
    sent_ = 0;
  }
  if (count > 0) return static_cast<ssize_t>(count);
  if (has_ended_) return MHD_CONTENT_READER_END_OF_STREAM;
  is_suspended_ = true;
  MHD_suspend_connection(connection_);
  return 0;
}

}  // namespace example
