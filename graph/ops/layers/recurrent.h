// What the attributes of Lstm, Gru and Rnn mean, for inference and kernels alike.
#ifndef TROUPE_GRAPH_OPS_LAYERS_RECURRENT_H_
#define TROUPE_GRAPH_OPS_LAYERS_RECURRENT_H_

#include <array>
#include <cstdint>

#include "absl/status/statusor.h"
#include "troupe/attributes.h"

namespace troupe {

enum class Cell : uint8_t { kRnn, kGru, kLstm };

// The number of gates. The weights w and r have `hidden` rows for each.
constexpr int GateCount(Cell cell) { return cell == Cell::kLstm ? 4 : cell == Cell::kGru ? 3 : 1; }

struct RecurrentOperand {
  enum Index : uint8_t { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kPeepholes };
};

struct GateFunction {
  enum Kind : uint8_t {
    kSigmoid,
    kTanh,
    kRelu,
    kAffine,
    kLeakyRelu,
    kThresholdedRelu,
    kScaledTanh,
    kHardSigmoid,
    kElu,
    kSoftsign,
    kSoftplus
  };

  Kind kind = kSigmoid;
  float alpha = 0;
  float beta = 0;
};

struct Recurrence {
  static absl::StatusOr<Recurrence> Of(Cell cell, const Attributes& attributes);

  bool runs_backwards(int direction) const { return reverse || direction == 1; }

  Cell cell = Cell::kRnn;
  int directions = 1;
  bool reverse = false;
  bool input_forget = false;
  bool linear_before_reset = false;
  // Bounds on the gates' inputs and on the cell state. Each is infinite if it was not set.
  float clip = 0;
  float cell_clip = 0;
  // For each direction, the activation functions that ONNX calls f, g and h.
  std::array<std::array<GateFunction, 3>, 2> functions;
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_OPS_LAYERS_RECURRENT_H_
