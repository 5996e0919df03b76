// Users' code as nodes hold it: stages and custom operators.
#ifndef TROUPE_GRAPH_IR_USER_CODE_H_
#define TROUPE_GRAPH_IR_USER_CODE_H_

#include <memory>
#include <mutex>
#include <string>
#include <string_view>

#include "graph/ir/node_view.h"
#include "graph/ir/op_def.h"
#include "troupe/custom_op.h"
#include "troupe/stage.h"

namespace troupe {

// A state is a pair of stages. One makes the initial value; the other comes after it, and passes on
// the next. Only in a stream does the executor treat them as more than that.
struct StageDef {
  enum class Role : uint8_t { kPlain, kReadsState, kUpdatesState };

  Role role = Role::kPlain;
  std::unique_ptr<internal::Function> function;
  int max_concurrency = 0;
  // Of both stages of a state that runs no code of the user's. Their functions copy.
  Tensor initial;
  bool is_tensor_state() const { return initial.dtype() != DType::kUnknown; }

  // The executor's queue for a limited stage. It lives here because the limit binds the function,
  // which every graph and executor that has the stage shares.
  std::once_flag mailbox_made;
  std::shared_ptr<void> mailbox;
};

struct CustomDef {
  CustomDef(std::string name, CustomOp op);
  CustomDef(const CustomDef&) = delete;  // `def` points into `name`.

  absl::StatusOr<CustomOp::Inferred> Infer(const NodeView& node) const;
  absl::Status Run(KernelContext& context) const;

  std::string name;
  CustomOp op;
  OpDef def;
};

// A second name of the registered operator `name`. It is never a built-in one's, so messages and
// files can tell the two apart.
std::string RegisteredName(std::string name);
// Its inverse, which does not depend on the built-in operators of this release.
std::string_view GivenName(std::string_view registered);

// One of the two is set.
struct OpRegistry::Entry {
  std::shared_ptr<const CustomDef> custom;
  Expansion expand;
};

struct RegistryAccess {
  // Null if there is none.
  static const OpRegistry::Entry* Find(const OpRegistry& registry, std::string_view name);
  // For an importer, to which a built-in name must mean the built-in operator. The others remain
  // under their RegisteredName.
  static OpRegistry WithoutOverrides(OpRegistry registry);
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_IR_USER_CODE_H_
