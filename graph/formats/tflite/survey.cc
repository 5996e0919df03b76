#include "graph/formats/tflite/survey.h"

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "graph/formats/tflite/lowering.h"
#include "graph/formats/tflite/tensors.h"
#include "graph/op_def.h"

namespace troupe::tflite {
namespace {

// The inputs, or the outputs, of one subgraph.
constexpr size_t kMaxPorts = 4096;

std::vector<int> SubgraphsCalledBy(const schema::Operator& op) {
  if (const auto* branch = op.options_as_IfOptions()) {
    return {branch->then_subgraph(), branch->else_subgraph()};
  }
  if (const auto* loop = op.options_as_WhileOptions()) {
    return {loop->condition_subgraph(), loop->body_subgraph()};
  }
  if (const auto* composite = op.more_options_as_CompositeOptions()) {
    return {composite->decomposition_subgraph()};
  }
  return {};
}

// Only a writer that sets has_rank tells an unknown rank from a scalar.
bool MarksRanks(const schema::Subgraph& subgraph) {
  for (uint32_t i = 0; i < Count(subgraph.tensors()); ++i) {
    if (subgraph.tensors()->Get(i)->has_rank()) return true;
  }
  return false;
}

// Each gets a name of its own, even if the file has none for it or repeats one.
std::vector<Port> PortsFrom(const schema::Subgraph& subgraph, absl::Span<const int32_t> indices,
                            std::string_view role) {
  const bool marks_ranks = MarksRanks(subgraph);
  absl::flat_hash_set<std::string> names;
  std::vector<Port> ports;
  for (const int32_t index : indices) {
    const schema::Tensor& tensor = *subgraph.tensors()->Get(index);
    Port port = {NameFrom(tensor.name()), StatedType(tensor)};
    if (port.name.empty()) port.name = Cat(role, "_", ports.size());
    while (!names.insert(port.name).second) port.name += Cat("_", ports.size());
    if (marks_ranks && !tensor.has_rank() && port.type.dims->empty()) port.type.dims.reset();
    ports.push_back(std::move(port));
  }
  return ports;
}

class Surveyor {
 public:
  Surveyor(Model& model, const OpRegistry& custom_ops, ModelSummary& summary)
      : model_(model), custom_ops_(custom_ops), summary_(summary) {}

  absl::Status VisitAll() {
    absl::flat_hash_set<int> visited;
    while (!pending_.empty()) {
      index_ = pending_.back();
      pending_.pop_back();
      if (!visited.insert(index_).second) continue;
      TROUPE_ASSIGN_OR_RETURN(subgraph_, model_.subgraph(index_));
      TROUPE_RETURN_IF_ERROR(VisitSubgraph());
    }
    for (const auto& [feature, tensor] : first_tensor_needing_) {
      summary_.unsupported.insert(Cat(feature, " (such as '", tensor, "')"));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status VisitSubgraph() {
    for (const auto* ports : {subgraph_->inputs(), subgraph_->outputs()}) {
      if (Numbers(ports).size() > kMaxPorts) {
        return Unsupported("a subgraph has more than ", kMaxPorts, " inputs or outputs");
      }
      for (const int32_t tensor : Numbers(ports)) TROUPE_RETURN_IF_ERROR(VisitTensor(tensor));
    }
    for (uint32_t i = 0; i < Count(subgraph_->operators()); ++i) {
      TROUPE_RETURN_IF_ERROR(VisitOperator(*subgraph_->operators()->Get(i)));
    }
    return absl::OkStatus();
  }

  absl::Status VisitOperator(const schema::Operator& op) {
    TROUPE_ASSIGN_OR_RETURN(const OperatorKind kind, model_.KindOf(op));
    const Lowering* lowering = FindLowering(kind.code);
    TROUPE_RETURN_IF_ERROR(model_.Spend(kind.name.size()));
    ++summary_.operators[kind.name];
    if (kind.is_custom() ? !custom_ops_.Contains(kind.name) : !lowering) {
      summary_.unsupported.insert(kind.name);
    }
    for (const int called : SubgraphsCalledBy(op)) pending_.push_back(called);

    const absl::Span<const int32_t> inputs = Numbers(op.inputs());
    for (size_t i = 0; i < inputs.size(); ++i) {
      const bool is_state = lowering && HasOperand(lowering->state_inputs, i);
      TROUPE_RETURN_IF_ERROR(inputs[i] == -1 ? model_.Spend(sizeof(Value))
                                             : VisitTensor(inputs[i], is_state));
    }
    for (const int32_t output : Numbers(op.outputs())) TROUPE_RETURN_IF_ERROR(VisitTensor(output));
    return absl::OkStatus();
  }

  absl::Status VisitTensor(int32_t index, bool is_state = false) {
    TROUPE_RETURN_IF_ERROR(model_.Spend(sizeof(Value)));
    TROUPE_ASSIGN_OR_RETURN(const schema::Tensor* tensor,
                            At(subgraph_->tensors(), index, "tensor"));
    if (const schema::Quantization* quantization = tensor->quantization()) {
      const auto* zeros = quantization->zero_points();
      TROUPE_RETURN_IF_ERROR(model_.Spend(
          sizeof(float) * (Numbers(quantization->scales()).size() + (zeros ? zeros->size() : 0))));
    }
    // Within one run, nothing can observe the changes to a variable that is used just once.
    if (tensor->is_variable() && !(is_state && index_ == 0 && states_.insert(index).second)) {
      first_tensor_needing_.try_emplace("variable tensors", NameFrom(tensor->name()));
    }
    if (std::string feature = UnsupportedFeatureOf(*tensor); !feature.empty()) {
      first_tensor_needing_.try_emplace(std::move(feature), NameFrom(tensor->name()));
    }
    return absl::OkStatus();
  }

  Model& model_;
  const OpRegistry& custom_ops_;
  ModelSummary& summary_;
  std::vector<int> pending_ = {0};
  int index_ = 0;  // Of `subgraph_`.
  const schema::Subgraph* subgraph_ = nullptr;
  absl::flat_hash_set<int32_t> states_;
  std::map<std::string, std::string> first_tensor_needing_;
};

}  // namespace

absl::Status Survey(Model& model, const OpRegistry& custom_ops, ModelSummary& summary) {
  TROUPE_RETURN_IF_ERROR(Surveyor(model, custom_ops, summary).VisitAll());
  TROUPE_ASSIGN_OR_RETURN(const schema::Subgraph* main, model.subgraph(0));
  summary.format = "TFLite";
  summary.inputs = PortsFrom(*main, Numbers(main->inputs()), "input");
  summary.outputs = PortsFrom(*main, Numbers(main->outputs()), "output");
  return absl::OkStatus();
}

}  // namespace troupe::tflite
