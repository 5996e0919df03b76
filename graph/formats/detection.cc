#include "graph/formats/detection.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdint>
#include <string_view>
#include <utility>

#include "graph/base/status.h"
#include "graph/formats/lowering/quantized_values.h"

namespace troupe {
namespace {

constexpr int64_t kMaxDetectionCount = 1 << 20;

// Reads an option that may be stored as a float or as an integer, since converters do both.
absl::StatusOr<float> NumericOption(const Attributes& options, std::string_view name) {
  if (const auto* real = options.Find<float>(name)) return *real;
  if (const auto* whole = options.Find<int64_t>(name)) return static_cast<float>(*whole);
  return Invalid("the option '", name, "' is missing");
}

absl::StatusOr<int64_t> CountOption(const Attributes& options, std::string_view name,
                                    int64_t fallback = 0) {
  const float count = NumericOption(options, name).value_or(fallback);
  if (count >= 1 && count <= kMaxDetectionCount) return static_cast<int64_t>(count);
  return Invalid("the option '", name, "' must be from 1 to ", kMaxDetectionCount, ", not ", count);
}

class Detector {
 public:
  // The detections. `count` is their number, and the others have a row or an element for each,
  // best first.
  struct Results {
    Value boxes;
    Value classes;
    Value scores;
    Value count;
  };

  Detector(GraphBuilder& builder, const Attributes& options) : b_(builder), options_(options) {}

  Value Real(Value x) { return troupe::Real(b_, x); }

  Value Columns(Value x, int64_t begin, int64_t end) {
    return b_.Op("Slice", {x, b_.Ints({begin}), b_.Ints({end}), b_.Ints({-1})});
  }

  // Turns each encoding, which is an offset from its anchor, into the corners of a box, giving
  // [N,4]. Both are laid out as (y, x, height, width).
  absl::StatusOr<Value> Decode(Value encodings, Value anchors) {
    std::vector<float> divisors;
    for (const char* name : {"y_scale", "x_scale", "h_scale", "w_scale"}) {
      TROUPE_ASSIGN_OR_RETURN(divisors.emplace_back(), NumericOption(options_, name));
    }
    const Value offsets = b_.Div(Real(b_.Reshape(Columns(encodings, 0, 4), {-1, 4})),
                                 b_.Constant(Tensor::FromVector(std::move(divisors))));
    const Value sizes = Columns(anchors, 2, 4);
    const Value centre = b_.Add(b_.Mul(Columns(offsets, 0, 2), sizes), Columns(anchors, 0, 2));
    const Value half =
        b_.Mul(b_.Op("Exp", {Columns(offsets, 2, 4)}), b_.Mul(sizes, b_.Constant(0.5f)));
    return b_.Concat({b_.Sub(centre, half), b_.Add(centre, half)}, 1);
  }

  // Fast suppression: boxes are suppressed once, by their best score in any class. Each survivor is
  // then listed with its `classes` best classes, and with zeros in the rest of its `places`.
  absl::StatusOr<Results> AcrossClasses(Value boxes, Value scores, int64_t most, int64_t classes,
                                        int64_t places) {
    const Value best = b_.Op("ReduceMax", {Real(scores), b_.Ints({1})});
    TROUPE_ASSIGN_OR_RETURN(const Value rows, Suppress(boxes, b_.Reshape(best, {1, -1}), most));
    const Value kept = Columns(rows, 2, 3);
    const Values top = b_.Op("TopK", {Real(b_.Op("GatherND", {scores, kept})), b_.Ints({classes})});
    const auto spread = [&](Value x) -> Value {
      return b_.Op("Pad", {x, b_.Ints({0, places - classes}), Value(), b_.Ints({1})});
    };
    const Value corners = b_.Op("Gather", {boxes, b_.Op("Expand", {kept, b_.Ints({1, classes})})});
    return Results{b_.Reshape(spread(corners), {-1, 4}), Flat(spread(top[1])), Flat(spread(top[0])),
                   b_.Op("Shape", {kept}, {{"end", 1}})};
  }

  // Regular suppression: boxes are suppressed separately in each class, and the best survivors of
  // all classes are listed.
  absl::StatusOr<Results> WithinClasses(Value boxes, Value scores, int64_t most) {
    TROUPE_ASSIGN_OR_RETURN(const int64_t per_class,
                            CountOption(options_, "detections_per_class", 100));
    const Value by_class = Real(b_.Transpose(scores, {1, 0}));
    TROUPE_ASSIGN_OR_RETURN(const Value rows, Suppress(boxes, by_class, per_class));
    const Value pairs = Columns(rows, 1, 3);
    const Value count = b_.Op("Min", {b_.Op("Shape", {pairs}, {{"end", 1}}), b_.Ints({most})});
    const Values top = b_.Op("TopK", {b_.Op("GatherND", {by_class, pairs}), count});
    const Value kept = b_.Op("Gather", {pairs, top[1]});
    return Results{b_.Op("Gather", {boxes, Flat(Columns(kept, 1, 2))}), Flat(Columns(kept, 0, 1)),
                   top[0], count};
  }

  // `x` as float32 of `shape`, with rows of zeros appended to fill it.
  Value Padded(Value x, std::vector<int64_t> shape) {
    const Value missing = b_.Sub(b_.Ints({shape[1]}), b_.Op("Shape", {x}, {{"end", 1}}));
    const Value pads = b_.Concat({b_.Ints({0}), missing}, 0);
    return b_.Reshape(b_.Op("Pad", {b_.Cast(x, DType::kFloat32), pads, Value(), b_.Ints({0})}),
                      std::move(shape));
  }

 private:
  Value Flat(Value x) { return b_.Reshape(x, {-1}); }

  // `scores` is [classes,N]. TFLite keeps a box whose score equals the threshold and
  // NonMaxSuppression does not, so the threshold is lowered a little.
  absl::StatusOr<Value> Suppress(Value boxes, Value scores, int64_t most) {
    TROUPE_ASSIGN_OR_RETURN(const float overlap, NumericOption(options_, "nms_iou_threshold"));
    TROUPE_ASSIGN_OR_RETURN(const float least, NumericOption(options_, "nms_score_threshold"));
    const Value first_axis = b_.Ints({0});
    return b_.Op("NonMaxSuppression",
                 {b_.Op("Unsqueeze", {boxes, first_axis}), b_.Op("Unsqueeze", {scores, first_axis}),
                  b_.Ints({most}), b_.Constant(overlap),
                  b_.Constant(least == 0 ? -FLT_MIN : std::nextafter(least, -INFINITY))})[0];
  }

  GraphBuilder& b_;
  const Attributes& options_;
};

}  // namespace

absl::StatusOr<std::vector<Value>> ExpandDetectionPostProcess(GraphBuilder& builder,
                                                              absl::Span<const Value> inputs,
                                                              const Attributes& attributes) {
  if (inputs.size() != 3) return Invalid("takes 3 inputs, not ", inputs.size());
  TROUPE_ASSIGN_OR_RETURN(const int64_t most, CountOption(attributes, "max_detections"));
  TROUPE_ASSIGN_OR_RETURN(const int64_t classes, CountOption(attributes, "num_classes"));
  TROUPE_ASSIGN_OR_RETURN(const int64_t per_box,
                          CountOption(attributes, "max_classes_per_detection", 1));
  Detector detector(builder, attributes);
  TROUPE_ASSIGN_OR_RETURN(const Value boxes, detector.Decode(inputs[0], detector.Real(inputs[2])));
  const Value one_image = builder.Op("Squeeze", {inputs[1], builder.Ints({0})});
  const Value scores = detector.Columns(one_image, -classes, INT64_MAX);
  TROUPE_ASSIGN_OR_RETURN(
      const Detector::Results results,
      attributes.Bool("use_regular_nms")
          ? detector.WithinClasses(boxes, scores, most)
          : detector.AcrossClasses(boxes, scores, most, std::min(per_box, classes), per_box));
  const int64_t rows = most * per_box;
  return std::vector<Value>{
      detector.Padded(results.boxes, {1, rows, 4}), detector.Padded(results.classes, {1, rows}),
      detector.Padded(results.scores, {1, rows}), builder.Cast(results.count, DType::kFloat32)};
}

}  // namespace troupe
