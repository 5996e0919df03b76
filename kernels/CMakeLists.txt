troupe_library(troupe_kernels common/*.cc reference/*.cc reference/*/*.cc *.cc)
troupe_sources(troupe_kernels simd/*.cc simd/*/*.cc)
troupe_sources(troupe_kernels paged/*.cc)
troupe_sources(troupe_kernels text/*.cc)
target_link_libraries(troupe_kernels PUBLIC troupe_graph PRIVATE hwy::hwy)
if(TROUPE_WITH_UNICODE)
  target_link_libraries(troupe_kernels PRIVATE PkgConfig::troupe_unicode)
  set_source_files_properties(text/unicode.cc PROPERTIES COMPILE_DEFINITIONS TROUPE_WITH_UNICODE)
endif()
# Each of Highway's targets is a pass over every SIMD source. Better targets have lower bits.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # No kernel needs a target past plain AVX-512, and SSSE3 is for CPUs from before 2008.
  target_compile_definitions(troupe_kernels PRIVATE "HWY_DISABLED_TARGETS=(HWY_AVX3-1+HWY_SSSE3)")
else()
  # Only NEON, which all have: register tiles are arrays of vectors, and SVE's have no size.
  target_compile_definitions(troupe_kernels PRIVATE
    HWY_COMPILE_ONLY_STATIC "HWY_DISABLED_TARGETS=(HWY_NEON-1)")
endif()
