#include "test/support/seeds.h"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <mutex>
#include <set>
#include <string>
#include <utility>

#include "graph/base/status.h"
#include "graph/ir/ir.h"
#include "test/support/files.h"
#include "troupe/save.h"

namespace troupe::test {
namespace {

constexpr size_t kMaxSeedBytes = 64 << 10;
constexpr size_t kMaxFallbackBytes = 1 << 10;

const char* SeedFolder() { return std::getenv("TROUPE_SEEDS"); }

// Its operators, with their choices and what is known of their operands. Large weights select other
// kernels.
std::string KindOfSeed(const GraphIr& graph) {
  std::string kind;
  for (const Node& node : graph.nodes) {
    kind += node.op_name();
    for (const Attribute& attribute : node.attributes)
      kind += node.attributes.String(attribute.name);
    for (const ValueId id : node.inputs) {
      if (id == kNoValue) continue;
      const ValueInfo& operand = graph.values[id];
      kind += Cat(operand.type.dtype, operand.is_constant() + operand.type.shape().has_value(),
                  std::bit_width(operand.constant.size_bytes() >> 8));
    }
  }
  return kind;
}

}  // namespace

void KeepSeed(std::string_view reader, std::string_view file) {
  if (SeedFolder() == nullptr || file.size() > kMaxSeedBytes) return;
  const std::filesystem::path folder = std::filesystem::path(SeedFolder()) / reader;
  std::filesystem::create_directories(folder);
  std::ofstream(folder / Cat(std::hash<std::string_view>()(file)), std::ios::binary) << file;
}

void KeepSeed(const Graph& graph, absl::Span<const Tensor> inputs) {
  if (SeedFolder() == nullptr) return;
  static std::mutex mutex;
  static std::set<std::string> kinds;
  const std::lock_guard lock(mutex);
  GraphIr ir = GraphAccess::Ir(graph);
  if (!kinds.insert(KindOfSeed(ir)).second) return;
  for (size_t i = 0; i < std::min(inputs.size(), ir.inputs.size()); ++i) {
    if (inputs[i].size_bytes() > kMaxFallbackBytes) continue;
    ir.inputs[i].optional = true;
    ir.inputs[i].fallback = inputs[i];
  }
  const TemporaryFolder folder;
  if (Save(GraphAccess::Wrap(std::move(ir)), folder / "seed").ok())
    KeepSeed("troupe", ReadFile(folder / "seed"));
}

}  // namespace troupe::test
