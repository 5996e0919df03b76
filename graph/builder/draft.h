#ifndef TROUPE_GRAPH_BUILDER_DRAFT_H_
#define TROUPE_GRAPH_BUILDER_DRAFT_H_

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_set.h"
#include "absl/status/statusor.h"
#include "graph/ir/ir.h"
#include "troupe/builder.h"

namespace troupe {

// A node that runs `function`, and has no limit.
Node StageNode(std::string name, std::unique_ptr<internal::Function> function,
               std::vector<ValueId> inputs = {});

// A graph under construction, which enforces all the rules of building. GraphBuilder wraps it,
// adding Value handles and keeping the first error. The ids passed to a Draft must be valid, or
// kNoValue for an operand that is left out.
class Draft {
 public:
  using Ids = std::vector<ValueId>;

  explicit Draft(const Limits& limits) { graph_.limits = limits; }

  const ValueInfo& value(ValueId id) const { return graph_.values[id]; }
  void NameNodes(std::string name) { node_name_ = std::move(name); }

  absl::StatusOr<ValueId> Declare(ValueInfo value);
  absl::Status MarkInput(ValueId id);
  absl::Status MakeOptional(ValueId id, Tensor fallback);
  absl::Status MarkOutput(std::string name, ValueId id);
  absl::Status SetConstant(ValueId id, Tensor tensor);

  // `node` must have its operator, inputs and attributes. Without outputs, it is inferred at once
  // and gets new ones. If it has outputs, they are declared values, and it is inferred when the
  // graph is finished.
  absl::StatusOr<Ids> AddOp(Node node);
  absl::StatusOr<Ids> AddStage(Node node, const std::vector<TensorType>& output_types);
  absl::StatusOr<Ids> Call(const Graph& callee, const Ids& arguments, const CallOptions& options);

  // Converts a value to the dtype and quantisation of `port`, and returns the result. The
  // converting nodes get `name`, and are reused by later calls that want the same form. An error
  // names the value and both types.
  absl::StatusOr<ValueId> Convert(ValueId id, const TensorType& port, const std::string& name);

  using Function = std::unique_ptr<internal::Function>;
  absl::StatusOr<Ids> AddState(std::string name, TensorType type, Function read, Function update,
                               Tensor initial = {});
  absl::Status Update(ValueId state, ValueId next);

  // The nodes that are added while a scope is open become a subgraph.
  struct Scope {
    size_t first_node;
    ValueId outer_first_value;
    int64_t outer_total_nodes;
  };
  // The outer values that a node's subgraphs read, and those that they only wait for.
  struct Captures {
    Ids read;
    Ids awaited;
  };
  struct Body {
    std::vector<Node> nodes;
    Ids parameters;
    Ids results;
  };
  Scope OpenScope();
  // Adds an input of the subgraph that is being built. With `may_be_narrowed`, a Call in the body
  // may make its type more specific. That is safe for a parameter that always comes from outside,
  // as a Map's item does, because each run checks it.
  ValueId AddParameter(ValueInfo parameter, bool may_be_narrowed = false);
  // Adds the outer values that the body uses to `captures`.
  Body CloseScope(Scope scope, Ids parameters, Ids results, Captures& captures);
  // Adds a node that copies a C++ value, whose type must allow that.
  absl::StatusOr<ValueId> AddCopy(ValueId id);
  absl::StatusOr<Graph> MakeSubgraph(Body body, const Ids& captured) const;

  // The name for the next node, unless the user gives it one.
  std::string NextNodeName() const;

  absl::StatusOr<Graph> Finish();

 private:
  enum class Source : uint8_t { kNone, kInput, kConstant, kOp, kStage };

  absl::Status SetSource(ValueId id, Source source);
  ValueId AddValue(ValueInfo value, Source source);
  Ids AddNode(Node node, std::vector<ValueInfo> outputs);
  // Counts a node that is about to be added against the limits.
  absl::Status Count(const Node& node);

  // Returns a value for each of the callee's inputs, converted to that input's type. The functions
  // below take these as `passed`.
  absl::StatusOr<Ids> PassArguments(const GraphIr& callee, Ids arguments, std::string_view call);
  absl::StatusOr<Ids> Inline(const GraphIr& callee, const Ids& passed, std::string_view call);
  absl::StatusOr<Ids> CallAsSubgraph(const GraphIr& callee, Ids passed, const std::string& call);
  // `given` holds the arguments as they were before PassArguments converted them.
  absl::StatusOr<Ids> CallBatched(const Graph& callee, const Ids& given, Ids passed,
                                  const std::string& call, const Batching& batching);
  absl::StatusOr<ValueId> PassArgument(const GraphIr& callee, const GraphInput& input,
                                       ValueId argument, std::string_view call);
  absl::StatusOr<ValueId> ConvertOneStep(ValueId id, const TensorType& port,
                                         const std::string& name);

  // AddExactOp adds the node as it is. AddOp wraps nodes on quantised tensors in conversions, with
  // the help of the other three; see draft_quantization.cc.
  absl::StatusOr<Ids> AddExactOp(Node node);
  absl::StatusOr<Ids> AddQuantizing(Node node);
  ValueId DeclareFloatsOf(ValueId quantized);
  absl::Status PadWithZeroPoint(Node& pad);

  bool IsNamedByInput(const Dim& dim) const;
  bool IsShapedByStage(ValueId id) const;

  absl::Status CheckSources() const;
  absl::Status InferDeclared();
  absl::Status CheckReaders() const;
  absl::Status OrderMoves();

  GraphIr graph_;
  std::vector<Source> sources_;
  absl::flat_hash_set<std::string> input_names_;
  absl::flat_hash_set<std::string> output_names_;
  absl::flat_hash_set<ValueId> output_values_;
  std::map<ValueId, std::shared_ptr<StageDef>> awaited_updates_;  // By state.
  // For each value, the results of the conversion nodes that read it.
  std::map<ValueId, Ids> conversions_;
  std::string node_name_;
  ValueId first_value_in_scope_ = 0;
  size_t num_cut_nodes_ = 0;
  bool has_uninferred_nodes_ = false;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_BUILDER_DRAFT_H_
