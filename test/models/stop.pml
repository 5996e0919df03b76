// One job's activations while Pool::Stop races with all that queues, moves, parks and wakes them
// (actor/run_queue.cc, ready_queues.cc and job.cc).
//
// No worker comes, as in a pool that is busy. Even so, each activation must end up in the queue of
// stopped jobs, once, and the job is never in two queues.

#define LOCAL 0
#define SHARED 1
#define STOPPED 2
#define NONE 3
#define ACTIVATIONS 3

bool is_locked[3];  // By queue.
bool is_linked[3];

// The job.
bool stopped;
byte job_queue = NONE;
byte ready;
bool is_parked;

inline Lock() { atomic { !is_locked[queue] -> is_locked[queue] = true } }
inline Unlock() { is_locked[queue] = false }

// RunQueue::Extract.
inline Extract() {
  atomic {
    assert(is_linked[queue]);
    is_linked[queue] = false;
    activations = activations + ready;
    ready = 0
  };
  job_queue = NONE
}

// RunQueue::Remove, and RemoveNext.
inline Remove() {
  Lock();
  if :: job_queue == queue -> Extract() :: else fi;
  Unlock()
}

// ReadyQueues::Push, with RunQueue::TryPush.
inline Push(preferred) {
  do
  :: activations == 0 -> break
  :: activations > 0 ->
     queue = job_queue;
     if :: queue == NONE -> queue = (stopped -> STOPPED : preferred) :: else fi;
     Lock();
     atomic { holder = job_queue; if :: holder == NONE -> job_queue = queue :: else fi };
     if
     :: holder != NONE && holder != queue
     :: else ->
        if
#ifndef FAULT_PUSH_DOES_NOT_LOOK_AGAIN
        :: queue != STOPPED && stopped ->
           if :: holder == queue -> Extract() :: else -> job_queue = NONE fi
#endif
        :: else ->
           atomic {
             is_linked[queue] = true;
             assert(is_linked[LOCAL] + is_linked[SHARED] + is_linked[STOPPED] == 1);
             ready = ready + activations;
             activations = 0
           }
        fi
     fi;
     atomic { Unlock(); queue = 0; holder = 0 }
  od
}

// Job::Unpark, under the job's mutex.
inline Unpark() { atomic { activations = activations + is_parked; is_parked = false } }

// A worker publishes a branch, and then the watchdog runs ReadyQueues::ShareNeglected.
active proctype Publisher() {
  byte queue, holder, activations = 1;
  Push(LOCAL);
  queue = LOCAL;
  Remove();
  Push(SHARED)
}

// A thread that has no permit publishes one activation. Another goes through Waiter::Park, and
// perhaps Waiter::Wake. If it may not park, its firing publishes what follows.
active proctype Parker() {
  byte queue, holder, activations = 1;
  Push(SHARED);
  atomic { if :: stopped -> activations = 1 :: else -> is_parked = true fi };
  if :: Unpark() :: true fi;
  Push(SHARED)
}

// Pool::Stop, whose caller publishes what it returns.
active proctype Stopper() {
  byte queue, holder, activations;
#ifdef FAULT_UNPARKS_BEFORE_SETTING_FLAG
  Unpark();
  stopped = true;
#else
  stopped = true;
  Unpark();
#endif
  queue = job_queue;
  if :: queue != NONE -> Remove() :: else fi;
  Push(SHARED)
}

active proctype Judge() {
  timeout;
  assert(job_queue == STOPPED && is_linked[STOPPED] && ready == ACTIVATIONS && !is_parked)
}
