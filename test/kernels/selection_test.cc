// Which kernel each kind of node gets. Every entry of the SIMD registry must have a case here, so
// no kernel can silently fall back to the reference.
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "graph/ir/op_id.h"
#include "kernels/simd/elementwise/elementwise.h"
#include "kernels/simd/registry.h"
#include "kernels/text/unicode.h"
#include "test/support/int8_network.h"
#include "test/support/kernel_check.h"

namespace troupe::test {
namespace {

using IntList = Attribute::Ints;

// A graph that optimises to one node, or to one and a conversion after it.
struct SelectionCase {
  std::string_view kernel;
  std::function<Value(Int8Network&)> build;
};

// `op` on a float32 input, and on random constants of the given shapes.
SelectionCase OnFloats(std::string_view kernel, std::string_view op, const Shape& input,
                       const std::vector<Shape>& constants = {},
                       const Attributes& attributes = {}) {
  return {kernel, [=](Int8Network& n) -> Value {
            std::vector<Value> operands = {n.FedFloats(input)};
            for (const Shape& shape : constants)
              operands.push_back(n.Constant(n.random.Floats(shape)));
            return n.Op(op, operands, attributes)[0];
          }};
}

// `op` on a float32 input, and on constant lists of integers.
SelectionCase WithLists(std::string_view kernel, std::string_view op, const Shape& input,
                        const std::vector<IntList>& lists, const Attributes& attributes = {}) {
  return {kernel, [=](Int8Network& n) -> Value {
            std::vector<Value> operands = {n.FedFloats(input)};
            for (const IntList& list : lists) operands.push_back(n.Ints(list));
            return n.Op(op, operands, attributes)[0];
          }};
}

// The same case, with an activation that is fused into its node.
SelectionCase Fused(const SelectionCase& plain) {
  return {plain.kernel, [=](Int8Network& n) { return n.Relu(plain.build(n)); }};
}

// The result of `build`, quantised.
SelectionCase ToInt8(std::string_view kernel, const std::function<Value(Int8Network&)>& build) {
  return {kernel, [=](Int8Network& n) { return n.Quantized(build(n), 0.05f); }};
}

// `op` by constant weights that are all exact in 16 bits.
SelectionCase OnHalves(std::string_view op, const Shape& input, const Shape& weights) {
  return {"half gemm", [=](Int8Network& n) -> Value {
            const Value halves = n.Constant(n.random.Values(DType::kFloat16, weights, -1, 1));
            return n.Op(
                op, {n.FedFloats(input), n.Op("Cast", {halves}, {{"to", DType::kFloat32}})[0]})[0];
          }};
}

Value ByBlocks(Int8Network& n) {
  const Value weights = n.Op("DequantizeBlocks",
                             {n.Constant(n.random.Values(DType::kUInt8, {5, 16}, 0, 255)),
                              n.Constant(n.random.Floats({5, 1}))},
                             {{"bits", 4}, {"size", 32}, {"block", 32}})[0];
  return n.Op("MatMul", {n.FedFloats({3, 32}), weights}, {{"transpose_b", true}})[0];
}

Value RowsOfBlocks(Int8Network& n) {
  return n.Op("DequantizeBlocks",
              {n.Constant(n.random.Values(DType::kUInt8, {5, 16}, 0, 255)),
               n.Constant(n.random.Floats({5, 1})), Value(), Value(), Value(), Value(),
               n.Fed(Ints({4, 0}))},
              {{"bits", 4}, {"size", 32}, {"block", 32}})[0];
}

std::vector<SelectionCase> LayerCases() {
  const Attributes same = {{"padding", "same"}};
  const Attributes depthwise = {{"groups", 16}};
  std::vector<SelectionCase> cases = {
      OnFloats("gemm", "MatMul", {3, 8}, {{8, 5}}),
      OnHalves("MatMul", {1, 256}, {256, 256}),
      OnHalves("Conv", {1, 1, 1, 256}, {256, 1, 1, 256}),
      {"block gemm", ByBlocks},
      {"block lookup", RowsOfBlocks},
      OnFloats("batched gemm", "MatMul", {2, 3, 8}, {{2, 8, 5}}),
      OnFloats("gemm", "Conv", {1, 4, 4, 8}, {{5, 1, 1, 8}}),
      OnFloats("gemm conv", "Conv", {1, 6, 6, 3}, {{8, 3, 3, 3}}),
      OnFloats("winograd", "Conv", {1, 16, 16, 32}, {{32, 3, 3, 32}}, same),
      OnFloats("line winograd", "Conv", {1, 200, 32}, {{32, 5, 32}}, same),
      OnFloats("depthwise", "Conv", {1, 6, 6, 16}, {{16, 3, 3, 1}}, depthwise),
  };
  for (size_t i = 0, count = cases.size(); i < count; ++i) cases.push_back(Fused(cases[i]));
  cases.insert(
      cases.end(),
      {OnFloats("transposed conv", "ConvTranspose", {1, 4, 4, 3}, {{5, 2, 2, 3}}),
       OnFloats("depthwise transposed", "ConvTranspose", {1, 4, 4, 16}, {{16, 2, 2, 1}}, depthwise),
       OnFloats("recurrent", "Rnn", {2, 1, 3}, {{1, 4, 3}, {1, 4, 4}}),
       OnFloats("recurrent", "Gru", {2, 1, 3}, {{1, 12, 3}, {1, 12, 4}}),
       OnFloats("recurrent", "Lstm", {2, 1, 3}, {{1, 16, 3}, {1, 16, 4}}),
       {"separable",
        [=](Int8Network& n) -> Value {
          const Value x = OnFloats("", "Conv", {1, 6, 6, 16}, {{16, 3, 3, 1}}, depthwise).build(n);
          return n.Op("Conv", {x, n.Constant(n.random.Floats({8, 1, 1, 16}))});
        }},
       {"typed gemm",
        [](Int8Network& n) {
          const Value x = n.Fed(n.random.Values(DType::kFloat64, {3, 3}, -1, 1));
          return n.MatMul(x, x);
        }},
       {"group norm",
        [](Int8Network& n) -> Value {
          const Value x = n.Op("Transpose", {n.FedFloats({1, 5, 8})}, {{"perm", {0, 2, 1}}});
          return n.Op("Transpose", {n.Op("LayerNorm", {x}, {{"axis", 2}})}, {{"perm", {0, 2, 1}}});
        }},
       {"glu",
        [](Int8Network& n) {
          const Value x = n.FedFloats({2, 4});
          const Value up = n.MatMul(x, n.Constant(n.random.Floats({4, 3})));
          return n.Mul(n.Op("Swish", {n.MatMul(x, n.Constant(n.random.Floats({4, 3})))}), up);
        }},
       {"attention", [](Int8Network& n) {
          const Value scores = n.MatMul(n.FedFloats({2, 5, 4}), n.FedFloats({2, 4, 6}));
          return n.MatMul(n.Softmax(scores), n.FedFloats({2, 6, 4}));
        }}});
  return cases;
}

std::vector<SelectionCase> ReductionCases() {
  const Attributes window = {{"window", {2, 2}}};
  std::vector<SelectionCase> cases = {
      OnFloats("arg min max", "ArgMax", {3, 8}),
      OnFloats("arg min max", "ArgMin", {3, 8}),
      OnFloats("softmax", "Softmax", {3, 8}),
      OnFloats("softmax", "LogSoftmax", {3, 8}),
      OnFloats("layer norm", "LayerNorm", {3, 8}, {{8}}),
      OnFloats("layer norm", "RmsNorm", {3, 8}, {{8}}),
      OnFloats("rotary", "Rotary", {3, 8}, {{8}, {8}}),
      {"trees",
       [](Int8Network& n) -> Value {
         return n.Op("TreeEnsemble",
                     {n.FedFloats({3, 2}), n.Constant(Make<int32_t>({1}, {0})),
                      n.Constant(Make<int32_t>({1, 4}, {1, 0, -1, -2})), n.Constant(Make({1}, {0})),
                      n.Constant(Make<int32_t>({2}, {0, 0})), n.Constant(Make({2, 1}, {1, 2}))})[0];
       }},
      WithLists("line totals", "CumSum", {3, 8}, {{1}}),
      OnFloats("lrn", "Lrn", {3, 8}, {}, {{"size", 3}}),
      OnFloats("pool", "MaxPool", {1, 4, 4, 3}, {}, window),
      OnFloats("pool", "AveragePool", {1, 4, 4, 3}, {}, window),
      OnFloats("reduction", "AveragePool", {1, 2, 2, 3}, {}, window),
  };
  for (const char* op : {"ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin"}) {
    cases.push_back(WithLists("reduction", op, {3, 8}, {{1}}));
  }
  return cases;
}

std::vector<SelectionCase> MovementCases() {
  return {
      OnFloats("tiled transpose", "Transpose", {16, 20}),
      OnFloats("strided copy", "Transpose", {2, 3, 4}, {}, {{"perm", {1, 0, 2}}}),
      OnFloats("strided copy", "DepthToSpace", {1, 2, 2, 8}, {}, {{"block", 2}}),
      OnFloats("strided copy", "SpaceToDepth", {1, 4, 4, 2}, {}, {{"block", 2}}),
      OnFloats("strided copy", "Concat", {2, 3}, {{2, 3}}, {{"axis", 1}}),
      WithLists("strided copy", "Expand", {1, 3}, {{2, 3}}),
      WithLists("strided copy", "Tile", {2, 3}, {{2, 2}}),
      WithLists("strided copy", "Slice", {4, 5}, {{1, 1}, {3, 4}}),
      WithLists("strided copy", "Split", {4, 5}, {{1, 3}}, {{"count", 2}}),
      WithLists("strided copy", "Pad", {4, 5}, {{1, 0, 0, 2}}),
      WithLists("row gather", "Gather", {4, 5}, {{3, 0, 1}}),
      WithLists("element gather", "GatherElements", {4}, {{3, 0, 1}}),
      WithLists("nearest resize", "Resize", {1, 3, 3, 2}, {{1, 5, 7, 2}}, {{"mode", "nearest"}}),
      WithLists("linear resize", "Resize", {1, 3, 3, 2}, {{1, 5, 7, 2}}, {{"mode", "linear"}}),
  };
}

std::vector<SelectionCase> Int8Cases() {
  const Attributes window = {{"window", {2, 2}}};
  const auto image = [](Int8Network& n) { return n.FedBytes({1, 4, 4, 8}); };
  std::vector<SelectionCase> cases = {
      {"quantization", image},
      {"dynamic quantization",
       [](Int8Network& n) { return n.Op("DynamicQuantize", {n.FedFloats({9})})[0]; }},
      {"int8 pool", [=](Int8Network& n) { return n.Op("MaxPool", {image(n)}, window)[0]; }},
      {"int8 elementwise",
       [](Int8Network& n) {
         const Tensor bytes = n.AnyBytes(DType::kInt8, {9});
         return n.Op("ScaledAdd", {n.Fed(bytes), n.Fed(bytes)})[0];
       }},
      ToInt8("quantization", [](Int8Network& n) { return n.FedFloats({9}); }),
      ToInt8("int8 lookup", [=](Int8Network& n) { return n.Op("Tanh", {image(n)})[0]; }),
      ToInt8("int8 softmax", [=](Int8Network& n) { return n.Softmax(image(n)); }),
      ToInt8("int8 pool",
             [=](Int8Network& n) { return n.Op("AveragePool", {image(n)}, window)[0]; }),
      ToInt8("int8 pool",
             [=](Int8Network& n) {
               return n.Op("ReduceMean", {image(n), n.Ints({1, 2})})[0];
             }),
      ToInt8("int8 gemm",
             [=](Int8Network& n) {
               return n.MatMul(image(n), n.Weights({8, 5}, 1));
             }),
      ToInt8("int8 gemm",
             [=](Int8Network& n) {
               return n.Op("Conv", {image(n), n.Weights({5, 3, 3, 8}, 0)})[0];
             }),
      ToInt8("int8 depthwise",
             [=](Int8Network& n) {
               return n.Op("Conv", {image(n), n.Weights({8, 3, 3, 1}, 0)}, {{"groups", 8}})[0];
             }),
  };
  for (const char* op : {"IntegerConv", "IntegerMatMul"}) {
    cases.push_back(
        {"int8 gemm", [=](Int8Network& n) -> Value {
           const Shape w = op == std::string("IntegerConv") ? Shape{5, 2, 8} : Shape{8, 5};
           const Value x = n.Fed(n.AnyBytes(DType::kUInt8, {1, 4, 8}));
           return n.Op(op, {x, n.Constant(n.AnyBytes(DType::kInt8, w))});
         }});
  }
  for (const char* op : {"Add", "Sub", "Mul"}) {
    cases.push_back(ToInt8("int8 elementwise", [=](Int8Network& n) {
      return n.Op(op, {image(n), image(n)})[0];
    }));
  }
  for (const auto& [op, rows] : {std::pair("Rnn", 4), std::pair("Lstm", 16)}) {
    cases.push_back(
        {"int8 recurrent", [op = op, rows = rows](Int8Network& n) {
           const auto weights = [&](int64_t k) -> Value {
             const Value bytes = n.Constant(n.AnyBytes(DType::kInt8, {1, rows, k}));
             return n.Op("Dequantize", {bytes}, {{"scales", Attribute::Floats{0.002f}}});
           };
           return n.Op(op, {n.FedFloats({2, 1, 3}), weights(3), weights(4)})[0];
         }});
  }
  return cases;
}

// One case for each row of the tables of elementwise functions.
std::vector<SelectionCase> ElementwiseCases() {
  using enum DType;
  std::vector<SelectionCase> cases;
  const auto add = [&](std::initializer_list<const char*> ops, const std::vector<DType>& types,
                       const Attributes& attributes = {}) {
    for (const char* op : ops) {
      cases.push_back({"elementwise", [=](Int8Network& n) -> Value {
                         std::vector<Value> operands;
                         operands.reserve(types.size());
                         for (const DType type : types)
                           operands.push_back(
                               n.Fed(n.random.Values(type, {9}, 0, type == kBool ? 1 : 3)));
                         return n.Op(op, operands, attributes);
                       }});
    }
  };
  add({"Abs",       "Neg",         "Square",    "Floor", "Ceil",    "Round",      "Sign",  "Relu",
       "LeakyRelu", "HardSigmoid", "HardSwish", "Sqrt",  "Rsqrt",   "Reciprocal", "Exp",   "Log",
       "Sin",       "Cos",         "Erf",       "Tanh",  "Sigmoid", "Elu",        "Swish", "Gelu",
       "Softplus",  "Mish",        "IsNaN",     "Asin",  "Acos",    "Atan"},
      {kFloat32});
  add({"Clamp"}, {kFloat32}, {{"min", 1.0}, {"max", 2.0}});
  add({"Gelu"}, {kFloat32}, {{"approximate", "tanh"}});
  for (const DType from : {kBool, kUInt8, kInt32, kFloat16})
    add({"Cast"}, {from}, {{"to", kFloat32}});
  for (const DType from : {kBool, kUInt8, kFloat32}) add({"Cast"}, {from}, {{"to", kInt32}});
  for (const DType to : {kUInt8, kFloat16}) add({"Cast"}, {kFloat32}, {{"to", to}});
  for (const DType type : {kFloat32, kInt32}) {
    add({"Add", "Sub", "Equal", "NotEqual", "Less", "Greater"}, {type, type});
  }
  add({"Mul", "Div", "Min", "Max", "SquaredDifference", "PRelu", "LessEqual", "GreaterEqual"},
      {kFloat32, kFloat32});
  add({"Select"}, {kBool, kFloat32, kFloat32});
  return cases;
}

std::vector<SelectionCase> TextCases() {
  const auto on_text = [](std::string_view op) -> SelectionCase {
    return {"regex", [=](Int8Network& n) {
              const Value text = n.Fed(Tensor::Scalar(std::string("a")));
              return n.Op(op, {text}, {{"patterns", Attribute::Strings{"a"}}})[0];
            }};
  };
  const SelectionCase keys = {"hash table", [](Int8Network& n) -> Value {
                                return n.Op("FindKeys", {n.Fed(Ints({1, 2})), n.Ints({2})});
                              }};
  if (!text::HasUnicode()) return {keys};
  return {keys, on_text("MatchRegex"), on_text("Tokenize")};
}

TEST_CASE("Each kind of node gets its own kernel, and each entry of the registry takes some node") {
  std::set<const simd::Entry*> used;
  for (const auto list :
       {LayerCases, ReductionCases, MovementCases, Int8Cases, ElementwiseCases, TextCases}) {
    for (const SelectionCase& example : list()) {
      Int8Network n;
      n.Output("y", example.build(n));
      const Graph graph = Must(n.Finish());
      for (const Isa isa : SupportedIsas()) {
        INFO(OpNames(Optimized(graph)) << " on " << isa.name());
        // A gate comes only after the product that was merged for it.
        const KernelUse use =
            SurveyKernels(graph, n.inputs(), isa).at(example.kernel == "glu" ? 1 : 0);
        // The baseline may have no vectors, which these two cannot do without.
        const bool needs_vectors =
            example.kernel == "tiled transpose" || example.kernel == "int8 depthwise";
        if (needs_vectors && isa.name() == "baseline") continue;
        CHECK(std::string(use.name) == std::string(example.kernel));
        used.insert(use.entry);
      }
    }
  }
  if (SupportedIsas().front().name() == "baseline") return;  // Some entries decline every node.
  for (const simd::Entry& entry : simd::Entries()) {
    INFO("entry " << &entry - simd::Entries().data() << ", for "
                  << (entry.op ? NameOf(*entry.op) : "any operator"));

    CHECK(used.contains(&entry));
  }
}

TEST_CASE("Each elementwise function has a case") {
  const Isa isa = SupportedIsas().front();
  CHECK(ElementwiseCases().size() == simd::UnaryMaps(isa).size() + simd::BinaryMaps(isa).size());
}

TEST_CASE("A node that no SIMD kernel takes gets the reference kernel") {
  Int8Network n;
  n.Output("y", OnFloats("", "Det", {3, 3}).build(n));
  const KernelUse use = SurveyKernels(Must(n.Finish()), n.inputs(), SupportedIsas().front()).at(0);
  CHECK(std::string(use.name) == "reference");
  CHECK(use.entry == nullptr);
}

}  // namespace

}  // namespace troupe::test
