#include <string>
#include <utility>
#include <vector>

#include "test/graph/formats/tflite/operator_cases.h"
#include "troupe/engine.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

constexpr int kResourceType = 13;

int HandleOf(SubgraphSpec& graph, const std::string& name) {
  const int handle = graph.Apply("VAR_HANDLE", {}, {"VarHandle", {std::string(), name}});
  graph.tensors[handle].name = name;
  graph.tensors[handle].stored_type = kResourceType;
  return handle;
}

void AssignTo(SubgraphSpec& graph, const std::string& name, int value) {
  const int handle = HandleOf(graph, name);
  graph.operators.push_back({"ASSIGN_VARIABLE", {handle, value}});
}

int ReadFrom(SubgraphSpec& graph, const std::string& name) {
  return graph.Apply("READ_VARIABLE", {HandleOf(graph, name)});
}

}  // namespace

// Adds its input to a variable that starts at 100, and gives the variable before and after.
FedModel RunningSum() {
  SubgraphSpec graph;
  const int x = graph.Input("x", DType::kFloat32, {});
  graph.operators.push_back({"CALL_ONCE", {}, {}, {"CallOnce", {1}}});
  const int before = ReadFrom(graph, "sum");
  AssignTo(graph, "sum", graph.Apply("ADD", {before, x}));
  graph.outputs = {before, ReadFrom(graph, "sum")};
  SubgraphSpec once;
  AssignTo(once, "sum", once.Constant(Floats({}, {100})));
  return {{{graph, once}}, {Floats({}, {1})}};
}

namespace {

// The second output of the third of three requests with the same input.
Tensor ThirdInStream(const ModelSpec& model, const Tensor& input, const LoadOptions& options = {}) {
  const std::string file = model.Serialize();
  Engine engine({.threads = 1});
  const Stream stream(Must(engine.Prepare(Must(LoadBytes(file, options)))));
  for (int i = 0; i < 2; ++i) REQUIRE_OK(stream.Run({input}));
  return Must(stream.Run({input}))[1];
}

TEST_CASE("A resource variable is read and assigned in the order of the operators") {
  FedModel fed = RunningSum();
  float start = 100;
  SECTION("from a constant") {}
  SECTION("from a computed value") {
    SubgraphSpec& once = fed.model.subgraphs[1];
    AssignTo(once, "sum", once.Apply("NEG", {ReadFrom(once, "sum")}));
    start = -100;
  }
  SECTION("from zero, if nothing initialises it") {
    fed.model.subgraphs[1] = {};
    start = 0;
  }
  const std::vector<Tensor> outputs = RunModel(fed.model, fed.inputs);
  CHECK_CLOSE(outputs[0], Floats({}, {start}));
  CHECK_CLOSE(outputs[1], Floats({}, {start + 1}));
  CHECK_CLOSE(ThirdInStream(fed.model, fed.inputs[0]), Floats({}, {start + 3}));
}

TEST_CASE("Variables inside control flow are refused by name") {
  ModelSpec model = RunningSum().model;
  SubgraphSpec& graph = model.subgraphs[0];
  graph.Apply("IF", {graph.Constant(Bools({}, {true}))}, {"If", {2, 2}});
  SubgraphSpec& branch = model.subgraphs.emplace_back();
  branch.outputs = {ReadFrom(branch, "inner")};
  CHECK_ERROR(LoadStatus(model), "variables inside IF or WHILE", "'inner'");
}

TEST_CASE("A handle must come from VAR_HANDLE, and stay inside the model") {
  ModelSpec model = RunningSum().model;
  SubgraphSpec& graph = model.subgraphs[0];
  graph.Apply("READ_VARIABLE", {0});
  CHECK_ERROR(LoadStatus(model), "does not come from VAR_HANDLE");
  graph.outputs = {HandleOf(graph, "sum")};
  CHECK_ERROR(LoadStatus(model), "RESOURCE tensors", "'sum'");
}

// h = relu(2x + 3h + 1), where h is a variable tensor that is also the second output.
ModelSpec StatefulRnn() {
  SubgraphSpec graph;
  const int x = graph.Input("x", DType::kFloat32, {1, 1, 1});
  const int h = graph.Declare({.name = "h", .shape = {1, 1}, .is_variable = true});
  const auto matrix = [&](float value) { return graph.Constant(Floats({1, 1}, {value})); };
  graph.outputs = {graph.Apply("UNIDIRECTIONAL_SEQUENCE_RNN",
                               {x, matrix(2), matrix(3), graph.Constant(Floats({1}, {1})), h},
                               {"SequenceRNN", {0, kRelu}}),
                   h};
  return {{graph}};
}

TEST_CASE("A recurrent layer leaves its last state in its variable, for a batch of any size") {
  CHECK_CLOSE(RunModel(StatefulRnn(), {Floats({1, 1, 1}, {1})})[1], Floats({1, 1}, {3}));
  for (const Dims& dims : {Dims{2, 2, 1}, Dims{-1, -1, 1}}) {
    CHECK_CLOSE(RunModel(StatefulRnn(), {Floats({2, 2, 1}, {1, 2, -3, 4})},
                         {.input_dims = {{"x", dims}}})[1],
                Floats({2, 1}, {14, 9}));
  }
}

TEST_CASE("A stream carries a variable tensor on") {
  CHECK_CLOSE(ThirdInStream(StatefulRnn(), Floats({1, 1, 1}, {1})), Floats({1, 1}, {39}));
  CHECK_CLOSE(
      ThirdInStream(StatefulRnn(), Floats({2, 1, 1}, {1, 0}), {.input_dims = {{"x", {-1, 1, 1}}}}),
      Floats({2, 1}, {39, 13}));
}

}  // namespace
}  // namespace troupe::test
