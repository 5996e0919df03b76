// The watchdog frees the permit of a callback that blocks, while that callback may return at any
// moment (actor/permits.cc).
//
// One side alone gets the permit, so it never has two holders and is never lost. Two threads share
// one permit, and each runs two callbacks.

#define CALLBACKS 2

bool is_free = true;
byte callback;  // The mark of the callback that the holder is in, or 0.
short blocked_callbacks;

// This belongs to the model alone: the threads that compute, outside callbacks.
byte computing;

active [2] proctype Worker() {
  byte serial, mark;
  bool has_permit;
  for (serial : 1 .. CALLBACKS) {
    // Permits::TryTake.
    if
    :: atomic { !has_permit && is_free -> is_free = false; has_permit = true }
    :: has_permit
    fi;
    atomic { computing++; assert(computing == 1 && !is_free) };
    // Permits::BeginCallback.
    atomic { computing--; mark = 2 * serial + _pid; callback = mark };
    // Permits::EndCallback.
    if
#ifdef FAULT_END_IS_NOT_ATOMIC
    :: callback == mark -> callback = 0
#else
    :: atomic { callback == mark -> callback = 0 }
#endif
    :: callback != mark -> has_permit = false; blocked_callbacks--
    fi
  };
  // Permits::Release.
  if :: atomic { has_permit -> assert(!is_free); is_free = true } :: !has_permit fi
}

// Permits::FreeFromBlockedCallbacks. IsAsleep may give either answer.
active proctype Watchdog() {
  byte mark, seen;
end:
  do
  :: atomic { callback != 0 -> mark = callback };
     if
     :: mark != seen -> seen = mark
     :: mark == seen ->
        if
#ifdef FAULT_WATCHDOG_DOES_NOT_COMPARE
        :: callback = 0;
#else
        :: atomic { callback == mark -> callback = 0 };
#endif
           blocked_callbacks++;
           atomic { assert(!is_free && computing == 0); is_free = true }
        :: true
        fi
     fi
  od
}

active proctype Judge() {
  timeout;
  assert(is_free && blocked_callbacks == 0)
}
