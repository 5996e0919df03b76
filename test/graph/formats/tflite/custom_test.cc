#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "flatbuffers/flexbuffers.h"
#include "test/graph/formats/tflite/run_model.h"
#include "troupe/builder.h"

namespace troupe::test {
namespace {

ModelSpec CustomModel(std::string code, std::vector<Tensor> inputs, std::string options) {
  ModelSpec model =
      ModelOf({std::move(code), {}, std::move(inputs), {Counting({})}}, Feed::kConstants).model;
  model.subgraphs[0].operators[0].custom_options = std::move(options);
  return model;
}

// What a custom operator sees of `options`.
Attributes AttributesFrom(const std::string& options, bool outside = false) {
  Attributes seen;
  LoadOptions load;
  load.custom_ops.Add(
      "Spy", [&](GraphBuilder&, absl::Span<const Value> inputs, const Attributes& attributes) {
        seen = attributes;
        return std::vector<Value>{inputs[0]};
      });
  ModelSpec model = CustomModel("Spy", {Counting({1})}, options);
  if (outside) model.outside_misalignment = 3;
  REQUIRE_OK(LoadStatus(model, load));
  return seen;
}

std::string MapOfEachKind() {
  flexbuffers::Builder map;
  map.Map([&] {
    const int64_t sizes[] = {3, -4};
    map.Int("count", -7);
    map.Bool("flag", true);
    map.Float("scale", 0.5f);
    map.String("mode", "fast");
    map.Vector("sizes", sizes, 2);
    map.Vector("mixed", [&] { map.Int(1), map.Float(2.5f); });
    map.Vector("labels", [&] { map.String("cat"), map.String("dog"); });
    map.Map("nested", [&] { map.Int("deep", 1); });
  });
  map.Finish();
  return {map.GetBuffer().begin(), map.GetBuffer().end()};
}

TEST_CASE("A custom operator gets its options whole, and a map entry by entry") {
  const std::string options = MapOfEachKind();
  for (const bool outside : {false, true}) {
    const Attributes seen = AttributesFrom(options, outside);
    CHECK(seen.String("options") == options);
    CHECK(seen.Int("count") == -7);
    CHECK(seen.Bool("flag"));
    CHECK(seen.Float("scale") == 0.5f);
    CHECK(seen.String("mode") == "fast");
    CHECK(*seen.Find<Attribute::Ints>("sizes") == Attribute::Ints{3, -4});
    CHECK(*seen.Find<Attribute::Floats>("mixed") == Attribute::Floats{1, 2.5f});
    CHECK(*seen.Find<Attribute::Strings>("labels") == Attribute::Strings{"cat", "dog"});
    CHECK(seen.Find("nested") == nullptr);
  }
}

TEST_CASE("Options that are not a sound map still arrive as bytes") {
  Random random(3);
  const std::string sound = MapOfEachKind();
  for (int round = 0; round < 1000; ++round) {
    std::string options = sound;
    options[random.Int(0, std::ssize(sound) - 1)] = static_cast<char>(random.Int(0, 255));
    REQUIRE(AttributesFrom(options).String("options") == options);
  }
}

TEST_CASE("A registered operator runs its own kernel") {
  LoadOptions load;
  load.custom_ops.Add(
      "AddOptionsLength",
      CustomOp{.infer =
                   [](const Attributes&, absl::Span<const CustomOp::Operand> operands) {
                     return CustomOp::Inferred{{operands[0].type}};
                   },
               .run =
                   [](KernelContext& context) {
                     const auto length =
                         static_cast<float>(context.attributes().String("options").size());
                     context.output(0).mutable_data<float>()[0] =
                         context.input(0).data<float>()[0] + length;
                     return absl::OkStatus();
                   }});
  const ModelSpec model = CustomModel("AddOptionsLength", {Floats({1}, {10})}, "abc");
  CHECK_CLOSE(RunModel(model, {}, load)[0], Floats({1}, {13}));
  CHECK_ERROR(LoadStatus(model), "unsupported", "AddOptionsLength");
}

TEST_CASE("MediaPipe's transposed convolution is registered by default") {
  const auto model = [](const std::vector<int32_t>& options) {
    return CustomModel(
        "Convolution2DTransposeBias",
        {Floats({1, 1, 2, 1}, {1, 10}), Floats({1, 1, 3, 1}, {1, 2, 3}), Floats({1}, {100})},
        {reinterpret_cast<const char*>(options.data()), options.size() * 4});
  };
  CHECK_CLOSE(RunModel(model({1, 2, 1}), {})[0], Floats({1, 1, 4, 1}, {101, 102, 113, 120}));
  CHECK_CLOSE(RunModel(model({2, 2, 1}), {})[0], Floats({1, 1, 5, 1}, {101, 102, 113, 120, 130}));
  CHECK_ERROR(LoadStatus(model({0, 2, 1})), "padding 0");
  CHECK_ERROR(LoadStatus(model({1, 2})), "12 bytes");
  CHECK_ERROR(LoadStatus(model({1, 2, 1}), {.custom_ops = {}}), "Convolution2DTransposeBias");
}

}  // namespace
}  // namespace troupe::test
