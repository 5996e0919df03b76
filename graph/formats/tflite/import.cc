#include <vector>

#include "graph/formats/common/importer.h"
#include "graph/formats/tflite/model/model.h"
#include "graph/formats/tflite/survey.h"
#include "graph/formats/tflite/translator.h"

namespace troupe {
namespace {

// Names each free dimension of an input, so that the passes can tell when two tensors have the same
// size. The file does not say that any two inputs agree, so all the names differ.
TensorType WithFreeDimsNamed(const Port& input) {
  TensorType type = input.type;
  for (size_t axis = 0; type.dims && axis < type.dims->size(); ++axis) {
    Dim& dim = (*type.dims)[axis];
    if (dim == Dim()) dim = Cat(input.name, "_dim", axis);
  }
  return type;
}

}  // namespace

absl::StatusOr<Graph> ImportTflite(const ModelFile& file, const LoadOptions& options,
                                   ModelSummary& summary) {
  TROUPE_ASSIGN_OR_RETURN(tflite::Model model, tflite::Model::Verify(file.contents));
  TROUPE_ASSIGN_OR_RETURN(const int entry, tflite::Survey(model, options, summary));
  TROUPE_RETURN_IF_ERROR(summary.CheckSupported());
  TROUPE_RETURN_IF_ERROR(OverrideDims(options, summary.inputs));

  tflite::Translator translator(model, BuilderOptionsOf(options));
  GraphBuilder builder = translator.NewBuilder();
  std::vector<Value> inputs;
  inputs.reserve(summary.inputs.size());
  for (const Port& input : summary.inputs) {
    inputs.push_back(builder.Input(input.name, WithFreeDimsNamed(input)));
  }
  TROUPE_RETURN_IF_ERROR(builder.status());
  TROUPE_ASSIGN_OR_RETURN(const Values outputs, translator.Inline(entry, builder, inputs));
  translator.variables().Finish(builder);
  return tflite::FinishWith(builder, outputs, summary.outputs);
}

}  // namespace troupe
