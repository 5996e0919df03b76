// Damaged files must give an error or a graph that runs, and nothing worse.
#include <algorithm>
#include <string>
#include <vector>

#include "graph/base/size_limits.h"
#include "graph/ir/ir.h"
#include "test/graph/formats/tflite/operator_cases.h"
#include "test/support/ops.h"

namespace troupe::test {
namespace {

std::vector<FedModel> ModelsToDamage() {
  std::vector<FedModel> models;
  for (const auto family : {ElementwiseCases, ReductionCases, LinearCases, RecurrentCases,
                            SpatialCases, ShapeCases, RegionCases, IndexingCases, RareCases}) {
    for (const OperatorCase& example : family()) {
      models.push_back(ModelOf(example, Feed::kConstants));
      models.push_back(ModelOf(example, Feed::kInputs));
    }
  }
  models.insert(models.end(), 10, QuantizedConvolution());
  models.insert(models.end(), 10, RunningSum());
  SubgraphSpec sparse;
  sparse.outputs = {sparse.Declare({.shape = {2, 4},
                                    .data = std::string(16, '@'),
                                    .traversal_order = {0, 1, 2},
                                    .block_map = {1},
                                    .levels = {{2}, {0, {0, 1, 2}, {1, 0}}, {2}}})};
  models.insert(models.end(), 20, {{.subgraphs = {sparse}, .outside_misalignment = 1}});
  return models;
}

// Damage can give a sound model with tensors of up to the size limit, which is slow to run.
bool IsQuickToRun(const Graph& graph, bool is_fed) {
  return std::ranges::all_of(GraphAccess::Ir(graph).values, [&](const ValueInfo& value) {
    const std::optional<Shape> shape = value.type.shape();
    return shape ? CheckedSize(value.type.dtype, *shape).value_or(0) < 10'000 : is_fed;
  });
}

TEST_CASE("Truncated files are refused") {
  const std::string file = ModelOf(LinearCases()[0], Feed::kInputs).model.Serialize();
  // The last bytes may be padding.
  for (size_t length = 0; length + 8 < file.size(); ++length) {
    const Tensor bytes =
        OnGuardedPages(Tensor::FromVector(std::vector<uint8_t>(file.data(), file.data() + length)));
    REQUIRE_FALSE(LoadFromMemory({bytes.data<std::byte>(), length}).ok());
  }
}

TEST_CASE("Files with changed bytes are refused or run") {
  Random random(1);
  int refused = 0;
  int ran = 0;
  for (const FedModel& fed : ModelsToDamage()) {
    const std::string sound = fed.model.Serialize();
    for (int round = 0; round < 40; ++round) {
      std::string file = sound;
      for (int64_t changes = random.Int(1, 3); changes > 0; --changes) {
        file[random.Int(0, std::ssize(file) - 1)] =
            static_cast<char>(random.Pick<int64_t>({0, 1, 2, 127, 128, 255, random.Int(0, 255)}));
      }
      const absl::StatusOr<Graph> graph = LoadBytes(file);
      // kUnknown would mean that an exception was caught.
      REQUIRE(graph.status().code() != absl::StatusCode::kUnknown);
      refused += !graph.ok();
      ran += graph.ok() && IsQuickToRun(*graph, !fed.inputs.empty()) &&
             Interpret(*graph, fed.inputs).ok();
    }
  }
  CHECK(refused > 1000);
  CHECK(ran > 1000);
}

}  // namespace
}  // namespace troupe::test
