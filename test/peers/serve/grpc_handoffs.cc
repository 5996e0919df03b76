// Linked into the ThreadSanitizer build of examples/serve. The packaged gRPC is not instrumented,
// so the sanitizer cannot see it hand a call from one thread to another, and would report every
// call. These functions stand in front of gRPC's own, and announce only the order that those
// guarantee. Suppressing gRPC's frames instead would hide races in the server's callbacks, which
// run below them.
#include <dlfcn.h>
#include <grpc/grpc.h>
#include <grpc/support/sync.h>
#include <grpcpp/support/server_callback.h>
#include <sanitizer/tsan_interface.h>

#include "absl/time/time.h"

// gRPC dates its errors. The first to do so would make Abseil's table of time zones, behind a
// static's guard that the sanitizer cannot see either. So it is made here, before any thread
// starts.
const absl::TimeZone kLocalTimeZone = absl::LocalTimeZone();

#define CALL_REAL(function, ...)                                                                 \
  [&] {                                                                                          \
    static const auto real = reinterpret_cast<decltype(&function)>(dlsym(RTLD_NEXT, #function)); \
    return real(__VA_ARGS__);                                                                    \
  }()

// An operation's completion follows its start.
grpc_call_error grpc_call_start_batch(grpc_call* call, const grpc_op* ops, size_t count, void* tag,
                                      void* reserved) {
  __tsan_release(tag);
  return CALL_REAL(grpc_call_start_batch, call, ops, count, tag, reserved);
}

grpc_event grpc_completion_queue_next(grpc_completion_queue* queue, gpr_timespec deadline,
                                      void* reserved) {
  const grpc_event event = CALL_REAL(grpc_completion_queue_next, queue, deadline, reserved);
  if (event.type == GRPC_OP_COMPLETE) __tsan_acquire(event.tag);
  return event;
}

// OnCancel and OnDone reach their thread through a queue under one of these mutexes.
void gpr_mu_lock(gpr_mu* mutex) {
  CALL_REAL(gpr_mu_lock, mutex);
  __tsan_acquire(mutex);
}

void gpr_mu_unlock(gpr_mu* mutex) {
  __tsan_release(mutex);
  CALL_REAL(gpr_mu_unlock, mutex);
}

int gpr_cv_wait(gpr_cv* condition, gpr_mu* mutex, gpr_timespec deadline) {
  __tsan_release(mutex);
  const int has_timed_out = CALL_REAL(gpr_cv_wait, condition, mutex, deadline);
  __tsan_acquire(mutex);
  return has_timed_out;
}

// Two counters in a call decide when OnCancel and OnDone run. gRPC's headers count them down in
// sight of the sanitizer, but the last to count may be libgrpc++.
namespace grpc::internal {

void ServerCallbackCall::CallOnCancel(ServerReactor* reactor) {
  // OnCancel holds a count of the second kind, which the library drops afterwards.
  struct Proxy final : ServerReactor {
    Proxy(ServerReactor* reactor, void* count) : reactor(reactor), count(count) {}
    bool InternalInlineable() override { return reactor->InternalInlineable(); }
    void OnDone() override {}
    void OnCancel() override {
      reactor->OnCancel();
      __tsan_release(count);
      delete this;
    }

    ServerReactor* reactor;
    void* count;
  };
  static const auto real = reinterpret_cast<void (*)(ServerCallbackCall*, ServerReactor*)>(dlsym(
      RTLD_NEXT, "_ZN4grpc8internal18ServerCallbackCall12CallOnCancelEPNS0_13ServerReactorE"));
  __tsan_acquire(&on_cancel_conditions_remaining_);
  real(this, new Proxy(reactor, &callbacks_outstanding_));
}

void ServerCallbackCall::ScheduleOnDone(bool is_inline) {
  static const auto real = reinterpret_cast<void (*)(ServerCallbackCall*, bool)>(
      dlsym(RTLD_NEXT, "_ZN4grpc8internal18ServerCallbackCall14ScheduleOnDoneEb"));
  __tsan_acquire(&callbacks_outstanding_);
  real(this, is_inline);
}

}  // namespace grpc::internal
