// Which kernels run, on this CPU and under TROUPE_MAX_ISA.
#include "kernels/common/isa.h"

#include <cstdint>
#include <cstdlib>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/simd/gemm/gemm_tiles.h"
#include "test/support/check.h"

namespace troupe::test {
namespace {

std::vector<std::string> SupportedIsaNames() {
  std::vector<std::string> names;
  for (const Isa isa : SupportedIsas()) names.emplace_back(isa.name());
  return names;
}

absl::StatusOr<Isa> ChooseIsaUpTo(const std::string& limit) {
  const char* const outer = std::getenv("TROUPE_MAX_ISA");
  const std::string restored = outer != nullptr ? outer : "";
  setenv("TROUPE_MAX_ISA", limit.c_str(), /*overwrite=*/1);
  absl::StatusOr<Isa> isa = ChooseIsa();
  setenv("TROUPE_MAX_ISA", restored.c_str(), /*overwrite=*/1);
  return isa;
}

TEST_CASE("the best instruction set that the CPU has is found") {
  const std::vector<std::string> names = SupportedIsaNames();
#if defined(__aarch64__)
  CHECK(names == std::vector<std::string>{"neon"});
#else
  if (__builtin_cpu_supports("avx512bw")) {
    CHECK(names.front() == (__builtin_cpu_supports("avx512vnni") ? "avx512vnni" : "avx512"));
  } else if (__builtin_cpu_supports("avx2")) {
    CHECK(names.front().starts_with("avx2"));
  }
#endif
  CHECK(Must(ChooseIsaUpTo("")).name() == names.front());
}

TEST_CASE("each instruction set can be asked for, and gets kernels of its own width") {
  for (const std::string& name : SupportedIsaNames()) {
    INFO(name);
    const Isa isa = Must(ChooseIsaUpTo(name));
    CHECK(isa.name() == name);
    const int64_t lanes = simd::GemmTiles::For(isa).for_one_row.vector_columns;
    if (name == "baseline") {
      CHECK(lanes <= 4);  // It is SSE2 only where Highway has that.
    } else {
      CHECK(lanes == (name.starts_with("avx512") ? 16 : name.starts_with("avx2") ? 8 : 4));
    }
  }
}

TEST_CASE("AVX and AVX-512 are used only if the operating system saves their registers") {
  const auto allowed = [](const SavedRegisters& saved) {
    std::set<std::string_view> names;
    for (const Isa isa : CompiledIsas()) {
      if (saved.Allow(isa)) names.insert(isa.name());
    }
    return names;
  };
  const auto all_but = [](std::string_view prefix) {
    std::set<std::string_view> names;
    for (const Isa isa : CompiledIsas()) {
      if (!isa.name().starts_with(prefix)) names.insert(isa.name());
    }
    return names;
  };
  CHECK(allowed({.osxsave = true, .xcr0 = 0xe7}).size() == CompiledIsas().size());
  CHECK(allowed({.osxsave = false, .xcr0 = 0xe7}) == all_but("avx"));
  for (const uint64_t xcr0 : {0x1, 0x3, 0xe3, 0xe5}) {  // XMM or YMM is not saved.
    CHECK(allowed({.osxsave = true, .xcr0 = xcr0}) == all_but("avx"));
  }
  for (const uint64_t xcr0 : {0x7, 0x67, 0xa7, 0xc7}) {  // A part of AVX-512's state is not saved.
    CHECK(allowed({.osxsave = true, .xcr0 = xcr0}) == all_but("avx512"));
  }
}

TEST_CASE("TROUPE_MAX_ISA may name more than the CPU has, but not nonsense") {
  CHECK(Must(ChooseIsaUpTo("avx512vnni")).name() == SupportedIsaNames().front());
  CHECK(Must(ChooseIsaUpTo("neon")).name() == SupportedIsaNames().back());
  CHECK_ERROR(ChooseIsaUpTo("avx3"), "TROUPE_MAX_ISA", "'avx3'", "avx512", "neon");
}

}  // namespace
}  // namespace troupe::test
