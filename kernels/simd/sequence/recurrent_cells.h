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
  float* gates;            // Those plus the products with r; a Gru's candidate has only the latter.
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
