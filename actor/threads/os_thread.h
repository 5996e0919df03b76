// What the pool needs to know of threads from Linux.
#ifndef TROUPE_ACTOR_THREADS_OS_THREAD_H_
#define TROUPE_ACTOR_THREADS_OS_THREAD_H_

#include <sys/types.h>

#include <cstdint>
#include <functional>
#include <thread>

namespace troupe::actor {

// A thread that may use all the process's CPUs. A plain std::thread would inherit the affinity of
// whichever caller happened to need it first. Throws if the system has no thread to give.
std::thread StartThread(std::function<void()> body);

pid_t CurrentThreadId();

// So far. It is a system call.
int64_t PageFaultsOfThisThread();

// Whether a thread of this process sleeps in the kernel, rather than running or waiting for a CPU.
// It reads /proc, which takes some 10 µs.
bool IsAsleep(pid_t thread);

}  // namespace troupe::actor

#endif  // TROUPE_ACTOR_THREADS_OS_THREAD_H_
