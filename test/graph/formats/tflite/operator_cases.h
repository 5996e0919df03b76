// An example or more of each builtin operator, with outputs worked out from its definition.
#ifndef TROUPE_TEST_GRAPH_FORMATS_TFLITE_OPERATOR_CASES_H_
#define TROUPE_TEST_GRAPH_FORMATS_TFLITE_OPERATOR_CASES_H_

#include <vector>

#include "test/graph/formats/tflite/run_model.h"

namespace troupe::test {

std::vector<OperatorCase> ElementwiseCases();
std::vector<OperatorCase> ReductionCases();
std::vector<OperatorCase> LinearCases();
std::vector<OperatorCase> RecurrentCases();
std::vector<OperatorCase> SpatialCases();
std::vector<OperatorCase> ShapeCases();
std::vector<OperatorCase> RegionCases();
std::vector<OperatorCase> IndexingCases();
std::vector<OperatorCase> RareCases();

// Models of several parts.
FedModel QuantizedConvolution();
FedModel RunningSum();

// Values of options.
inline constexpr int kSame = 0;
inline constexpr int kValid = 1;
inline constexpr int kNoActivation = 0;
inline constexpr int kRelu = 1;
inline constexpr int kReluN1To1 = 2;
inline constexpr int kRelu6 = 3;
inline constexpr int kTanh = 4;

}  // namespace troupe::test

#endif  // TROUPE_TEST_GRAPH_FORMATS_TFLITE_OPERATOR_CASES_H_
