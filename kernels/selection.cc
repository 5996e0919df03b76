#include "kernels/selection.h"

#include <string_view>
#include <utility>

#include "graph/base/dtype.h"
#include "graph/ir/user_code.h"
#include "kernels/reference/registry.h"
#include "kernels/reference/widened.h"
#include "kernels/simd/registry.h"

namespace troupe {
namespace {

class ReferenceOnly final : public Kernel {
  absl::StatusOr<std::unique_ptr<BoundKernel>> Bind(const NodeView&) const override {
    return nullptr;
  }
};

class BoundReference final : public BoundKernel {
 public:
  BoundReference(const reference::Entry& entry, bool widen) : run_(entry.run), widen_(widen) {}

  std::string_view name() const override { return "reference"; }

  absl::Status Run(KernelContext& context) const override {
    return widen_ ? reference::RunWidened(run_, context) : run_(context);
  }

 private:
  absl::Status (*run_)(KernelContext&);
  bool widen_;
};

class BoundCustom final : public BoundKernel {
 public:
  explicit BoundCustom(const CustomDef& op) : op_(op) {}

  std::string_view name() const override { return "custom"; }

  absl::Status Run(KernelContext& context) const override { return op_.Run(context); }

 private:
  const CustomDef& op_;
};

bool HasHalves(const NodeView& node) {
  for (int i = 0; i < node.num_inputs(); ++i) {
    if (node.has_input(i) && IsHalf(node.input(i).dtype)) return true;
  }
  for (int i = 0; i < node.num_outputs(); ++i) {
    if (IsHalf(node.output(i).dtype)) return true;
  }
  return false;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Kernel>> PackKernel(PackContext& context) {
  if (!context.node().custom) {
    absl::StatusOr<std::unique_ptr<Kernel>> kernel = simd::Pack(context);
    if (!kernel.ok() || *kernel != nullptr) return kernel;
  }
  return std::make_unique<ReferenceOnly>();
}

absl::StatusOr<std::unique_ptr<BoundKernel>> BindKernel(const Kernel& kernel,
                                                        const NodeView& node) {
  absl::StatusOr<std::unique_ptr<BoundKernel>> bound = kernel.Bind(node);
  return !bound.ok() || *bound != nullptr ? std::move(bound) : BindReferenceKernel(node);
}

absl::StatusOr<std::unique_ptr<BoundKernel>> BindReferenceKernel(const NodeView& node) {
  if (const auto& custom = node.node().custom) {
    TROUPE_ASSIGN_OR_RETURN(const CustomOp::Inferred inferred, custom->Infer(node));
    auto bound = std::make_unique<BoundCustom>(*custom);
    bound->scratch_bytes = inferred.scratch_bytes;
    return bound;
  }
  const reference::Entry* entry = reference::Find(node.node().op_id());
  if (entry == nullptr) return Unsupported("the operator has no kernel");
  return std::make_unique<BoundReference>(*entry, !entry->takes_halves && HasHalves(node));
}

}  // namespace troupe
