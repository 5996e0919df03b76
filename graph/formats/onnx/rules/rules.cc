#include "graph/formats/onnx/rules/rules.h"

namespace troupe::onnx {
namespace {

constexpr absl::Span<const Rule> (*kRuleFamilies[])() = {
    AttentionRules,           //
    ControlFlowRules,         //
    ConversionRules,          //
    ConvolutionRules,         //
    ElementwiseRules,         //
    FeatureRules,             //
    GeneratorRules,           //
    GroupedAttentionRules,    //
    ImageRules,               //
    IndexingRules,            //
    IntegerProductRules,      //
    LinearAttentionRules,     //
    LossRules,                //
    MatrixRules,              //
    MicrosoftAttentionRules,  //
    MicrosoftBlockRules,      //
    MicrosoftLayerRules,      //
    NormalizationRules,       //
    OptionalRules,            //
    PackingRules,             //
    PredictorRules,           //
    QLinearRules,             //
    RecurrentRules,           //
    ReductionRules,           //
    SequenceRules,            //
    ShapeRules,               //
    SignalRules,              //
    SupportVectorRules,       //
    TextRules,                //
};

}  // namespace

const Rule* FindRule(std::string_view op) {
  for (const auto family : kRuleFamilies) {
    for (const Rule& rule : family()) {
      if (rule.op == op) return &rule;
    }
  }
  return nullptr;
}

Lowered SameOp(Lowering& n) { return n.Op(n.op(), n.InputsFrom(0)); }

}  // namespace troupe::onnx
