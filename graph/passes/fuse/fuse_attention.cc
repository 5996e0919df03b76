// Finds MatMul, Softmax, MatMul with the scaling, masking and transposes around them.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "graph/ir/op_def.h"
#include "graph/passes/editing/axis_order.h"
#include "graph/passes/passes.h"

namespace troupe {
namespace {

// Works backwards from the second MatMul. Each Take step consumes the nodes that make `scores_`.
class AttentionFinder {
 public:
  AttentionFinder(Editor& editor, Node last)
      : editor_(editor), last_(std::move(last)), scores_(last_.input(0)) {}

  absl::Status Rewrite() {
    rank_ = RankOf(last_.outputs[0]);
    if (rank_ < 2 || last_.attributes.Bool("transpose_a")) return absl::OkStatus();
    const ValueId weights = scores_;
    const bool regrouped = TakeView();
    TakeNanGuard();
    if (!TakeSoftmax()) return absl::OkStatus();
    const ValueId logits = scores_;
    TakeMask();
    TakeScales(scores_);
    if (regrouped && !TakeRegrouping(logits, weights)) return absl::OkStatus();
    TakeScales(scores_);
    const Node* first = Inner(scores_, "MatMul");
    if (first == nullptr || first->attributes.Bool("transpose_a")) return absl::OkStatus();
    for (const ValueId operand : {first->input(0), first->input(1), last_.input(1)}) {
      if (RankOf(operand) != rank_) return absl::OkStatus();
    }
    return Emit(*first);
  }

 private:
  // Negative unless the value is plain float32 of a known rank.
  int64_t RankOf(ValueId id) const {
    const TensorType& type = editor_.value(id).type;
    return type.dtype == DType::kFloat32 && !type.quantization && type.dims ? std::ssize(*type.dims)
                                                                            : -1;
  }

  // The producer of a value that has only one use, and so can go.
  const Node* Inner(ValueId id, std::string_view op) const {
    return editor_.SoleReader(id) != kNoNode && RankOf(id) >= 0 ? editor_.ProducedBy(id, op)
                                                                : nullptr;
  }

  // A constant that is one finite number, and too low in rank to raise that of `other`.
  std::optional<float> NumberBeside(ValueId id, ValueId other) const {
    const Tensor* constant = editor_.constant(id);
    if (constant == nullptr || constant->values<float>().size() != 1 ||
        constant->rank() > RankOf(other))
      return std::nullopt;
    const float number = *constant->data<float>();
    return std::isfinite(number) ? std::optional(number) : std::nullopt;
  }

  bool TakeView() {
    const Node* view = Inner(scores_, "Reshape");
    if (view != nullptr) scores_ = view->input(0);
    return view != nullptr;
  }

  // Select(IsNaN(weights), 0, weights), as PyTorch exports it.
  void TakeNanGuard() {
    const Node* select = Inner(scores_, "Select");
    const Node* test = select != nullptr ? editor_.ProducedBy(select->input(0), "IsNaN") : nullptr;
    if (test == nullptr || test->input(0) != select->input(2) ||
        NumberBeside(select->input(1), select->input(2)) != 0.f)
      return;
    scores_ = select->input(2);
    zero_nans_ = true;
  }

  bool TakeSoftmax() {
    const Node* softmax = editor_.ProducedBy(scores_, "Softmax");
    if (softmax == nullptr || RankOf(scores_) < 2 || editor_.is_output(scores_) ||
        editor_.readers(scores_).size() != (zero_nans_ ? 2 : 1)) {
      return false;
    }
    const int64_t axis = softmax->attributes.Int("axis");
    scores_ = softmax->input(0);
    return axis == -1 || axis == RankOf(scores_) - 1;
  }

  void TakeMask() {
    const Node* add = Inner(scores_, "Add");
    for (int side = 0; add != nullptr && side < 2; ++side) {
      if (RankOf(add->input(1 - side)) < 0 || !ComesFromProduct(add->input(side))) continue;
      mask_ = add->input(1 - side);
      scores_ = add->input(side);
      return;
    }
  }

  bool ComesFromProduct(ValueId id) const {
    AttentionFinder trial = *this;
    trial.scores_ = id;
    trial.TakeScales(trial.scores_);
    trial.TakeView();
    trial.TakeScales(trial.scores_);
    return Inner(trial.scores_, "MatMul") != nullptr;
  }

  void TakeScales(ValueId& id) {
    while (TakeScale(id, "Mul", 0) || TakeScale(id, "Mul", 1) || TakeScale(id, "Div", 1)) {
    }
  }

  bool TakeScale(ValueId& id, std::string_view op, int side) {
    const Node* node = Inner(id, op);
    const std::optional<float> number =
        node != nullptr ? NumberBeside(node->input(side), node->input(1 - side)) : std::nullopt;
    if (!number) return false;
    const float scale = op == "Mul" ? scale_ * *number : scale_ / *number;
    if (!std::isnormal(scale)) return false;
    scale_ = scale;
    id = node->input(1 - side);
    return true;
  }

  // Views that split the batch axes for the mask's sake, and join them again.
  bool TakeRegrouping(ValueId logits, ValueId weights) {
    const std::optional<Shape> split = editor_.value(scores_).type.shape();
    if (!split || split != editor_.value(logits).type.shape() || !TakeView()) return false;
    const std::optional<Shape> joined = editor_.value(scores_).type.shape();
    const std::optional<Shape> output = editor_.value(last_.outputs[0]).type.shape();
    if (!joined || !output || joined != editor_.value(weights).type.shape() || split->size() < 3 ||
        std::ssize(*joined) != rank_ ||
        !std::equal(split->end() - 2, split->end(), joined->end() - 2) ||
        !std::equal(output->begin(), output->end() - 2, joined->begin())) {
      return false;
    }
    mask_batch_.assign(split->begin(), split->end() - 2);
    return mask_ == kNoValue || editor_.value(mask_).type.shape().has_value();
  }

  // Skips a Transpose before `id` if the last stored axis stays among the last `reach`.
  AxisOrder TakeTranspose(ValueId& id, int64_t reach, bool flipped) const {
    AxisOrder order = NaturalOrder(rank_);
    if (const Node* transpose = editor_.ProducedBy(id, "Transpose")) {
      const absl::Span<const int64_t> perm = transpose->attributes.Ints("perm");
      if (!perm.empty() && std::find(perm.end() - reach, perm.end(), rank_ - 1) != perm.end() &&
          *std::min_element(perm.begin(), perm.end()) == 0) {
        order.assign(perm.begin(), perm.end());
        id = transpose->input(0);
      }
    }
    if (flipped) std::swap(order[rank_ - 2], order[rank_ - 1]);
    return order;
  }

  // The order that undoes a Transpose of the output, which `id` moves past.
  AxisOrder TakeOutputTranspose(ValueId& id) const {
    AxisOrder order = NaturalOrder(rank_);
    const NodeId reader = editor_.SoleReader(id);
    if (reader == kNoNode || !editor_.node(reader).Is("Transpose")) return order;
    const absl::Span<const int64_t> perm = editor_.node(reader).attributes.Ints("perm");
    if (perm.empty() || perm.back() != rank_ - 1 || *std::min_element(perm.begin(), perm.end()) < 0)
      return order;
    id = editor_.node(reader).outputs[0];
    return Inverse(perm);
  }

  absl::Status Emit(const Node& first) {
    ValueId query = first.input(0);
    ValueId key = first.input(1);
    ValueId value = last_.input(1);
    ValueId output = last_.outputs[0];
    Attributes attributes = {{"zero_nans", zero_nans_}, {"mask_batch", mask_batch_}};
    TakeScales(query);
    TakeScales(key);
    attributes.Set({"query_perm", TakeTranspose(query, 1, false)});
    attributes.Set({"key_perm", TakeTranspose(key, 2, first.attributes.Bool("transpose_b"))});
    attributes.Set({"value_perm", TakeTranspose(value, 2, last_.attributes.Bool("transpose_b"))});
    attributes.Set({"output_perm", TakeOutputTranspose(output)});
    TakeScales(query);
    TakeScales(key);
    if (std::min({RankOf(query), RankOf(key), RankOf(value)}) < 0) return absl::OkStatus();
    attributes.Set({"scale", scale_});
    TROUPE_ASSIGN_OR_RETURN(
        const ValueId fused,
        editor_.AddNode(last_.name, "Attention", {query, key, value, mask_}, attributes));
    editor_.Replace(output, fused);
    return absl::OkStatus();
  }

  Editor& editor_;
  Node last_;
  ValueId scores_;
  int64_t rank_ = 0;
  ValueId mask_ = kNoValue;
  std::vector<int64_t> mask_batch_;
  float scale_ = 1;
  bool zero_nans_ = false;
};

}  // namespace

absl::Status FuseAttention(Editor& editor) {
  for (NodeId id = 0, end = editor.num_nodes(); id < end; ++id) {
    if (!editor.is_live(id) || !editor.node(id).Is("MatMul")) continue;
    TROUPE_RETURN_IF_ERROR(AttentionFinder(editor, editor.node(id)).Rewrite());
  }
  return absl::OkStatus();
}

}  // namespace troupe
