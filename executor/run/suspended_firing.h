#ifndef TROUPE_EXECUTOR_RUN_SUSPENDED_FIRING_H_
#define TROUPE_EXECUTOR_RUN_SUSPENDED_FIRING_H_

#include "actor/base/intrusive_list.h"

namespace troupe {

// A firing that waits for something outside its request, which tracks it meanwhile.
class SuspendedFiring {
 public:
  // The request has stopped, so the firing should resume soon. Called under the request's mutex.
  virtual void Abandon() = 0;

  actor::ListLinks<SuspendedFiring> links;

 protected:
  ~SuspendedFiring() = default;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_RUN_SUSPENDED_FIRING_H_
