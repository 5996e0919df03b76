// One SharedLoop through three loops, with two helpers that may be held up at any step and so come
// back to a loop that has long been closed (actor/shared_loop.cc).
//
// Every unit runs exactly once, with the fields of its own loop, and no body runs after Close.

#define LOOPS 3
#define MAX_PARTITIONS 3
// The second loop leaves out a partition, which therefore skips a generation.
#define PARTITIONS(generation) (generation == 2 -> 2 : 3)
#define UNITS(generation) (generation == 2 -> 2 : 1)

typedef Word { byte low; byte high; byte generation };

Word unclaimed[MAX_PARTITIONS];
byte layout;  // The open loop's generation, from which its numbers follow, or 0.
byte fields;  // The generation that wrote first_, count_ and body_.
byte done_by_helpers;

// This belongs to the model alone: a bit for each unit of the open loop that has run.
byte has_run;

// The first half of SharedLoop::ClaimAndRun. A compare-and-swap that fails starts again from the
// value that it saw, so the loop of loads and swaps acts as one step. A claim takes one unit, which
// is half of at most two.
inline Claim(from_front) {
  atomic {
    // Word::Left.
    if
#ifdef FAULT_ANY_OTHER_GENERATION_IS_UNTOUCHED
    :: unclaimed[index].generation != generation ->
#else
    :: unclaimed[index].generation < generation ->
#endif
       unclaimed[index].low = 0;
       unclaimed[index].high = UNITS(generation);
       unclaimed[index].generation = generation
    :: else
    fi;
    has_claimed =
        unclaimed[index].generation == generation && unclaimed[index].low < unclaimed[index].high;
    if
    :: has_claimed && from_front ->
       unit = index * UNITS(generation) + unclaimed[index].low; unclaimed[index].low++
    :: has_claimed && !from_front ->
       unclaimed[index].high--; unit = index * UNITS(generation) + unclaimed[index].high
    :: else
    fi
  }
}

// The second half reads the fields and calls the body.
inline Run() {
  atomic {
    if
    :: has_claimed ->
       assert(layout == generation && fields == generation);
       assert((has_run & (1 << unit)) == 0);
       has_run = has_run | (1 << unit);
       done++
    :: else
    fi;
    has_claimed = false;
    unit = 0
  }
}

// Worker::ShareLoop, by the holder of permit 0.
active proctype Owner() {
  byte generation, index, unit, done, done_when_closed;
  bool has_claimed;
  for (generation : 1 .. LOOPS) {
    // SharedLoop::Open.
    done_when_closed = done_when_closed + PARTITIONS(generation) * UNITS(generation);
#ifdef FAULT_OPENS_BEFORE_WRITING_FIELDS
    layout = generation;
    fields = generation;
#else
    fields = generation;
    layout = generation;
#endif
    // SharedLoop::WorkAsOwner leaves a partition only when it is empty.
    do
    :: index < PARTITIONS(generation) ->
       atomic { Claim((index == 0)); index = index + !has_claimed };
       Run()
    :: else -> break
    od;
    atomic { done_when_closed = done_when_closed - done; done = 0; index = 0 };
    // SharedLoop::IsDone and Close.
    done_by_helpers == done_when_closed;
    atomic {
      assert(has_run == (1 << (PARTITIONS(generation) * UNITS(generation))) - 1);
      has_run = 0;
      layout = 0
    }
  }
}

// Pool::HelpWithLoop, by the holders of permits 1 and 2. A helper here may try any partitions in
// any order and stop at any time, which covers all that FindWork, Sweep and `keep_on` may choose.
active [2] proctype Helper() {
  byte generation, index, unit, done;
  bool has_claimed;
end:
  // SharedLoop::FindWork.
  atomic { layout != 0 -> generation = layout };
  do
  :: atomic {
       if :: index = 0 :: index = 1 :: PARTITIONS(generation) > 2 -> index = 2 fi;
       Claim((index == _pid % PARTITIONS(generation)));
       index = 0
     };
     Run()
  :: // The end of SharedLoop::Help.
     atomic { done_by_helpers = done_by_helpers + done; done = 0; generation = 0 };
     break
  od;
  goto end
}
