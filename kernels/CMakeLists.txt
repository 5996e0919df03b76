troupe_library(troupe_kernels *.cc reference/*.cc simd/*.cc)
target_link_libraries(troupe_kernels PUBLIC troupe_graph PRIVATE hwy::hwy)
# SSSE3 would add a fifth pass over every SIMD source for CPUs from before 2008.
set(disabled_targets HWY_SSSE3)
if(NOT CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Register tiles are arrays of vectors, which need a size that is known when compiling.
  set(disabled_targets "(HWY_SVE+HWY_SVE2+HWY_SVE_256+HWY_SVE2_128+HWY_RVV)")
endif()
target_compile_definitions(troupe_kernels PRIVATE "HWY_DISABLED_TARGETS=${disabled_targets}")

# Highway includes each SIMD source once per target, so none can share a translation unit.
file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
