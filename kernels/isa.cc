#include "kernels/isa.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "graph/status.h"
#include "hwy/targets.h"

namespace troupe {
namespace {

struct NamedIsa {
  std::string_view name;
  int64_t highway_target;
};

// Highway gives better targets lower bits.
constexpr NamedIsa kNamedIsas[] = {
    {"avx512vnni", HWY_AVX3_DL}, {"avx512", HWY_AVX3}, {"avx2", HWY_AVX2},
    {"sse4", HWY_SSE4},          {"neon", HWY_NEON},   {"baseline", HWY_STATIC_TARGET},
};

}  // namespace

std::string_view Isa::name() const {
  const auto* named = std::ranges::find(kNamedIsas, highway_target, &NamedIsa::highway_target);
  return named != std::end(kNamedIsas) ? named->name : hwy::TargetName(highway_target);
}

std::vector<Isa> SupportedIsas() {
  // Asking the CPU is slow in a virtual machine.
  static const int64_t supported = hwy::SupportedTargets() & HWY_TARGETS;
  std::vector<Isa> isas;
  for (int64_t rest = supported; rest != 0; rest &= rest - 1) isas.push_back({rest & -rest});
  return isas;
}

absl::StatusOr<Isa> ChooseIsa() {
  const std::vector<Isa> isas = SupportedIsas();
  const char* const limit = std::getenv("TROUPE_MAX_ISA");
  if (limit == nullptr || *limit == '\0') return isas.front();
  const auto* named = std::ranges::find(kNamedIsas, limit, &NamedIsa::name);
  if (named == std::end(kNamedIsas)) {
    std::string names;
    for (const NamedIsa& isa : kNamedIsas) names += Cat(" ", isa.name);
    return Invalid("TROUPE_MAX_ISA is '", limit, "' but must be one of:", names);
  }
  const auto within = std::ranges::find_if(
      isas, [&](Isa isa) { return isa.highway_target >= named->highway_target; });
  return within != isas.end() ? *within : isas.back();
}

}  // namespace troupe
