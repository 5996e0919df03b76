// Steps of the reference kernels on quantised tensors.
#ifndef TROUPE_KERNELS_REFERENCE_LAYERS_QUANTIZATION_H_
#define TROUPE_KERNELS_REFERENCE_LAYERS_QUANTIZATION_H_

#include <cstdint>

#include "troupe/tensor.h"

namespace troupe::reference {

// A set of scales or zero points. There may be none, one for the whole tensor, one for each index
// of the axes that start at `axis`, or one for each element.
class Spread {
 public:
  Spread(const Tensor& values, const Shape& over, int64_t axis, double fallback);
  explicit Spread(double value) : fallback_(value) {}

  // The value for element `index`.
  double operator[](int64_t index) const;
  // Writes the values for `count` elements from `first` on.
  void Read(int64_t first, int64_t count, double* to) const;
  bool is_uniform() const { return values_.size() <= 1; }

 private:
  Tensor values_;
  double fallback_;
  int64_t span_ = 1;  // How many consecutive elements share a value.
};

void QuantizeInto(const Tensor& x, const Spread& scales, const Spread& zero_points, bool ties_away,
                  Tensor& output);
void DequantizeInto(const Tensor& x, const Spread& scales, const Spread& zero_points,
                    Tensor& output);

}  // namespace troupe::reference

#endif  // TROUPE_KERNELS_REFERENCE_LAYERS_QUANTIZATION_H_
