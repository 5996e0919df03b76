#include "tools/random_inputs.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <system_error>
#include <type_traits>
#include <utility>

#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "tools/elements.h"
#include "tools/inputs.h"

namespace troupe::tools {
namespace {

// Floats lie in [-1, 1). Wide integers are 0 or 1, which suits token ids, indices and masks alike.
template <class T>
T RandomElement(uint32_t bits) {
  const float real = static_cast<float>(bits >> 8) * 0x1p-23f - 1;
  if constexpr (std::is_same_v<T, Float16>) {
    return ToFloat16(real);
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    return ToBFloat16(real);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return std::to_string(bits >> 24);
  } else if constexpr (std::is_floating_point_v<T>) {
    return real;
  } else {
    return static_cast<T>(bits >> (sizeof(T) == 1 && !std::is_same_v<T, bool> ? 24 : 31));
  }
}

absl::StatusOr<Tensor> RandomTensor(DType dtype, Shape shape, const Limits& limits,
                                    uint64_t& state) {
  TROUPE_RETURN_IF_ERROR(CheckedSize(dtype, shape, limits).status());
  TROUPE_ASSIGN_OR_RETURN(Tensor tensor, Tensor::Zeros(dtype, std::move(shape)));
  TROUPE_RETURN_IF_ERROR(VisitAnyElement(dtype, [&]<class T>(const T&) {
    for (T& element : tensor.mutable_values<T>()) {
      state = state * 6364136223846793005u + 1442695040888963407u;  // Knuth's MMIX generator.
      element = RandomElement<T>(state >> 32);
    }
    return absl::OkStatus();
  }));
  return tensor;
}

// What is known of the inputs' shapes before the random ones are made.
class ShapeChoices {
 public:
  explicit ShapeChoices(absl::Span<const Port> ports) : ports_(ports) {}

  void Fix(const Port& port, const Shape& shape) {
    by_input_[port.name] = shape;
    if (!port.type.dims || port.type.dims->size() != shape.size()) return;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const Dim& dim = (*port.type.dims)[axis];
      if (dim.is_named()) by_dimension_.emplace(dim.name(), shape[axis]);
    }
  }

  absl::Status Fix(const NamedShape& stated) {
    if (const Port* port = std::ranges::find(ports_, stated.name, &Port::name);
        port != ports_.end()) {
      if (by_input_.contains(stated.name) && by_input_[stated.name] != stated.shape) {
        return Invalid("input '", stated.name, "' is given two different shapes");
      }
      Fix(*port, stated.shape);
      return absl::OkStatus();
    }
    const auto has_dimension = [&](const Port& port) {
      return std::ranges::count(port.type.dims.value_or(Dims()), Dim(stated.name)) != 0;
    };
    if (stated.shape.size() != 1 || std::ranges::none_of(ports_, has_dimension)) {
      return Invalid("--shape: there is no input '", stated.name, "'; ", InputNames(ports_));
    }
    by_dimension_[stated.name] = stated.shape[0];
    return absl::OkStatus();
  }

  bool IsFixed(const Port& port) const { return by_input_.contains(port.name); }

  Shape ShapeOf(const Port& port) const {
    if (IsFixed(port)) return by_input_.at(port.name);
    Shape shape;
    for (const Dim& dim : port.type.dims.value_or(Dims())) {
      const auto named = by_dimension_.find(dim.name());
      shape.push_back(dim.is_constant()              ? dim.size()
                      : named != by_dimension_.end() ? named->second
                                                     : 1);
    }
    return shape;
  }

 private:
  absl::Span<const Port> ports_;
  std::map<std::string, Shape> by_input_;
  std::map<std::string, int64_t> by_dimension_;
};

}  // namespace

std::optional<NamedShape> NamedShape::Parse(std::string_view text) {
  const size_t equals = text.rfind('=');
  if (equals == 0 || equals == std::string_view::npos) return std::nullopt;
  NamedShape parsed = {.name = std::string(text.substr(0, equals))};
  const char* end = text.data() + text.size();
  for (const char* separator = &text[equals]; separator != end;) {
    int64_t size = 0;
    const auto [next, error] = std::from_chars(separator + 1, end, size);
    if (error != std::errc() || size < 0 || (next != end && *next != 'x')) return std::nullopt;
    parsed.shape.push_back(size);
    separator = next;
  }
  return parsed;
}

absl::Status AddRandomInputs(absl::Span<const Port> ports, absl::Span<const NamedShape> shapes,
                             const Limits& limits, std::vector<Tensor>& inputs) {
  ShapeChoices choices(ports);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (IsGiven(inputs[i])) choices.Fix(ports[i], inputs[i].shape());
  }
  for (const NamedShape& stated : shapes) TROUPE_RETURN_IF_ERROR(choices.Fix(stated));

  uint64_t state = 1;
  for (size_t i = 0; i < ports.size(); ++i) {
    const Port& port = ports[i];
    if (IsGiven(inputs[i]) || (port.optional && !choices.IsFixed(port))) continue;
    const absl::StatusOr<Tensor> random =
        RandomTensor(port.type.dtype, choices.ShapeOf(port), limits, state);
    if (!random.ok()) return Annotate(random.status(), Cat("input '", port.name, "'"));
    inputs[i] = *random;
  }
  return absl::OkStatus();
}

}  // namespace troupe::tools
