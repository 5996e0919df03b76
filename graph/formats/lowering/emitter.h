// Helpers that add the nodes which importers need most often.
#ifndef TROUPE_GRAPH_FORMATS_LOWERING_EMITTER_H_
#define TROUPE_GRAPH_FORMATS_LOWERING_EMITTER_H_

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "troupe/builder.h"

namespace troupe {

using IntList = std::vector<int64_t>;
using ValueList = std::vector<Value>;
using ValueSpan = absl::Span<const Value>;

ValueList Joined(std::initializer_list<ValueSpan> parts);

// Up to this length a Fourier transform is faster as a matrix product than by the operator Fft.
inline constexpr int64_t kMaxFourierMatrixLength = 1024;

// These return no errors: the builder keeps the first, and the caller checks it later. Below, a
// *size* is an int64 vector of one element, so that sizes can be concatenated into a shape.
// Computing with sizes costs nothing in a run, because the executor does it once for each set of
// input shapes.
class Emitter {
 public:
  explicit Emitter(GraphBuilder& builder) : builder_(builder) {}

  GraphBuilder& builder() const { return builder_; }

  DType DTypeOf(Value x) const;
  std::vector<TensorType> TypesOf(absl::Span<const Value> values) const;
  std::optional<int> RankOf(Value x) const;
  std::optional<int64_t> KnownDim(Value x, int64_t axis) const;
  // The value of a constant that has one floating-point element.
  std::optional<double> KnownFloat(Value x) const;
  // The same for an integer.
  std::optional<int64_t> KnownInt(Value x) const;
  // Returns a left-out value if `x` is known to have no elements, and otherwise `x`.
  Value UnlessEmpty(Value x) const;

  // Declares the inputs of a subgraph. They are passed by position, and their names only show in
  // errors. One that `names` lacks, or repeats, is made up.
  std::vector<Value> Inputs(absl::Span<const TensorType> types,
                            absl::Span<const std::string> names = {});
  Value Constant(Tensor tensor);
  Value Ints(IntList values);
  // Scalars. A number that `dtype` cannot hold is converted as Cast would.
  Value Index(int64_t value);
  Value Number(double value, DType dtype);
  Value Like(Value x, double value) { return Number(value, DTypeOf(x)); }

  Values Op(std::string_view op, absl::Span<const Value> inputs);
  Values Op(std::string_view op, absl::Span<const Value> inputs, Attributes attributes);
  Value Add(Value a, Value b) { return Op("Add", {a, b}); }
  Value Sub(Value a, Value b) { return Op("Sub", {a, b}); }
  Value Mul(Value a, Value b) { return Op("Mul", {a, b}); }
  Value Div(Value a, Value b) { return Op("Div", {a, b}); }
  Value Select(Value condition, Value a, Value b) { return Op("Select", {condition, a, b}); }
  Value Reduce(std::string_view op, Value x, Value axes, bool keep_dims = true);

  // `x`, in a run in which all of `conditions` hold or `x` is empty. Any other run fails.
  Value Checked(Value x, Value conditions, std::string message);

  // These add no node if it would change nothing.
  Value Scale(Value x, double factor);
  Value Cast(Value x, DType to);
  // The same, but also to and from strings.
  Value Convert(Value x, DType to);
  // Widens `x` for the intermediate steps of a formula: float16 and bfloat16 become float32, and
  // integers float64.
  Value AsFloat(Value x);
  Value Transpose(Value x, IntList perm);
  Value AsScalar(Value x);

  // Lets inference know that `x` has this rank. A run in which it has another rank fails.
  Value OfRank(Value x, int rank);
  Value Reshape(Value x, Value shape) { return Op("Reshape", {x, shape}); }
  // A zero in `shape` keeps that dimension, and -1 takes the rest.
  Value Regroup(Value x, IntList shape);
  Value Squeeze(Value x, IntList axes);
  Value Unsqueeze(Value x, IntList axes);
  // A vector as a tensor of rank `rank` that extends along `axis` only.
  Value AlongAxis(Value vector, int rank, int axis);
  Value Concat(absl::Span<const Value> parts, int64_t axis = 0);
  Value Gather(Value x, Value indices, int64_t axis);
  Value Slice(Value x, int64_t axis, Value begin, Value end);
  // Cuts `axis` down to the size `length`, or pads its end with zeros up to it.
  Value WithLength(Value x, int64_t axis, Value length);
  Value Reverse(Value x, int64_t axis);
  // Both axes are in [0, rank).
  Value MoveAxis(Value x, int rank, int from, int to);
  Value ChannelsLast(Value x, int rank) { return MoveAxis(x, rank, 1, rank - 1); }
  Value ChannelsFirst(Value x, int rank) { return MoveAxis(x, rank, rank - 1, 1); }

  Value ShapeOf(Value x) { return Op("Shape", {x}); }
  // The dimensions in [begin, end), counted as in Python.
  Value ShapeOf(Value x, int64_t begin, int64_t end);
  Value SizeOf(Value x, int64_t axis);
  // Converts an integer tensor of one element to a size.
  Value AsSize(Value x);
  // The vector 0, 1, ..., count - 1, where `count` is a size or an int64 scalar.
  Value Iota(Value count);
  // A constant list of axes of `x` without its repeats, which runtimes allow in a reduction. Any
  // other list is returned as it is.
  Value DistinctAxes(Value x, Value axes);
  // The axes of `x` from `first` on, which may be negative.
  Value AxesFrom(Value x, int64_t first);

  // Marks the graph's outputs. A model may list one tensor as several outputs, which the builder
  // refuses, so repeats go through Identity, and a repeated name gains "#" and its position.
  // Outputs past the end of `names` are named by their position.
  void MarkOutputs(absl::Span<const Value> outputs, absl::Span<const std::string> names = {});

 private:
  GraphBuilder& builder_;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_FORMATS_LOWERING_EMITTER_H_
