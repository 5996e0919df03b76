// Requests of the right types whose values a kernel cannot take.
#include <deque>
#include <limits>
#include <vector>

#include "test/executor/engines.h"
#include "troupe/interpreter.h"

namespace troupe::test {
namespace {

// Submits `bad` inputs in among `good` ones, so that their firings interleave. Each of the first
// must fail with these words and name the node "culprit", and the others have the right answer.
void CheckFailsAlone(const Graph& graph, const Tensor& good, const std::vector<Tensor>& bad,
                     std::string_view code, std::string_view words) {
  const Tensor right = Must(Interpreter(graph).Run({good}))[0];
  SeededEngine engine(bad.size());
  const Executor executor = Must(engine->Prepare(graph));
  std::deque<Ending> endings;
  for (const Tensor& input : bad) {
    executor.Submit({good}, endings.emplace_back().callback());
    executor.Submit({input}, endings.emplace_back().callback());
  }
  engine.RunUntilIdle();
  for (size_t i = 0; i < endings.size(); i += 2) {
    CHECK_CLOSE(Must(std::move(endings[i].result))[0], right, 1e-6);
    CHECK_ERROR(endings[i + 1].result, code, words, "'culprit'");
  }
  CHECK_CLOSE(Must(executor.Run({good}))[0], right, 1e-6);
  CHECK(engine->counters().failed == std::ssize(bad));
}

template <class Index>
void CheckIndices(std::string_view op, const Attributes& attributes, const Shape& indices_shape,
                  const Shape& updates_shape, DType dtype, bool is_quantized = false) {
  CAPTURE(op, indices_shape, sizeof(Index), Cat(dtype), is_quantized);
  Random random(1);
  GraphBuilder b;
  Value x = b.Constant(random.Values(dtype, {4, 4, 4}, 0, 9));
  if (is_quantized) {
    x = b.Op("Dequantize", {x},
             {{"scales", std::vector{0.5f}}, {"zero_points", std::vector<int64_t>{0}}});
  }
  const Tensor good = random.Values(kDTypeOf<Index>, indices_shape, -4, 3);
  std::vector<Value> operands = {x, b.Input("indices", good.type())};
  if (!updates_shape.empty())
    operands.push_back(b.Constant(random.Values(dtype, updates_shape, 0, 9)));
  b.NameNodes("culprit");
  b.Output("y", b.Op(op, operands, attributes));

  // The last two would be in range if they were cut to half their bits.
  using Range = std::numeric_limits<Index>;
  std::vector<Tensor> bad;
  for (const Index index :
       {Index{4}, Index{-5}, Range::max(), Range::min(), Index{1} << 4 * sizeof(Index)}) {
    for (const int64_t place : {int64_t{0}, good.size() - 1})
      bad.emplace_back(Must(good.Clone())).template mutable_values<Index>()[place] = index;
  }
  CheckFailsAlone(Must(b.Finish()), good, bad, "INVALID_ARGUMENT", "out of range");
}

TEST_CASE("an index that is out of range fails only its request, in each gather and scatter") {
  struct Form {
    const char* op;
    Attributes attributes;
    Shape indices;
    Shape updates;
  };
  std::vector<Form> forms = {{"Gather", {}, {}},
                             {"Gather", {}, {2, 3}},
                             {"Gather", {{"axis", 2}}, {5}},
                             {"Gather", {{"axis", 1}, {"batch_dims", 1}}, {4, 2}},
                             {"GatherElements", {{"axis", 1}}, {4, 2, 4}},
                             {"GatherElements", {{"axis", 2}}, {2, 3, 2}},
                             {"GatherND", {}, {3, 2}},
                             {"GatherND", {{"batch_dims", 1}}, {4, 2}}};
  for (const char* reduction : {"none", "add", "mul", "min", "max"}) {
    forms.push_back(
        {"ScatterElements", {{"axis", 1}, {"reduction", reduction}}, {2, 2, 4}, {2, 2, 4}});
    forms.push_back({"ScatterND", {{"reduction", reduction}}, {3, 2}, {3, 4}});
  }
  for (const Form& form : forms) {
    CheckIndices<int64_t>(form.op, form.attributes, form.indices, form.updates, DType::kFloat32);
    CheckIndices<int32_t>(form.op, form.attributes, form.indices, form.updates, DType::kInt8);
  }
  // A table that stays in bytes has a kernel of its own.
  CheckIndices<int64_t>("Gather", {}, {2, 3}, {}, DType::kInt8, /*is_quantized=*/true);
}

// The least number over -1 overflows, which wraps around where the processor would trap.
template <class T>
void CheckDivisions() {
  constexpr T kLeast = std::numeric_limits<T>::min();
  const auto divisors = [](int64_t size, T last) {
    std::vector<T> values(size, static_cast<T>(-1));
    values.back() = last;
    return Tensor::FromVector(values);
  };
  for (const auto& [op, attributes] : std::vector<std::pair<std::string, Attributes>>{
           {"Div", {}}, {"FloorDiv", {}}, {"Mod", {}}, {"Mod", {{"truncated", true}}}}) {
    INFO(Cat(op, " of ", kDTypeOf<T>));
    GraphBuilder b;
    const Value divisor = b.Input("divisor", kDTypeOf<T>, {"n"});
    b.NameNodes("culprit");
    const Value least = b.Constant(Tensor::FromVector(std::vector<T>(70, kLeast)));
    b.Output("y", b.Op(op, {least, divisor}, attributes));
    const Graph graph = Must(b.Finish());
    CheckFailsAlone(graph, divisors(70, 3), {divisors(70, 0), divisors(1, 0)}, "INVALID_ARGUMENT",
                    "division by zero");
    Engine engine({.threads = 1});
    CHECK_CLOSE(Must(Must(engine.Prepare(graph)).Run({divisors(1, static_cast<T>(-1))}))[0],
                Tensor::FromVector(std::vector<T>(70, op == "Mod" ? 0 : kLeast)));
  }
}

TEST_CASE("integer division by zero fails only its request, and by -1 never traps") {
  CheckDivisions<int8_t>();
  CheckDivisions<uint8_t>();
  CheckDivisions<int16_t>();
  CheckDivisions<int32_t>();
  CheckDivisions<int64_t>();
  CheckDivisions<uint64_t>();
}

TEST_CASE("a request for a tensor that is too large fails alone") {
  GraphBuilder b;
  const Value shape = b.Input("shape", DType::kInt64, {2});
  b.NameNodes("culprit");
  b.Output("y", b.Op("Expand", {b.Constant(1.0f), shape}));
  CheckFailsAlone(Must(b.Finish()), Ints({2, 3}),
                  {Ints({1 << 20, 1 << 20}), Ints({INT64_MAX, INT64_MAX})}, "RESOURCE_EXHAUSTED",
                  "limit");
}

}  // namespace
}  // namespace troupe::test
