#ifndef TROUPE_EXECUTOR_REQUEST_ENGINE_JOB_H_
#define TROUPE_EXECUTOR_REQUEST_ENGINE_JOB_H_

#include "actor/job.h"

namespace troupe {

class RequestCore;

// Every job in an engine's pool is one: a request, or a turn of a chore.
class EngineJob : public actor::Job {
 public:
  using Job::Job;

  // For the thread that works on the job. Null unless it is a request that has not ended: a
  // callback runs on the worker of its request's last firing, but is no part of that request.
  virtual RequestCore* live_request() { return nullptr; }

 protected:
  ~EngineJob() = default;
};

}  // namespace troupe

#endif  // TROUPE_EXECUTOR_REQUEST_ENGINE_JOB_H_
