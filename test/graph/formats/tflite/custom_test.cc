#include <cmath>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "flatbuffers/flexbuffers.h"
#include "test/graph/formats/tflite/run_model.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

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

TEST_CASE("A custom code may be the name of one of Troupe's operators") {
  const ModelSpec model = CustomModel("Relu", {Floats({1}, {3})}, "");
  CHECK_ERROR(LoadStatus(model), "unsupported", "Relu");
  LoadOptions load;
  load.custom_ops.Add("Relu",
                      [](GraphBuilder& builder, absl::Span<const Value> inputs, const Attributes&) {
                        return std::vector<Value>{builder.Op("Neg", {builder.Relu(inputs[0])})};
                      });
  CHECK_CLOSE(RunModel(model, {}, load)[0], Floats({1}, {-3}));

  load.custom_ops.Add(
      "Relu", CustomOp{.infer =
                           [](const Attributes&, absl::Span<const CustomOp::Operand> operands) {
                             return CustomOp::Inferred{{operands[0].type}};
                           },
                       .run =
                           [](KernelContext& context) {
                             *context.output(0).mutable_data<float>() = 7;
                             return absl::OkStatus();
                           }});
  const std::string file = model.Serialize();
  Engine engine({.threads = 1});
  CHECK_CLOSE(Must(Must(engine.Prepare(Must(LoadBytes(file, load)))).Run({}))[0], Floats({1}, {7}));
}

// Three unit squares, of which the first two coincide, and two classes after the background.
ModelSpec DetectionModel(bool regular, int classes_per_box, int most = 3) {
  flexbuffers::Builder map;
  map.Map([&] {
    map.Int("max_detections", most);
    map.Int("max_classes_per_detection", classes_per_box);
    map.Int("num_classes", 2);
    map.Bool("use_regular_nms", regular);
    map.Float("nms_score_threshold", 0.25f);
    map.Float("nms_iou_threshold", 0.5f);
    for (const char* key : {"y_scale", "x_scale"}) map.Float(key, 10);
    for (const char* key : {"h_scale", "w_scale"}) map.Int(key, 5);
  });
  map.Finish();
  const Tensor any = Counting({});
  ModelSpec model =
      ModelOf({"TFLite_Detection_PostProcess",
               {},
               {Floats({1, 3, 4}, {0, 0, 0, 0, 0, 0, 0, 0, 10, 20, 0, 5 * std::log(0.5f)}),
                Floats({1, 3, 3}, {1, 0.7f, 0.1f, 1, 0.6f, 0.9f, 1, 0.25f, 0.2f}),
                Floats({3, 4}, {0.5, 0.5, 1, 1, 0.5, 0.5, 1, 1, 0.5, 0.5, 1, 2})},
               {any, any, any, any}},
              Feed::kConstants)
          .model;
  model.subgraphs[0].operators[0].custom_options.assign(map.GetBuffer().begin(),
                                                        map.GetBuffer().end());
  return model;
}

TEST_CASE("Detections are decoded, suppressed and padded") {
  std::vector<Tensor> found = RunModel(DetectionModel(false, 1), {});
  CHECK_CLOSE(found[0], Floats({1, 3, 4}, {0, 0, 1, 1, 1, 4, 2, 5, 0, 0, 0, 0}), 1e-6);
  CHECK_CLOSE(found[1], Floats({1, 3}, {1, 0, 0}));
  CHECK_CLOSE(found[2], Floats({1, 3}, {0.9f, 0.25f, 0}));
  CHECK_CLOSE(found[3], Floats({1}, {2}));

  found = RunModel(DetectionModel(false, 2, 1), {});
  CHECK_CLOSE(found[1], Floats({1, 2}, {1, 0}));
  CHECK_CLOSE(found[2], Floats({1, 2}, {0.9f, 0.6f}));

  // There are only two classes, so each box's third place stays empty.
  found = RunModel(DetectionModel(false, 3, 2), {});
  CHECK_CLOSE(found[1], Floats({1, 6}, {1, 0, 0, 0, 1, 0}));
  CHECK_CLOSE(found[2], Floats({1, 6}, {0.9f, 0.6f, 0, 0.25f, 0.2f, 0}));

  found = RunModel(DetectionModel(true, 1), {});
  CHECK_CLOSE(found[0], Floats({1, 3, 4}, {0, 0, 1, 1, 0, 0, 1, 1, 1, 4, 2, 5}), 1e-6);
  CHECK_CLOSE(found[1], Floats({1, 3}, {1, 0, 0}));
  CHECK_CLOSE(found[2], Floats({1, 3}, {0.9f, 0.7f, 0.25f}));
  CHECK_CLOSE(found[3], Floats({1}, {3}));
  CHECK_ERROR(LoadStatus(DetectionModel(false, 1, -1)), "max_detections");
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
