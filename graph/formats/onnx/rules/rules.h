// The rules by which ONNX operators become Troupe's. Each family of operators has a file of its
// own: here, or in attention/, control/, ml/ or quantized/.
#ifndef TROUPE_GRAPH_FORMATS_ONNX_RULES_RULES_H_
#define TROUPE_GRAPH_FORMATS_ONNX_RULES_RULES_H_

#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "graph/formats/onnx/lowering/lowering.h"

namespace troupe::onnx {

// Null if the operator is not supported.
const Rule* FindRule(std::string_view op);

// For an operator without attributes that Troupe has under the same name.
Lowered SameOp(Lowering& n);

absl::Span<const Rule> AttentionRules();
absl::Span<const Rule> ControlFlowRules();
absl::Span<const Rule> ConversionRules();
absl::Span<const Rule> ConvolutionRules();
absl::Span<const Rule> ElementwiseRules();
absl::Span<const Rule> FeatureRules();
absl::Span<const Rule> GeneratorRules();
absl::Span<const Rule> GroupedAttentionRules();
absl::Span<const Rule> ImageRules();
absl::Span<const Rule> IndexingRules();
absl::Span<const Rule> IntegerProductRules();
absl::Span<const Rule> LinearAttentionRules();
absl::Span<const Rule> LossRules();
absl::Span<const Rule> MatrixRules();
absl::Span<const Rule> MicrosoftAttentionRules();
absl::Span<const Rule> MicrosoftBlockRules();
absl::Span<const Rule> MicrosoftLayerRules();
absl::Span<const Rule> NormalizationRules();
absl::Span<const Rule> OptionalRules();
absl::Span<const Rule> PackingRules();
absl::Span<const Rule> PredictorRules();
absl::Span<const Rule> QLinearRules();
absl::Span<const Rule> RecurrentRules();
absl::Span<const Rule> ReductionRules();
absl::Span<const Rule> SequenceRules();
absl::Span<const Rule> ShapeRules();
absl::Span<const Rule> SignalRules();
absl::Span<const Rule> SupportVectorRules();
absl::Span<const Rule> TextRules();

}  // namespace troupe::onnx

#endif  // TROUPE_GRAPH_FORMATS_ONNX_RULES_RULES_H_
