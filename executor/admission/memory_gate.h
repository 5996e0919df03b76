#ifndef TROUPE_EXECUTOR_ADMISSION_MEMORY_GATE_H_
#define TROUPE_EXECUTOR_ADMISSION_MEMORY_GATE_H_

#include <atomic>
#include <cstdint>

#include "actor/threads/timer.h"
#include "actor/waiting/gate.h"
#include "executor/admission/admission.h"
#include "executor/scope/resources.h"

namespace troupe {

// Keeps requests from starting while those that have started hold more than half of the memory
// budget. The other half is for them to finish in, so that under load requests wait rather than
// fail. Any thread may use it.
class MemoryGate : private actor::Timer::Alarm {
 public:
  MemoryGate(Resources& resources, AdmissionControl& admission)
      : resources_(resources), admission_(admission) {}

  // As actor::Gate::Pass.
  bool Pass(actor::QueuedWaiter& waiter, actor::Activation& activation);

 private:
  void Poll();
  void OnExpiry() override;

  Resources& resources_;
  AdmissionControl& admission_;
  actor::Gate gate_;
  std::atomic<bool> is_polling_ = false;
  std::atomic<bool> lets_one_through_ = false;
  int polls_without_progress_ = 0;  // Only the timer's thread uses these two.
  int64_t last_ended_ = 0;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_ADMISSION_MEMORY_GATE_H_
