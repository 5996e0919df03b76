#include "graph/ops/layers/window.h"

#include <cstddef>
#include <string_view>

#include "graph/base/status.h"
#include "graph/ir/attribute_keys.h"

namespace troupe {
namespace {

// Together with the limit on a tensor's size, these bounds keep all arithmetic on windows from
// overflowing.
constexpr int64_t kMaxWindowSetting = int64_t{1} << 24;
constexpr int64_t kMaxWindowInput = int64_t{1} << 32;

// Only ConvTranspose has output_padding, and only pools have ceil_mode and truncated.
absl::Span<const int64_t> ListIfDefined(const Attributes& attributes, IntsKey key) {
  return key.Find(attributes).value_or(absl::Span<const int64_t>());
}
bool RoundsUp(const Attributes& attributes) {
  return attr::kCeilMode.Find(attributes).value_or(false);
}

absl::Status CheckWindowList(const Attributes& attributes, IntsKey key, size_t count,
                             int64_t least) {
  const absl::Span<const int64_t> list = ListIfDefined(attributes, key);
  if (!list.empty() && list.size() != count) {
    return Invalid(key.name, " ", list, " must have ", count, " entries");
  }
  for (const int64_t value : list) {
    if (value < least || value > kMaxWindowSetting) {
      return Invalid(key.name, " ", list, " must lie between ", least, " and ", kMaxWindowSetting);
    }
  }
  return absl::OkStatus();
}

bool PadsToSame(const Attributes& attributes) {
  return attr::kPadding.Of(attributes).starts_with("same");
}

absl::Status CheckWindow(const Attributes& attributes, absl::Span<const Dim> input,
                         absl::Span<const Dim> size) {
  const size_t axes = input.size();
  if (axes < 1 || axes > kMaxSpatialAxes) {
    return Unsupported("there are ", axes, " spatial axes, and 1 to 3 are supported");
  }
  if (size.size() != axes) {
    return Invalid("the window has ", size.size(), " axes and the input ", axes, " spatial ones");
  }
  for (size_t i = 0; i < axes; ++i) {
    if (size[i].size() == 0 || size[i].size() > kMaxWindowSetting) {
      return Invalid("the window's size ", size[i], " must lie between 1 and ", kMaxWindowSetting);
    }
    if (input[i].size() > kMaxWindowInput) return Invalid("the size ", input[i], " is too large");
  }
  TROUPE_RETURN_IF_ERROR(CheckWindowList(attributes, attr::kStrides, axes, 1));
  TROUPE_RETURN_IF_ERROR(CheckWindowList(attributes, attr::kDilations, axes, 1));
  TROUPE_RETURN_IF_ERROR(CheckWindowList(attributes, attr::kOutputPadding, axes, 0));
  TROUPE_RETURN_IF_ERROR(CheckWindowList(attributes, attr::kPads, 2 * axes, 0));
  const absl::Span<const int64_t> pads = attr::kPads.Of(attributes);
  if (PadsToSame(attributes) && !pads.empty() && *std::max_element(pads.begin(), pads.end()) > 0) {
    return Invalid("pads ", pads, " contradict padding '", attr::kPadding.Of(attributes), "'");
  }
  return absl::OkStatus();
}

// The attributes, looked up once.
class WindowSettings {
 public:
  explicit WindowSettings(const Attributes& attributes)
      : strides_(attr::kStrides.Of(attributes)),
        dilations_(attr::kDilations.Of(attributes)),
        pads_(attr::kPads.Of(attributes)),
        output_padding_(ListIfDefined(attributes, attr::kOutputPadding)),
        same_(PadsToSame(attributes)),
        lower_(attr::kPadding.Of(attributes) == "same_lower"),
        ceil_(RoundsUp(attributes)),
        truncated_(attr::kTruncated.Find(attributes).value_or(false)) {}

  // The output is negative if the window does not fit.
  WindowAxis Forward(size_t index, int64_t input, int64_t size) const {
    WindowAxis axis = Stated(index, size);
    axis.input = input;
    if (same_) {
      axis.output = (input + axis.stride - 1) / axis.stride;
      ShareOutPadding(axis, 0);
      return axis;
    }
    const int64_t slack = input + axis.pad_begin + axis.pad_end - axis.extent();
    if (truncated_ && slack < 0 && input > 0) {
      axis.output = slack / axis.stride + 1;
      return axis;
    }
    const int64_t travel = slack + (ceil_ ? axis.stride - 1 : 0);
    axis.output = travel < 0 ? -1 : travel / axis.stride + 1;
    // Passes treat a window of size 1 as elementwise, so it must accept an empty axis too.
    if (travel < 0 && axis.extent() == 1) axis.output = 0;
    // With ceil_mode, a last window that would start beyond the input is dropped.
    if (ceil_ && axis.Source(axis.output - 1, 0) >= input) --axis.output;
    return axis;
  }

  int64_t TransposedOutput(size_t index, int64_t input, int64_t size) const {
    const WindowAxis axis = Stated(index, size);
    if (same_) return input * axis.stride;
    return (input - 1) * axis.stride + axis.extent() + At(output_padding_, index, 0) -
           axis.pad_begin - axis.pad_end;
  }

  WindowAxis Transposed(size_t index, int64_t input, int64_t size, int64_t output) const {
    WindowAxis axis = Stated(index, size);
    axis.input = output;
    axis.output = input;
    if (same_) ShareOutPadding(axis, At(output_padding_, index, 0));
    return axis;
  }

  // Whether the output has the input's size along this axis, whatever that size is.
  bool KeepsSize(size_t index, const Dim& size) const {
    const WindowAxis axis = Stated(index, size.size());
    if (axis.stride != 1) return false;
    return same_ || (size.is_constant() && axis.pad_begin + axis.pad_end + 1 == axis.extent());
  }

 private:
  static int64_t At(absl::Span<const int64_t> list, size_t index, int64_t fallback) {
    return list.empty() ? fallback : list[index];
  }

  WindowAxis Stated(size_t index, int64_t size) const {
    return {.size = size,
            .stride = At(strides_, index, 1),
            .dilation = At(dilations_, index, 1),
            .pad_begin = At(pads_, index, 0),
            .pad_end = At(pads_, pads_.size() / 2 + index, 0)};
  }

  void ShareOutPadding(WindowAxis& axis, int64_t extra) const {
    const int64_t reach = (axis.output - 1) * axis.stride + axis.extent() + extra;
    const int64_t total = std::max<int64_t>(reach - axis.input, 0);
    axis.pad_begin = lower_ ? total - total / 2 : total / 2;
    axis.pad_end = total - axis.pad_begin;
  }

  absl::Span<const int64_t> strides_;
  absl::Span<const int64_t> dilations_;
  absl::Span<const int64_t> pads_;
  absl::Span<const int64_t> output_padding_;
  bool same_;
  bool lower_;
  bool ceil_;
  bool truncated_;
};

}  // namespace

WindowAxis::Range WindowAxis::Interior() const {
  const int64_t begin = std::min((pad_begin + stride - 1) / stride, output);
  const int64_t travel = input + pad_begin - extent();
  return {begin, travel < 0 ? begin : std::clamp(travel / stride + 1, begin, output)};
}

absl::StatusOr<Dims> InferWindow(const Attributes& attributes, absl::Span<const Dim> input,
                                 absl::Span<const Dim> size) {
  TROUPE_RETURN_IF_ERROR(CheckWindow(attributes, input, size));
  const WindowSettings settings(attributes);
  Dims output(input.size());
  for (size_t i = 0; i < input.size(); ++i) {
    if (input[i].is_constant() && size[i].is_constant()) {
      const WindowAxis axis = settings.Forward(i, input[i].size(), size[i].size());
      if (axis.output < 0) {
        return Invalid("a window that spans ", axis.extent(), " does not fit spatial axis ", i,
                       ", of size ", axis.input + axis.pad_begin + axis.pad_end, " with padding");
      }
      output[i] = axis.output;
    } else if (!RoundsUp(attributes) && settings.KeepsSize(i, size[i])) {
      output[i] = input[i];
    }
  }
  return output;
}

absl::StatusOr<Dims> InferTransposedWindow(const Attributes& attributes,
                                           absl::Span<const Dim> input,
                                           absl::Span<const Dim> size) {
  TROUPE_RETURN_IF_ERROR(CheckWindow(attributes, input, size));
  const WindowSettings settings(attributes);
  Dims output(input.size());
  for (size_t i = 0; i < input.size(); ++i) {
    if (!input[i].is_constant() || !size[i].is_constant()) continue;
    const int64_t length = settings.TransposedOutput(i, input[i].size(), size[i].size());
    if (length < 0) return Invalid("spatial axis ", i, " would have size ", length);
    output[i] = length;
  }
  return output;
}

Window ResolveWindow(const Attributes& attributes, absl::Span<const int64_t> input,
                     absl::Span<const int64_t> size) {
  const WindowSettings settings(attributes);
  Window window;
  for (size_t i = 0; i < input.size(); ++i) {
    window[kMaxSpatialAxes - input.size() + i] = settings.Forward(i, input[i], size[i]);
  }
  return window;
}

Window ResolveTransposedWindow(const Attributes& attributes, absl::Span<const int64_t> input,
                               absl::Span<const int64_t> size, absl::Span<const int64_t> output) {
  const WindowSettings settings(attributes);
  Window window;
  for (size_t i = 0; i < input.size(); ++i) {
    window[kMaxSpatialAxes - input.size() + i] =
        settings.Transposed(i, input[i], size[i], output[i]);
  }
  return window;
}

}  // namespace troupe
