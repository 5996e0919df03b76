// What a recurrent layer does for one sequence between its matrix products.
#ifndef TROUPE_KERNELS_SIMD_SEQUENCE_RECURRENT_CELLS_H_
#define TROUPE_KERNELS_SIMD_SEQUENCE_RECURRENT_CELLS_H_

#include <cstdint>

#include "graph/ops/layers/recurrent.h"
#include "kernels/common/isa.h"

namespace troupe::simd {

struct CellStep {
  const Recurrence* recurrence;
  int direction;
  int64_t hidden;
  const float* from_input;  // The products with w, a block for each gate.
  // `from_input` plus the products with r. A Gru's candidate gate has only the products with r.
  float* gates;
  const float* peepholes;  // May be null.
  float* h;
  float* c;
};

struct CellFunctions {
  static const CellFunctions& For(Isa isa);

  // Activates a Gru's first two gates, and leaves reset * h in place of the second, unless the
  // reset gate applies after the product.
  void (*open_gru_gates)(const CellStep&);
  // Updates h and c.
  void (*advance)(const CellStep&);
};

}  // namespace troupe::simd

#endif  // TROUPE_KERNELS_SIMD_SEQUENCE_RECURRENT_CELLS_H_
