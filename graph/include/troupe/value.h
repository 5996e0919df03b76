// Handles to what a GraphBuilder has added. They are plain values, and own nothing.
#ifndef TROUPE_VALUE_H_
#define TROUPE_VALUE_H_

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace troupe {

// Names a tensor or C++ value within the builder that made it. `Value()` leaves an operand out.
class Value {
 public:
  Value() = default;

  bool is_left_out() const { return id_ == kLeftOut; }
  friend bool operator==(Value, Value) = default;

 private:
  friend class GraphBuilder;
  friend class Values;
  static constexpr int32_t kLeftOut = -1;
  static constexpr int32_t kInvalid = -2;

  Value(uint64_t builder, int32_t id) : builder_(builder), id_(id) {}

  // The builder's serial number. Its address would not do, since a later builder could reuse it.
  uint64_t builder_ = 0;
  int32_t id_ = kLeftOut;
};

// The outputs of a node. Where there is exactly one, it serves as a Value. Using an output that
// does not exist is an error of the builder, not undefined behaviour.
class Values {
 public:
  using value_type = Value;

  Values() = default;
  explicit Values(std::vector<Value> values) : values_(std::move(values)) {}

  operator Value() const { return (*this)[size() == 1 ? 0 : size()]; }
  Value operator[](size_t index) const {
    return index < size() ? values_[index] : Value(0, Value::kInvalid);
  }

  size_t size() const { return values_.size(); }
  const Value* data() const { return values_.data(); }
  const Value* begin() const { return data(); }
  const Value* end() const { return data() + size(); }

 private:
  std::vector<Value> values_;
};

}  // namespace troupe

#endif  // TROUPE_VALUE_H_
