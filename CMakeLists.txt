cmake_minimum_required(VERSION 3.25)
project(troupe VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "An actor-based dataflow execution engine")

option(TROUPE_BUILD_TOOLS "Build the troupe command" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_BUILD_NNAPI "Build libneuralnetworks.so" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_BUILD_EXAMPLES "Build the examples" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_BUILD_TESTS "Build the tests" ${PROJECT_IS_TOP_LEVEL})
option(TROUPE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(TROUPE_WARNINGS_AS_ERRORS "Fail the build on a warning" ${PROJECT_IS_TOP_LEVEL})
set(TROUPE_SANITIZERS "" CACHE STRING "A value for -fsanitize=, or empty")

include(cmake/Targets.cmake)

find_package(Threads REQUIRED)
find_package(absl REQUIRED)
find_package(TBB REQUIRED)
find_package(hwy REQUIRED)

add_subdirectory(actor)
add_subdirectory(graph)
add_subdirectory(kernels)
add_subdirectory(executor)

# What users link: the whole library, and only its public headers.
add_library(troupe INTERFACE)
add_library(troupe::troupe ALIAS troupe)
target_include_directories(troupe INTERFACE graph/include executor/include)
target_compile_features(troupe INTERFACE cxx_std_20)
target_link_libraries(troupe INTERFACE
  $<LINK_ONLY:troupe_executor> $<LINK_ONLY:troupe_formats> troupe_public_dependencies)

if(TROUPE_BUILD_NNAPI)
  add_subdirectory(executor/nnapi)
endif()
if(TROUPE_BUILD_TOOLS)
  add_subdirectory(tools)
endif()
if(TROUPE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(TROUPE_BUILD_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(TROUPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(test)
endif()
