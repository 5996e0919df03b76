// A service that speaks the Open Inference Protocol (KServe v2) for the models on its command line.
// core/ has its rules, and grpc/ and http/ carry them. See docs/serve.md.
#include <malloc.h>
#include <sys/resource.h>

#include <csignal>
#include <cstdint>
#include <cstdio>
#include <ctime>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/usage.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/time/time.h"
#include "examples/common/or_exit.h"
#include "examples/serve/core/service.h"
#include "examples/serve/grpc/grpc_server.h"
#include "examples/serve/http/http_server.h"
#include "troupe/engine.h"

ABSL_FLAG(std::string, host, "127.0.0.1", "The address to listen on; [::] is every one");
ABSL_FLAG(uint16_t, port, 8001, "The port for gRPC; 0 picks a free one");
ABSL_FLAG(int, http_port, -1, "The port for HTTP and /metrics; 0 picks a free one, and -1 is none");
ABSL_FLAG(uint16_t, threads, 0, "The most threads that compute at once; 0 is one for each CPU");
ABSL_FLAG(uint32_t, max_requests, example::ModelOptions().max_requests,
          "The most requests that each model queues or runs; further ones are refused");
ABSL_FLAG(uint32_t, max_sequences, example::ModelOptions().max_sequences,
          "The most sequences that each model keeps open; further ones are refused");
ABSL_FLAG(absl::Duration, sequence_timeout, example::ModelOptions().sequence_timeout,
          "How long a sequence may be idle before it is closed");
ABSL_FLAG(absl::Duration, http_timeout, absl::Minutes(1),
          "How long an HTTP client may be idle, or take to send a request's headers or its body");
ABSL_FLAG(int, precision, 32, "The bits that float products keep: 32, 16 or 8");
ABSL_FLAG(absl::Duration, grace, absl::Seconds(20), "How long calls may go on after SIGTERM");

namespace example {
namespace {

// Call this before any thread starts. Threads inherit the mask, so the signals then arrive only in
// sigtimedwait.
sigset_t BlockSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  // A reload prints, and must not end the server if nobody reads that any longer.
  std::signal(SIGPIPE, SIG_IGN);
  return signals;
}

// Each client takes a descriptor, and the usual soft limit is only 1,024.
void RaiseFileLimit() {
  rlimit files = {};
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

// By default glibc returns a large message's memory to the system, and the page faults of taking it
// again are a quarter of the next request's CPU time.
void KeepFreedMemory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 128 << 20);
#endif
}

void Reload(const Service& service) {
  for (const auto& [name, model] : service.models()) {
    const absl::Status status = model->Reload();
    if (status.ok()) {
      absl::PrintF("reloaded %s\n", absl::Utf8SafeCEscape(name));
    } else {
      // The message quotes a path, and must still be one line.
      absl::PrintF("kept the old %s: %s\n", absl::Utf8SafeCEscape(name),
                   absl::StrReplaceAll(status.message(), {{"\n", "\\n"}}));
    }
    std::fflush(stdout);
  }
}

void LookAfter(const Service& service, const sigset_t& signals) {
  constexpr timespec kPeriod = {.tv_sec = 1};
  while (true) {
    const int signal = sigtimedwait(&signals, nullptr, &kPeriod);
    if (signal == SIGINT || signal == SIGTERM) return;
    if (signal == SIGHUP) Reload(service);
    for (const auto& [name, model] : service.models()) {
      if (Sequences* const sequences = model->sequences()) sequences->CloseIdle();
    }
  }
}

void Serve(const std::vector<std::string>& paths) {
  const sigset_t signals = BlockSignals();
  RaiseFileLimit();
  KeepFreedMemory();
  const ModelOptions options = {
      .max_requests = absl::GetFlag(FLAGS_max_requests),
      .precision = static_cast<troupe::Precision>(absl::GetFlag(FLAGS_precision)),
      .max_sequences = absl::GetFlag(FLAGS_max_sequences),
      .sequence_timeout = absl::GetFlag(FLAGS_sequence_timeout)};
  // Each model has its own bound. With none over all of them, one that is flooded cannot shut out
  // the others.
  troupe::Engine engine({.threads = absl::GetFlag(FLAGS_threads), .max_requests = INT32_MAX});
  const Service service = OrExit(Service::Prepare(engine, paths, options));

  const std::string host = absl::GetFlag(FLAGS_host);
  const std::unique_ptr<Server> grpc =
      OrExit(StartGrpcServer(service, host, absl::GetFlag(FLAGS_port)));
  std::unique_ptr<Server> http;
  if (const int port = absl::GetFlag(FLAGS_http_port); port >= 0) {
    http = OrExit(StartHttpServer(service, host, port, absl::GetFlag(FLAGS_http_timeout)));
  }
  for (const auto& [name, model] : service.models())
    absl::PrintF("serving %s\n", absl::Utf8SafeCEscape(name));
  if (http != nullptr) absl::PrintF("HTTP on %s:%d\n", host, http->port());
  absl::PrintF("listening on %s:%d\n", host, grpc->port());
  std::fflush(stdout);

  LookAfter(service, signals);
  const absl::Duration grace = absl::GetFlag(FLAGS_grace);
  std::thread grpc_drain([&] { grpc->Drain(grace); });
  if (http != nullptr) http->Drain(grace);
  grpc_drain.join();
  const troupe::Counters runs = engine.counters();
  absl::PrintF("drained: %d succeeded, %d failed, %d cancelled, %d expired, %d refused\n",
               runs.succeeded, runs.failed, runs.cancelled, runs.expired, runs.refused);
}

// Null if all are in range.
const char* FaultInFlags() {
  const int bits = absl::GetFlag(FLAGS_precision);
  const int http_port = absl::GetFlag(FLAGS_http_port);
  if (absl::GetFlag(FLAGS_max_requests) == 0) return "--max_requests must be at least 1";
  if (bits != 32 && bits != 16 && bits != 8) return "--precision must be 32, 16 or 8";
  if (http_port < -1 || http_port > UINT16_MAX) return "--http_port must be from -1 to 65535";
  if (absl::GetFlag(FLAGS_http_timeout) <= absl::ZeroDuration())
    return "--http_timeout must be positive";
  if (absl::GetFlag(FLAGS_sequence_timeout) <= absl::ZeroDuration())
    return "--sequence_timeout must be positive";
  return nullptr;
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  constexpr char kUsage[] = "usage: serve [--port P] [--http_port P] [OPTION...] MODEL...";
  absl::SetProgramUsageMessage(kUsage);
  const std::vector<char*> arguments = absl::ParseCommandLine(argc, argv);
  if (arguments.size() < 2) {
    absl::FPrintF(stderr, "%s\n--help lists the options.\n", kUsage);
    return 2;
  }
  if (const char* const fault = example::FaultInFlags()) {
    absl::FPrintF(stderr, "%s.\n", fault);
    return 2;
  }
  example::Serve({arguments.begin() + 1, arguments.end()});
}
