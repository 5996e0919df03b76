#include "actor/threads/gate.h"

#include <type_traits>

namespace troupe::actor {
namespace {

// A gate's last owner may be a task that oneTBB has not reached when the process ends. Leak
// checkers cannot see into oneTBB's memory, so this list keeps every gate in their sight.
struct AllGates {
  std::mutex mutex;
  IntrusiveList<Gate, &Gate::links> list;
};
static_assert(std::is_trivially_destructible_v<AllGates>, "those tasks may run during exit");
constinit AllGates all_gates;

}  // namespace

Gate::Gate() {
  std::lock_guard lock(all_gates.mutex);
  all_gates.list.PushBack(*this);
}

Gate::~Gate() {
  std::lock_guard lock(all_gates.mutex);
  all_gates.list.Remove(*this);
}

}  // namespace troupe::actor
