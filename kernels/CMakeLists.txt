troupe_library(troupe_kernels *.cc reference/*.cc simd/*.cc)
target_link_libraries(troupe_kernels PUBLIC troupe_graph PRIVATE hwy::hwy)
# SSSE3 would add a fifth pass over every SIMD source for CPUs from before 2008.
target_compile_definitions(troupe_kernels PRIVATE HWY_DISABLED_TARGETS=HWY_SSSE3)

# Highway includes each SIMD source once per target, so none can share a translation unit.
file(GLOB simd_sources CONFIGURE_DEPENDS simd/*.cc)
set_source_files_properties(${simd_sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
