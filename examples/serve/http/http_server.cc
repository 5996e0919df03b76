#include "examples/serve/http/http_server.h"

#include <microhttpd.h>
#include <netdb.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <new>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "examples/serve/core/errors.h"
#include "examples/serve/http/connections.h"
#include "examples/serve/http/exchange.h"
#include "examples/serve/http/routes.h"

namespace example {
namespace {

// Holds a request's headers, and each piece of its body on the way.
constexpr size_t kConnectionBytes = 128 << 10;

// Half of the descriptors are left for gRPC and for reading models.
unsigned MaxConnections() {
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::min<rlim_t>(files.rlim_cur / 2, 8192);
}

int SocketOf(MHD_Connection* connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

// A path is split before it is unescaped, so that %2F and %00 stay within their segments.
size_t LeaveEscaped(void*, MHD_Connection*, char* text) { return std::strlen(text); }

std::vector<std::string> SegmentsOf(const char* path) {
  std::vector<std::string> segments = absl::StrSplit(path, '/', absl::SkipEmpty());
  for (std::string& segment : segments) segment.resize(MHD_http_unescape(segment.data()));
  return segments;
}

class HttpServer final : public Server {
 public:
  HttpServer(const Service& service, absl::Duration timeout)
      : service_(service), timeout_(timeout), connections_(timeout) {}

  bool Listen(const addrinfo& address, int port) {
    const unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME |
                           (address.ai_family == AF_INET6 ? MHD_USE_DUAL_STACK : 0);
    // These threads also parse JSON. With two, one long request does not hold up all others.
    const unsigned threads = std::clamp(service_.engine().threads() / 2, 2, 16);
    // The library's own timeout is for a client that does not read its response.
    const unsigned seconds = std::min<int64_t>(absl::ToInt64Seconds(timeout_), 1'000'000) + 1;
    // clang-format off
    daemon_.reset(MHD_start_daemon(flags, port, nullptr, nullptr, &OnRequest, this,
        MHD_OPTION_SOCK_ADDR, address.ai_addr,
        MHD_OPTION_THREAD_POOL_SIZE, threads,
        MHD_OPTION_CONNECTION_LIMIT, MaxConnections(),
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, kConnectionBytes,
        MHD_OPTION_CONNECTION_TIMEOUT, seconds,
        MHD_OPTION_UNESCAPE_CALLBACK, &LeaveEscaped, nullptr,
        MHD_OPTION_NOTIFY_CONNECTION, &OnConnection, this,
        MHD_OPTION_NOTIFY_COMPLETED, &OnCompleted, this,
        MHD_OPTION_END));
    // clang-format on
    return daemon_ != nullptr;
  }

  int port() const override {
    return MHD_get_daemon_info(daemon_.get(), MHD_DAEMON_INFO_BIND_PORT)->port;
  }

  // The port stays open meanwhile, so that a probe can tell a server that drains from a dead one.
  void Drain(absl::Duration grace) override { connections_.Drain(grace); }

 private:
  static void OnConnection(void* self, MHD_Connection* connection, void** /*state*/,
                           MHD_ConnectionNotificationCode event) {
    Connections& connections = static_cast<HttpServer*>(self)->connections_;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
      connections.Open(SocketOf(connection));
    } else {
      connections.Close(SocketOf(connection));
    }
  }

  // Called for a request's headers, for each piece of its body, and then with no data.
  static MHD_Result OnRequest(void* self, MHD_Connection* connection, const char* path,
                              const char* method, const char* /*version*/, const char* data,
                              size_t* size, void** state) try {
    HttpServer& server = *static_cast<HttpServer*>(self);
    auto* const exchange = static_cast<Exchange*>(*state);
    bool goes_on = true;
    if (exchange == nullptr) {
      const auto begun =
          std::make_shared<Exchange>(server.service_, connection, server.body_bytes_);
      const bool is_draining = server.connections_.Begin(SocketOf(connection), begun);
      *state = begun.get();
      goes_on = begun->OnHeaders(Route(server.service_, method, SegmentsOf(path), is_draining));
    } else if (*size > 0) {
      exchange->OnData({data, std::exchange(*size, 0)});
    } else {
      server.connections_.MarkWhole(SocketOf(connection));
      goes_on = exchange->OnWholeBody();
    }
    return goes_on ? MHD_YES : MHD_NO;
  } catch (const std::bad_alloc&) {
    return MHD_NO;
  }

  static void OnCompleted(void* self, MHD_Connection* connection, void** state,
                          MHD_RequestTerminationCode) {
    *state = nullptr;
    static_cast<HttpServer*>(self)->connections_.End(SocketOf(connection));
  }

  const Service& service_;
  const absl::Duration timeout_;
  const Body::Total body_bytes_ = std::make_shared<std::atomic<size_t>>(0);
  Connections connections_;
  std::unique_ptr<MHD_Daemon, decltype(&MHD_stop_daemon)> daemon_{nullptr, &MHD_stop_daemon};
};

}  // namespace

absl::StatusOr<std::unique_ptr<Server>> StartHttpServer(const Service& service,
                                                        const std::string& host, int port,
                                                        absl::Duration timeout) {
  const std::string name(absl::StripSuffix(absl::StripPrefix(host, "["), "]"));
  const addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (getaddrinfo(name.c_str(), absl::StrCat(port).c_str(), &hints, &found) == 0) {
    const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> addresses(found, &freeaddrinfo);
    auto server = std::make_unique<HttpServer>(service, timeout);
    for (const addrinfo* address = found; address != nullptr; address = address->ai_next) {
      if (server->Listen(*address, port)) return server;
    }
  }
  return absl::UnavailableError(absl::StrCat("cannot listen on ", host, ":", port));
}

}  // namespace example
