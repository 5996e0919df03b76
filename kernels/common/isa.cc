#include "kernels/common/isa.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "graph/base/status.h"
#include "hwy/targets.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

namespace troupe {
namespace {

struct NamedIsa {
  std::string_view name;
  Isa isa;
};

// Arm has one target, which Highway names by the extensions that the compiler was told of.
constexpr int64_t kNeon = HWY_ARCH_ARM ? HWY_STATIC_TARGET : HWY_NEON;

constexpr NamedIsa kNamedIsas[] = {
    {"avx512vnni", {HWY_AVX3, true}},  //
    {"avx512", {HWY_AVX3}},            //
    {"avx2vnni", {HWY_AVX2, true}},    //
    {"avx2", {HWY_AVX2}},              //
    {"sse4", {HWY_SSE4}},              //
    {"neon", {kNeon}},                 //
    {"baseline", {HWY_STATIC_TARGET}},
};

// Of a target that the CPU has.
bool CpuHasVnni([[maybe_unused]] int64_t highway_target) {
#if HWY_ARCH_X86
  unsigned eax = 0, ebx = 0, ecx = 0, edx = 0;
  if (highway_target == HWY_AVX3) {
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) != 0 && (ecx & bit_AVX512VNNI) != 0;
  }
  if (highway_target == HWY_AVX2) {
    return __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) != 0 && (eax & bit_AVXVNNI) != 0;
  }
#endif
  return false;
}

// Highway gives better targets lower bits.
bool IsWithin(Isa isa, Isa limit) {
  return isa.highway_target >= limit.highway_target && (limit.has_vnni || !isa.has_vnni);
}

// On Arm there is no choice. Asked on a CPU without AES, which no kernel uses, Highway 1.0.3 would
// print a warning and deny NEON.
int64_t UsableTargets() {
  return HWY_ARCH_ARM ? HWY_TARGETS : hwy::SupportedTargets() & HWY_TARGETS;
}

std::vector<Isa> DetectIsas() {
  std::vector<Isa> isas;
  for (int64_t rest = UsableTargets(); rest != 0; rest &= rest - 1) {
    const int64_t target = rest & -rest;
    if (CpuHasVnni(target)) isas.push_back({target, /*has_vnni=*/true});
    isas.push_back({target});
  }
  return isas;
}

}  // namespace

std::string_view Isa::name() const {
  const auto* named = std::ranges::find_if(kNamedIsas, [this](const NamedIsa& named) {
    return named.isa.has_vnni == has_vnni && named.isa.highway_target == highway_target;
  });
  return named != std::end(kNamedIsas) ? named->name : hwy::TargetName(highway_target);
}

std::vector<Isa> SupportedIsas() {
  // Asking the CPU is slow in a virtual machine.
  static const auto* const isas = new std::vector<Isa>(DetectIsas());
  return *isas;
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
  const auto within =
      std::ranges::find_if(isas, [&](Isa isa) { return IsWithin(isa, named->isa); });
  return within != isas.end() ? *within : isas.back();
}

}  // namespace troupe
