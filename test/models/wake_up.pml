// How a pool finds a thread for queued work, without its watchdog (actor/pool*.cc).
//
// Any firing may last for ever. So when no thread can move, the queues are empty, or every permit
// is in such a firing, or a launch is pending for which the model has no more threads. No permit
// ever has two holders, and none is lost.
//
// Each atomic operation of the C++ is one step, and so is each section under a queue's mutex. Left
// out are priorities, helping with loops, a caller's own queued work, and what is meant to rely on
// the watchdog: optional work, a caller that keeps its place, and launches that fail.

#define PERMITS 2
#define NONE PERMITS
#define BIT(permit) (1 << (permit))
#define HAS(set, permit) (((set) & BIT(permit)) != 0)
#define MIN(a, b) ((a) < (b) -> (a) : (b))

mtype = { FREE, WORKING, IDLE };

// Permits.
mtype state[PERMITS] = FREE;
byte watcher[PERMITS];
byte maybe_free = BIT(PERMITS) - 1;
byte idle;

// ReadyQueues. The shared queue has activations, and perhaps one request for a permit.
byte local_size[PERMITS];
byte listed;
byte shared_size;
bool has_request;
byte ahead_of_request;
byte granted = NONE;
#define REQUEST_IS_NEXT (has_request && ahead_of_request == 0)

// The Launcher's tokens. Some thread comes for each, after any delay.
byte pending;

// These belong to the model alone.
bool is_held[PERMITS];
byte holders;
byte lasting;     // Threads in a firing that never ends.
byte branches;    // How many more activations firings may publish.
bool is_busy[2];  // By worker thread.

// Every thread has these. Each is cleared after use, so that equal states look equal.
#define LOCALS byte permit = NONE, spare = NONE, set, free, waiting, watchers; bool found

inline Gain(which) {
  assert(!is_held[which] && holders < PERMITS);
  is_held[which] = true;
  holders++
}

inline Lose(which) {
  is_held[which] = false;
  holders--
}

// Permits::TakeFree reads the set once, and calls TryTake on its members.
inline TryTake(result, which) {
  atomic {
    if
    :: result == NONE && HAS(set, which) && state[which] == FREE ->
       state[which] = WORKING; result = which; Gain(which)
    :: else
    fi;
    set = (result == NONE -> set & ~BIT(which) : 0)
  }
}

inline TakeFree(result) {
  set = maybe_free;
  TryTake(result, 0);
  if :: set != 0 -> TryTake(result, 1) :: else fi
}

// Permits::EndIdle, and the second half of Permits::Release.
inline StoreState(which, next) {
  state[which] = next;
  if :: next == FREE -> Lose(which) :: else fi
}

inline ExchangeState(which, next) {
  if
  :: atomic { state[which] == IDLE -> StoreState(which, next) }; idle--
  :: atomic { state[which] != IDLE -> StoreState(which, next) }
  fi
}

// Permits::Release.
inline FreePermit(which) {
  maybe_free = maybe_free | BIT(which);
  ExchangeState(which, FREE);
  which = NONE
}

// ReadyQueues::CountWaiting.
inline CountLocal(which) {
  atomic { waiting = waiting + (HAS(set, which) -> local_size[which] : 0); set = set & ~BIT(which) }
}

inline CountWaiting(limit) {
  waiting = shared_size;
  if
  :: waiting < limit ->
     set = listed;
     if :: set != 0 -> CountLocal(0); CountLocal(1) :: else fi
  :: else
  fi
}

// ReadyQueues::HasWaiting leaves its answer in `found`.
inline HasWaiting() {
  CountWaiting(1);
  found = waiting > 0;
  waiting = 0
}

// PermitRequest::Grant, with taking the request from the shared queue.
inline Grant(which) {
  has_request = false;
  shared_size--;
  Lose(which);
  granted = which;
  which = NONE
}

// Pool::Dispatch. Two permits are too few to reach its bound on launches.
inline Dispatch() {
  do
  :: // Permits::CountFree.
     set = maybe_free;
     atomic { free = HAS(set, 0) && state[0] == FREE; set = set & ~BIT(0) };
     atomic {
       free = free + (HAS(set, 1) && state[1] == FREE);
       set = 0;
       // With none free it launches nothing, whatever else it reads.
       if :: free == 0 -> break :: else fi
     };
     CountWaiting(PERMITS);
     if :: waiting == 0 -> break :: else fi;
     // Permits::CountWatchers.
     watchers = idle > 0 && watcher[0] != 0;
     watchers = watchers + (watchers < waiting && idle > 0 && watcher[1] != 0);
     if
     :: atomic { watchers == 0 && REQUEST_IS_NEXT -> free = 0; waiting = 0 };
        // Pool::HandPermitToCaller.
        TakeFree(spare);
        if
        :: spare == NONE
        :: atomic { spare != NONE && REQUEST_IS_NEXT -> Grant(spare) }
        :: spare != NONE && !REQUEST_IS_NEXT -> FreePermit(spare)
        fi
     :: !(watchers == 0 && REQUEST_IS_NEXT) ->
        // Launcher::Launch, for each thread that is missing.
        atomic {
          free = MIN(waiting - watchers, free);
          free = (free > pending -> free - pending : 0);
          waiting = 0;
          watchers = 0
        };
        do
        :: atomic { free > 0 -> pending++; free-- }
        :: free == 0 -> break
        od;
        break
     fi
  od;
  free = 0
}

inline DispatchIfWaiting() {
  HasWaiting();
  if :: atomic { found -> found = false }; Dispatch() :: !found fi
}

// The test of Permits::MayHaveSpare, by a thread that is about to fire.
inline PassOnWaitingWork() {
  if :: idle > 0 || maybe_free != 0 -> DispatchIfWaiting() :: else fi
}

// ReadyQueues::Unlist. It races with any thread that pushes for a job that is in this queue.
inline Unlist() {
  if
  :: local_size[permit] == 0 ->
     if
     :: atomic { HAS(listed, permit) -> listed = listed & ~BIT(permit) };
        if :: local_size[permit] > 0 -> listed = listed | BIT(permit) :: else fi
     :: !HAS(listed, permit)
     fi
  :: else
  fi
}

// Pool::Release.
inline Release() {
  Unlist();
  FreePermit(permit);
  DispatchIfWaiting()
}

// Pool::Idle. Its spin writes nothing, so only the last look matters, which `found` keeps.
inline Idle() {
  Unlist();
  state[permit] = IDLE;
  idle++;
  atomic { watcher[permit] = _pid + 1; Lose(permit) };
  HasWaiting();
  if
  :: atomic { watcher[permit] == _pid + 1 -> watcher[permit] = 0; Gain(permit) };
     ExchangeState(permit, WORKING)
  :: atomic { watcher[permit] != _pid + 1 -> permit = NONE; found = false }
  fi
}

// RunQueue::TakeNext. A worker that takes a request for a permit grants it when it fires it.
inline TakeLocal(which) {
  atomic {
    if :: !found && local_size[which] > 0 -> local_size[which]--; found = true :: else fi
  }
}

inline TakeShared() {
  atomic {
    if
    :: !found && shared_size > 0 ->
       found = true;
       shared_size--;
       if
       :: REQUEST_IS_NEXT -> has_request = false; must_grant = true
       :: has_request && ahead_of_request > 0 -> ahead_of_request--
       :: else
       fi
    :: else
    fi
  }
}

// ReadyQueues::Take and Steal.
inline Take() {
  if
  :: atomic { true -> TakeLocal(permit) }; TakeShared()
  :: atomic { true -> TakeShared() }; TakeLocal(permit)
  fi;
  if :: !found && HAS(listed, 1 - permit) -> TakeLocal(1 - permit) :: else fi
}

// Pool::RunWorker, on one of the scheduler's threads.
proctype Worker(bit thread) {
  LOCALS;
  bool must_grant;
end:
  // Launcher::Arrive. The threads are alike, so the second comes only while the first is busy.
  atomic { pending > 0 && (thread == 0 || is_busy[0]) -> pending--; is_busy[thread] = true };
  TakeFree(permit);
  if :: permit != NONE -> maybe_free = maybe_free & ~BIT(permit) :: else fi;
  do
  :: permit == NONE -> break
  :: permit != NONE ->
     Take();
     if
     :: atomic { found -> found = false };
        PassOnWaitingWork();
        if
        :: atomic {
             must_grant -> must_grant = false; Lose(permit); granted = permit; permit = NONE
           }
        :: !must_grant ->
           // The firing may publish a branch, through ReadyQueues::Push.
           if
           :: atomic { branches > 0 -> branches--; local_size[permit]++ };
              listed = listed | BIT(permit);
              Dispatch()
           :: true
           fi;
           if :: lasting++; goto end_of_time :: true fi
        fi
     :: !found ->
        Idle();
        if
        :: !found && permit != NONE -> Release()
        :: else -> found = false
        fi
     fi
  od;
  is_busy[thread] = false;
  goto end;
end_of_time:
  false
}

// Pool::Publish, on a thread that has no permit.
inline Publish() {
  if
  :: shared_size++
  // It sees the job in a permit's queue, and pushes there even if the job has left meanwhile.
  :: local_size[0] > 0 -> local_size[0]++; listed = listed | BIT(0)
  :: local_size[1] > 0 -> local_size[1]++; listed = listed | BIT(1)
  fi;
  Dispatch()
}

proctype Submitter(byte requests) {
  LOCALS;
  do
  :: atomic { requests > 0 -> requests-- }; Publish()
  :: requests == 0 -> break
  od
}

// Permits::TakeFromWatcher, for one permit.
inline TakeFromWatcher(which) {
  if
  :: atomic { permit == NONE && idle > 0 && watcher[which] != 0 ->
              watcher[which] = 0; permit = which; Gain(which) };
     ExchangeState(which, WORKING);
     found = true
  :: !(permit == NONE && idle > 0 && watcher[which] != 0)
  fi
}

// Pool::Run, on a thread that has submitted some requests before.
proctype Caller(byte requests) {
  LOCALS;
  do
  :: atomic { requests > 0 -> requests-- }; Publish()
  :: requests == 0 -> break
  od;

  // Pool::Acquire. Work in the shared queue may outrank the caller.
  if
  :: shared_size > 0
  :: true ->
     TakeFree(permit);
     TakeFromWatcher(0);
     TakeFromWatcher(1);
#ifdef FAULT_TAKEOVER_DOES_NOT_DISPATCH
     found = false
#else
     if :: atomic { found -> found = false }; DispatchIfWaiting() :: !found fi
#endif
  fi;
  if
  :: permit == NONE ->
     // Pool::AwaitPermit.
     atomic { has_request = true; ahead_of_request = shared_size; shared_size++ };
     Dispatch();
end_in_line:
     atomic { granted != NONE -> permit = granted; granted = NONE; Gain(permit) }
  :: else
  fi;

  // Pool::WorkAsCaller. The caller watches the queues while other threads have its job.
  if
  :: lasting++; goto end_of_time
  :: Idle(); found = false
  fi;
  if
  :: permit == NONE
  :: permit != NONE -> Release()
  :: permit != NONE ->
     // A nested Run has finished, and its permit goes back to the stage around it.
#ifndef FAULT_NESTED_RUN_DOES_NOT_DISPATCH
     PassOnWaitingWork();
#endif
     lasting++
  fi;
end_of_time:
  false
}

// A firing that has permit 1 from the start, and then blocks in a BlockingScope. With it, a caller
// can find no permit free.
proctype Holder() {
  LOCALS;
  permit = 1;
  Release()
}

// All kinds of thread at once would make too many states, so it checks several sets of them.
init {
  atomic {
    if
    :: run Caller(0); run Submitter(1); run Worker(0)
    :: run Caller(1); run Worker(0); run Worker(1)
    :: // The holder has launched a helper for a loop, which will find nothing and watch.
       state[1] = WORKING; maybe_free = BIT(0); Gain(1); pending = 1;
       run Holder(); run Caller(1); run Worker(0)
    :: run Submitter(2); branches = 1; run Worker(0); run Worker(1)
    fi
  };
  timeout;
  assert(shared_size + local_size[0] + local_size[1] == 0 || lasting == PERMITS || pending > 0);
  assert(holders == lasting && idle == 0);
  assert((state[0] == FREE) + (state[1] == FREE) == PERMITS - lasting)
}
