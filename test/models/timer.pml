// The timer's wake time, and disarming an alarm while it expires (actor/threads/timer.cc).
//
// Once Arm has returned, the timer's thread does not sleep past the alarm's time. Once Disarm has
// returned, OnExpiry does not run. Each of two threads has one alarm, on a shard of its own, and
// each section under a shard's mutex is one step.

#define LAST 2
#define NEVER 3
#define NONE 2

byte clock;
byte due[2] = NEVER;  // By shard; NEVER unless its alarm is armed.
byte wake_time = NEVER;
byte expiring = NONE;
bool is_signalled;

// These belong to the model alone.
bool is_asleep;
byte asleep_until;
byte arming;  // Calls of Arm that are under way.
bool is_destroyed[2];

// Timer::WakeBy. Its loop of compare-and-swaps acts as one step.
inline WakeBy(time) {
  atomic { has_lowered = time < wake_time; if :: has_lowered -> wake_time = time :: else fi }
}

active [2] proctype User() {
  byte time;
  bool has_lowered;
  // Timer::Arm.
  atomic { if :: time = 1 :: time = LAST fi; arming++ };
#ifdef FAULT_LOWERS_TIME_BEFORE_PUSHING
  WakeBy(time);
  due[_pid] = time;
#else
  due[_pid] = time;
  WakeBy(time);
#endif
  atomic { is_signalled = is_signalled || has_lowered; arming--; time = 0; has_lowered = false };
  // Timer::Disarm.
  due[_pid] = NEVER;
  atomic { expiring != _pid -> is_destroyed[_pid] = true }
}

// Timer::ExpireDue, and the WakeBy that follows it.
inline Scan(shard) {
  seen_clock = clock;
  if
  :: atomic { due[shard] <= seen_clock -> due[shard] = NEVER; expiring = shard };
     assert(!is_destroyed[shard]);
     expiring = NONE
  :: atomic { due[shard] > seen_clock -> next = due[shard] };
     WakeBy(next)
  fi;
  atomic { seen_clock = 0; next = 0; has_lowered = false }
}

// Timer::Serve.
active proctype Server() {
  byte seen_clock, next;
  bool has_lowered;
  do
  :: if
     :: wake_time <= clock ->
#ifdef FAULT_RESETS_TIME_AFTER_SCANNING
        Scan(0);
        Scan(1);
        wake_time = NEVER
#else
        wake_time = NEVER;
        Scan(0);
        Scan(1)
#endif
     :: else
     fi;
     // Event::WaitUntil.
     atomic { asleep_until = wake_time; is_asleep = true };
end: atomic {
       is_signalled || asleep_until <= clock ->
       is_signalled = false; is_asleep = false; asleep_until = 0
     }
  od
}

active proctype Clock() {
end:
  do :: atomic { clock < LAST -> clock++ } od
}

active proctype Judge() {
end:
  atomic {
    is_asleep && !is_signalled && arming == 0 && (due[0] < asleep_until || due[1] < asleep_until) ->
    assert(false)
  }
}
