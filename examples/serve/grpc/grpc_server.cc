#include "examples/serve/grpc/grpc_server.h"

#include <chrono>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/core/metadata.h"
#include "examples/serve/core/text.h"
#include "examples/serve/grpc/inference_stream.h"
#include "examples/serve/grpc/messages.h"
#include "google/protobuf/util/json_util.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "inference.grpc.pb.h"

namespace example {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

// Abseil and gRPC use the same codes, so a full queue reaches the client as RESOURCE_EXHAUSTED.
grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()), MessageOf(status)};
}

absl::Time DeadlineOf(const Context& context) {
  const bool has_none = context.deadline() == std::chrono::system_clock::time_point::max();
  return has_none ? absl::InfiniteFuture() : absl::FromChrono(context.deadline());
}

Reactor* Answer(Context* context, const absl::Status& status = absl::OkStatus()) {
  Reactor* const reactor = context->DefaultReactor();
  reactor->Finish(ToGrpc(status));
  return reactor;
}

Reactor* AnswerFromJson(Context* context, const std::string& json,
                        google::protobuf::Message* response) {
  const auto parsed = google::protobuf::util::JsonStringToMessage(json, response);
  return Answer(context, parsed.ok() ? absl::OkStatus() : absl::InternalError(parsed.ToString()));
}

// One call of ModelInfer, which only its reply finishes.
//
// gRPC keeps the response and this reactor until then, even if the client has gone, so the run may
// borrow from the request. It calls OnCancel and OnDone only once the handler has returned.
class Inference final : public Reactor {
 public:
  Inference(const Service& service, grpc::ByteBuffer bytes, absl::Time deadline,
            grpc::ByteBuffer& response) {
    run_ = service.Infer(
        [&] {
          absl::StatusOr<InferRequest> request = ReadRequest(bytes, message_);
          if (request.ok()) request->deadline = deadline;
          return request;
        },
        [this, &response](const absl::StatusOr<Reply>& reply) {
          Finish(ToGrpc(WriteResponse(message_, reply, response)));
        });
  }

 private:
  void OnCancel() override { run_.Cancel(); }
  void OnDone() override { delete this; }

  inference::ModelInferRequest message_;
  troupe::Request run_;
};

// All methods use the callback API, and the two for inference take and give bytes.
using Generated = inference::GRPCInferenceService;
using MethodsBase = Generated::WithRawCallbackMethod_ModelInfer<
    Generated::WithRawCallbackMethod_ModelStreamInfer<Generated::WithCallbackMethod_ServerLive<
        Generated::WithCallbackMethod_ServerReady<Generated::WithCallbackMethod_ServerMetadata<
            Generated::WithCallbackMethod_ModelReady<Generated::WithCallbackMethod_ModelMetadata<
                Generated::WithCallbackMethod_ModelConfig<Generated::Service>>>>>>>>;

class Methods final : public MethodsBase {
 public:
  explicit Methods(const example::Service& service) : service_(service) {}

  Reactor* ServerLive(Context* context, const inference::ServerLiveRequest*,
                      inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Answer(context);
  }

  // Always ready: the port opens only after the models are prepared, and closes when draining
  // begins.
  Reactor* ServerReady(Context* context, const inference::ServerReadyRequest*,
                       inference::ServerReadyResponse* response) override {
    response->set_ready(true);
    return Answer(context);
  }

  Reactor* ServerMetadata(Context* context, const inference::ServerMetadataRequest*,
                          inference::ServerMetadataResponse* response) override {
    return AnswerFromJson(context, ServerMetadataJson(), response);
  }

  Reactor* ModelReady(Context* context, const inference::ModelReadyRequest* request,
                      inference::ModelReadyResponse* response) override {
    response->set_ready(service_.Find(request->name(), request->version()).ok());
    return Answer(context);
  }

  Reactor* ModelMetadata(Context* context, const inference::ModelMetadataRequest* request,
                         inference::ModelMetadataResponse* response) override {
    const absl::StatusOr<const Model*> model = service_.Find(request->name(), request->version());
    if (!model.ok()) return Answer(context, model.status());
    return AnswerFromJson(context, ModelMetadataJson(request->name(), **model), response);
  }

  Reactor* ModelConfig(Context* context, const inference::ModelConfigRequest* request,
                       inference::ModelConfigResponse* response) override {
    const absl::StatusOr<const Model*> model = service_.Find(request->name(), request->version());
    if (!model.ok()) return Answer(context, model.status());
    return AnswerFromJson(context, ModelConfigJson(request->name(), **model),
                          response->mutable_config());
  }

  Reactor* ModelInfer(Context* context, const grpc::ByteBuffer* request,
                      grpc::ByteBuffer* response) override {
    return new Inference(service_, *request, DeadlineOf(*context), *response);
  }

  InferenceStream* ModelStreamInfer(Context* context) override {
    return new InferenceStream(service_, DeadlineOf(*context));
  }

 private:
  const example::Service& service_;  // The base class has a Service of its own.
};

class GrpcServer final : public Server {
 public:
  explicit GrpcServer(const Service& service) : methods_(service) {}

  absl::Status Listen(const std::string& address) {
    grpc::ServerBuilder builder;
    builder.RegisterService(&methods_);
    builder.SetMaxReceiveMessageSize(kMaxMessageBytes);
    // With SO_REUSEPORT, a second server on the port would quietly take some of the first one's
    // clients.
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port_);
    server_ = builder.BuildAndStart();
    return server_ ? absl::OkStatus()
                   : absl::UnavailableError(absl::StrCat("cannot listen on ", address));
  }

  int port() const override { return port_; }

  void Drain(absl::Duration grace) override {
    server_->Shutdown(absl::ToChronoTime(absl::Now() + grace));
  }

 private:
  Methods methods_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> StartGrpcServer(const Service& service,
                                                        const std::string& host, int port) {
  auto server = std::make_unique<GrpcServer>(service);
  SERVE_RETURN_IF_ERROR(server->Listen(absl::StrCat(host, ":", port)));
  return server;
}

}  // namespace example
