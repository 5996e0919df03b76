#ifndef TROUPE_GRAPH_FORMATS_TFLITE_INTEGER_LSTM_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_INTEGER_LSTM_H_

#include <cstdint>

#include "graph/formats/tflite/lowering.h"

namespace troupe::tflite {

// The positions of UNIDIRECTIONAL_SEQUENCE_LSTM's inputs. Weights and biases come in the order
// input, forget, candidate, output; peepholes likewise, with none for the candidate.
enum LstmInput : uint8_t {
  kLstmWeights = 1,
  kLstmRecurrentWeights = 5,
  kLstmPeepholes = 9,
  kLstmBiases = 12,
  kLstmProjection = 16,
  kLstmOutputState = 18,
  kLstmCellState = 19,
  kLstmLayerNorms = 20,
  kLstmInputCount = 24,
};

// Whether the layer is quantised throughout, with four gates, tanh and no peepholes.
bool IsIntegerLstm(Operator& op);

// Lowers a layer for which IsIntegerLstm holds. It rounds and saturates within each step, which the
// Lstm operator cannot do, so each step is built from smaller operators. The weights stay 8-bit.
Lowered LowerIntegerLstm(Operator& op);

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_INTEGER_LSTM_H_
