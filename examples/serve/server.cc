#include "examples/serve/server.h"

#include <algorithm>
#include <chrono>
#include <new>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "examples/serve/messages.h"
#include "examples/serve/tensors.h"
#include "grpcpp/security/server_credentials.h"
#include "grpcpp/server.h"
#include "grpcpp/server_builder.h"
#include "inference.grpc.pb.h"

namespace example {
namespace {

using Context = grpc::CallbackServerContext;
using Reactor = grpc::ServerUnaryReactor;

// The protocol gives models versions. Here each model has only this one.
constexpr char kModelVersion[] = "1";

// Abseil and gRPC use the same codes, so a full queue reaches the client as RESOURCE_EXHAUSTED. The
// message is shortened, because it may quote the request and it travels in a header, whose size
// clients limit.
grpc::Status ToGrpc(const absl::Status& status) {
  std::string message(status.message());
  size_t length = std::min<size_t>(message.size(), 2000);
  // Do not cut a UTF-8 character in two.
  while (length > 0 && (message[length] & 0xc0) == 0x80) --length;
  message.resize(length);
  return {static_cast<grpc::StatusCode>(status.code()), message};
}

// The message is short enough to be stored without allocating.
grpc::Status OutOfMemory() { return {grpc::StatusCode::RESOURCE_EXHAUSTED, "out of memory"}; }

absl::Time DeadlineOf(const Context& context) {
  const bool has_none = context.deadline() == std::chrono::system_clock::time_point::max();
  return has_none ? absl::InfiniteFuture() : absl::FromChrono(context.deadline());
}

Reactor* Reply(Context* context, grpc::Status status = grpc::Status::OK) {
  Reactor* const reactor = context->DefaultReactor();
  reactor->Finish(std::move(status));
  return reactor;
}

// One inference in flight, which holds no thread while it waits.
//
// However the run ends, Troupe calls back exactly once, and only that callback finishes the call.
// gRPC keeps both messages until then, even if the client has gone, so the run may borrow from the
// request. It calls OnCancel and OnDone only once the handler has returned this reactor.
class Inference final : public Reactor {
 public:
  Inference(const troupe::Executor& model, troupe::Inputs inputs, std::vector<std::string> wanted,
            absl::Time deadline, inference::ModelInferResponse& response)
      : wanted_(std::move(wanted)) {
    troupe::RunOptions options = {.deadline = deadline};
    for (const std::string& name : wanted_) options.outputs.push_back({name});
    run_ = model.Submit(std::move(inputs), std::move(options),
                        [this, &response](const absl::StatusOr<troupe::Outputs>& result) {
                          Finish(Respond(result, response));
                        });
  }

 private:
  // Troupe drops an exception from a callback, so one from here would leave the call unfinished.
  grpc::Status Respond(const absl::StatusOr<troupe::Outputs>& result,
                       inference::ModelInferResponse& response) const {
    try {
      return ToGrpc(result.ok() ? WriteOutputs(*result, wanted_, response) : result.status());
    } catch (const std::bad_alloc&) {
      return OutOfMemory();
    }
  }

  void OnCancel() override { run_.Cancel(); }
  void OnDone() override { delete this; }

  const std::vector<std::string> wanted_;
  troupe::Request run_;
};

class Service final : public inference::GRPCInferenceService::CallbackService {
 public:
  explicit Service(Models models) : models_(std::move(models)) {}

  Reactor* ServerLive(Context* context, const inference::ServerLiveRequest*,
                      inference::ServerLiveResponse* response) override {
    response->set_live(true);
    return Reply(context);
  }

  // Always ready: the port opens only after the models are prepared, and closes when draining
  // begins.
  Reactor* ServerReady(Context* context, const inference::ServerReadyRequest*,
                       inference::ServerReadyResponse* response) override {
    response->set_ready(true);
    return Reply(context);
  }

  Reactor* ServerMetadata(Context* context, const inference::ServerMetadataRequest*,
                          inference::ServerMetadataResponse* response) override {
    response->set_name("troupe");
    response->set_version(TROUPE_VERSION);
    return Reply(context);
  }

  Reactor* ModelReady(Context* context, const inference::ModelReadyRequest* request,
                      inference::ModelReadyResponse* response) override {
    response->set_ready(Find(request->name(), request->version()).ok());
    return Reply(context);
  }

  Reactor* ModelMetadata(Context* context, const inference::ModelMetadataRequest* request,
                         inference::ModelMetadataResponse* response) override {
    const absl::StatusOr<troupe::Executor> model = Find(request->name(), request->version());
    if (!model.ok()) return Reply(context, ToGrpc(model.status()));
    response->set_name(request->name());
    response->add_versions(kModelVersion);
    response->set_platform("troupe");
    for (const troupe::Port& port : model->inputs()) {
      *response->add_inputs() = Describe(port.name, port.type);
    }
    for (const troupe::Port& port : model->outputs()) {
      *response->add_outputs() = Describe(port.name, port.type);
    }
    return Reply(context);
  }

  Reactor* ModelInfer(Context* context, const inference::ModelInferRequest* request,
                      inference::ModelInferResponse* response) override try {
    const absl::StatusOr<troupe::Executor> model =
        Find(request->model_name(), request->model_version());
    if (!model.ok()) return Reply(context, ToGrpc(model.status()));
    absl::StatusOr<troupe::Inputs> inputs = ReadInputs(*request);
    if (!inputs.ok()) return Reply(context, ToGrpc(inputs.status()));
    response->set_model_name(request->model_name());
    response->set_model_version(kModelVersion);
    response->set_id(request->id());
    return new Inference(*model, *std::move(inputs), WantedOutputs(*request, *model),
                         DeadlineOf(*context), *response);
  } catch (const std::bad_alloc&) {
    return Reply(context, OutOfMemory());
  }

 private:
  absl::StatusOr<troupe::Executor> Find(const std::string& name, const std::string& version) const {
    const auto found = models_.find(name);
    if (found == models_.end()) {
      return absl::NotFoundError(absl::StrCat("there is no model '", name, "'"));
    }
    if (!version.empty() && version != kModelVersion) {
      return absl::NotFoundError(absl::StrCat("'", name, "' has no version '", version, "'"));
    }
    return found->second;
  }

  const Models models_;
};

class GrpcServer final : public Server {
 public:
  explicit GrpcServer(Models models) : service_(std::move(models)) {}

  absl::Status Listen(const std::string& address) {
    grpc::ServerBuilder builder;
    builder.RegisterService(&service_);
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
  Service service_;
  std::unique_ptr<grpc::Server> server_;
  int port_ = 0;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> Server::Start(Models models, const std::string& host,
                                                      int port) {
  auto server = std::make_unique<GrpcServer>(std::move(models));
  const absl::Status status = server->Listen(absl::StrCat(host, ":", port));
  if (!status.ok()) return status;
  return server;
}

}  // namespace example
