#include "kernels/common/resampling.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "graph/ir/attribute_keys.h"
#include "graph/ops/movement/resize.h"
#include "kernels/common/axes.h"

namespace troupe {
namespace {

bool CropsToRoi(const Attributes& attributes) {
  return attr::kCoordinates.Of(attributes) == "tf_crop_and_resize";
}

// TensorFlow's coordinate for a nearest neighbour, computed in `Real`. Nothing for other modes.
template <class Real>
std::optional<double> ScaledByRatio(std::string_view mode, int64_t index, int64_t from,
                                    int64_t to) {
  const bool both = mode == "tf_half_pixel_align_corners";
  const bool aligned = both || mode == "align_corners";
  const bool centred = both || mode == "tf_half_pixel_for_nn";
  if (!aligned && !centred && mode != "asymmetric") return std::nullopt;
  const int64_t ends = aligned && to > 1 ? 1 : 0;
  const Real ratio = static_cast<Real>(from - ends) / static_cast<Real>(to - ends);
  return (static_cast<Real>(index) + (centred ? Real{0.5} : Real{0})) * ratio;
}

}  // namespace

double CubicWeight(double distance, double a) {
  if (distance >= 2) return 0;
  if (distance >= 1) return a * (distance - 1) * (distance - 2) * (distance - 2);
  return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
}

double ResampledAxis::Coordinate(int64_t index) const {
  const auto in = static_cast<double>(from);
  const auto out = static_cast<double>(to);
  const auto x = static_cast<double>(index);
  // A position that falls exactly on a sample must come out as a whole number. So with sizes, this
  // multiplies before it divides. With a scale such as 1/3, it rounds the quotient to float32, the
  // precision of the scale, as long as float32 can still resolve a quarter of a sample.
  const auto unscaled = [&](double position) -> double {
    if (scale == 0) return position * in / out;
    const double exact = position / scale;
    return exact < 0x1p22 ? static_cast<float>(exact) : exact;
  };
  const std::string_view mode = attr::kCoordinates.Of(*attributes);
  if (attr::kSinglePrecision.Of(*attributes)) {
    if (const auto position = ScaledByRatio<float>(mode, index, from, to)) return *position;
  }
  if (mode == "tf_half_pixel_align_corners") {
    return ScaledByRatio<double>(mode, index, from, to).value_or(0);
  }
  if (mode == "asymmetric") return unscaled(x);
  if (mode == "tf_half_pixel_for_nn") return unscaled(x + 0.5);
  if (mode == "align_corners") return to == 1 ? 0 : x * (in - 1) / (out - 1);
  if (mode == "tf_crop_and_resize") {
    return (roi_start + (roi_end - roi_start) * (to == 1 ? 0.5 : x / (out - 1))) * (in - 1);
  }
  if (mode == "pytorch_half_pixel" && to == 1) return 0;
  const double centring = mode == "half_pixel_symmetric" ? (in - unscaled(out)) / 2 : 0;
  return centring + unscaled(x + 0.5) - 0.5;
}

bool ResampledAxis::IsOutside(int64_t index) const {
  if (!CropsToRoi(*attributes)) return false;
  const auto x = static_cast<float>(Coordinate(index));
  return std::isnan(x) || x < 0 || x > static_cast<float>(from - 1);
}

int64_t ResampledAxis::Nearest(int64_t index) const {
  const double x = Coordinate(index);
  const std::string_view rounding = attr::kRounding.Of(*attributes);
  double nearest = std::ceil(x - 0.5);
  if (rounding == "round_prefer_ceil") nearest = std::floor(x + 0.5);
  if (rounding == "floor") nearest = std::floor(x);
  if (rounding == "ceil") nearest = std::ceil(x);
  return std::clamp<int64_t>(static_cast<int64_t>(nearest), 0, from - 1);
}

void ResampledAxis::ForEachTap(int64_t index, absl::FunctionRef<void(int64_t, double)> add) const {
  const bool cubic = attr::kMode.Of(*attributes) == "cubic";
  const bool exclude_outside = attr::kExcludeOutside.Of(*attributes);
  const double a = attr::kCubicCoeffA.Of(*attributes);
  const double factor = scale != 0 ? scale : static_cast<double>(to) / static_cast<double>(from);
  // Antialiasing widens the filter to cover the samples that shrinking would skip.
  const double width = attr::kAntialias.Of(*attributes) ? std::max(1 / factor, 1.0) : 1;
  const double x = Coordinate(index);
  const auto weight = [&](int64_t tap) {
    if (exclude_outside && (tap < 0 || tap >= from)) return 0.0;
    const double distance = std::abs(static_cast<double>(tap) - x) / width;
    return cubic ? CubicWeight(distance, a) : std::max(1 - distance, 0.0);
  };

  const double reach = (cubic ? 2 : 1) * width;
  const auto first = static_cast<int64_t>(std::ceil(x - reach));
  const auto last = static_cast<int64_t>(std::floor(x + reach));
  double total = 0;
  for (int64_t tap = first; tap <= last; ++tap) total += weight(tap);
  for (int64_t tap = first; tap <= last; ++tap) {
    if (weight(tap) != 0) add(std::clamp<int64_t>(tap, 0, from - 1), weight(tap) / total);
  }
}

ResampledAxes FindResampledAxes(const Attributes& attributes, const Shape& x, const Shape& y,
                                absl::Span<const int64_t> sizes, absl::Span<const float> scales,
                                absl::Span<const float> roi) {
  const absl::Span<const int64_t> listed = attr::kAxes.Of(attributes);
  const size_t count = listed.empty() ? x.size() : listed.size();
  const auto axis_at = [&](size_t i) {
    return listed.empty() ? static_cast<int>(i) : PositiveAxis(listed[i], x.size());
  };
  double common_scale = 0;
  if (const std::string_view aspect = attr::kAspect.Of(attributes);
      scales.empty() && aspect != "stretch") {
    AxisNumbers from;
    for (size_t i = 0; i < count; ++i) from.push_back(x[axis_at(i)]);
    common_scale = AspectKeepingScale(aspect, from, sizes);
  }

  ResampledAxes changed;
  for (size_t i = 0; i < count; ++i) {
    const int at = axis_at(i);
    ResampledAxis axis = {&attributes, at, x[at], y[at], scales.empty() ? common_scale : scales[i]};
    if (CropsToRoi(attributes)) {
      axis.roi_start = roi[i];
      axis.roi_end = roi[count + i];
    }
    const bool unscaled = axis.from == axis.to && (axis.scale == 0 || axis.scale == 1);
    const bool shifted = attr::kCoordinates.Of(attributes) == "tf_half_pixel_align_corners";
    if (!unscaled || shifted || axis.roi_start != 0 || axis.roi_end != 1) changed.push_back(axis);
  }
  std::sort(changed.begin(), changed.end(),
            [](const ResampledAxis& a, const ResampledAxis& b) { return a.axis < b.axis; });
  return changed;
}

}  // namespace troupe
