find_package(Catch2 REQUIRED)

# Tests are compiled for a short build, not for speed; the library under test is as it ships.
troupe_library(troupe_test_support support/*.cc)
target_link_libraries(troupe_test_support PUBLIC troupe_executor troupe_formats Catch2::Catch2WithMain)
target_compile_options(troupe_test_support PRIVATE -O1)
target_compile_definitions(troupe_test_support PUBLIC
  CATCH_CONFIG_DISABLE_MATCHERS)

# Objects, because nothing refers to what they define, and an archive's would be left out.
add_library(troupe_suppressions OBJECT suppressions.cc)
troupe_configure(troupe_suppressions)

# troupe_test(<name> <source globs>...): the program <name>_test.
function(troupe_test name)
  troupe_program(${name}_test ${ARGN})
  target_link_libraries(${name}_test PRIVATE troupe_test_support troupe_suppressions)
  target_compile_options(${name}_test PRIVATE -O0)
  # The others work on one thread, and would only lengthen the build.
  if(TROUPE_SANITIZERS STREQUAL "thread" AND NOT name MATCHES "^(actor|control|executor|flow|generation|service|nnapi|tokenizer)$")
    set_target_properties(${name}_test PROPERTIES EXCLUDE_FROM_ALL ON)
    return()
  endif()
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES TIMEOUT 900 ENVIRONMENT TROUPE_SOURCE_DIR=${PROJECT_SOURCE_DIR})
endfunction()

# troupe_output_test(<name> <program> <regular expression> [<argument>...]): the program succeeds,
# and prints a match.
function(troupe_output_test name program pattern)
  add_test(NAME ${name}
    COMMAND ${PROJECT_SOURCE_DIR}/test/expect_output "${pattern}" $<TARGET_FILE:${program}> ${ARGN})
endfunction()

troupe_test(actor actor/*.cc actor/*/*.cc)
troupe_test(graph graph/base/*.cc graph/builder/*.cc)

if(TROUPE_WITH_TFLITE)
  troupe_test(tflite graph/formats/tflite/*.cc)
  target_link_libraries(tflite_test PRIVATE troupe_tflite_schema)
endif()

if(TROUPE_WITH_ONNX)
  troupe_test(onnx graph/formats/onnx/*.cc)
endif()

if(TROUPE_WITH_GGUF)
  troupe_test(gguf graph/formats/gguf/*.cc)
endif()

if(TROUPE_WITH_NATIVE)
  troupe_test(native graph/formats/native/*.cc)
  target_compile_definitions(native_test PRIVATE
    TROUPE_KEPT_FILES="${CMAKE_CURRENT_SOURCE_DIR}/graph/formats/native")
endif()

# Packages, and the other tests that need every format.
if(TROUPE_WITH_NNPACKAGE AND TROUPE_WITH_NATIVE AND TROUPE_WITH_ONNX AND TROUPE_WITH_TFLITE)
  troupe_test(nnpackage graph/formats/nnpackage/*.cc graph/formats/*.cc
    graph/formats/onnx/writer.cc graph/formats/tflite/model_writer.cc)
  target_link_libraries(nnpackage_test PRIVATE troupe_tflite_schema PkgConfig::troupe_libzip)
  if(TROUPE_SANITIZERS)
    target_compile_definitions(nnpackage_test PRIVATE TROUPE_SANITIZED)
  endif()
endif()

if(TROUPE_WITH_TOKENIZER)
  troupe_test(tokenizer graph/tokenizer/*.cc)
  target_link_libraries(tokenizer_test PRIVATE troupe_tokenizer nlohmann_json::nlohmann_json)
  if(NOT TROUPE_SANITIZERS)
    troupe_program(tokenizer_driver peers/tokenizer_driver.cc)
    target_link_libraries(tokenizer_driver PRIVATE troupe nlohmann_json::nlohmann_json)
  endif()
endif()

troupe_test(passes graph/passes/*.cc)
troupe_test(kernels kernels/*.cc kernels/common/*.cc kernels/tiling/*.cc)
troupe_test(linear kernels/linear/*.cc)
troupe_test(math kernels/math/*.cc)
troupe_test(movement kernels/movement/*.cc)
troupe_test(quantized kernels/quantized/*.cc)
if(CMAKE_CROSSCOMPILING_EMULATOR MATCHES "^qemu-aarch64")
  # The toolchain's emulated core lacks the dot-product instructions. QEMU takes the last -cpu.
  foreach(name linear quantized)
    add_test(NAME ${name}_with_dot_products
      COMMAND ${CMAKE_CROSSCOMPILING_EMULATOR} -cpu cortex-a76 $<TARGET_FILE:${name}_test>)
    set_tests_properties(${name}_with_dot_products PROPERTIES FAIL_REGULAR_EXPRESSION "UNTESTED")
  endforeach()
endif()
troupe_test(executor executor/actors/*.cc executor/admission/*.cc executor/batching/*.cc
  executor/engine/*.cc executor/memory/*.cc executor/metrics/*.cc executor/plan/*.cc
  executor/request/*.cc executor/trace/*.cc)
target_link_libraries(executor_test PRIVATE TBB::tbb nlohmann_json::nlohmann_json)
troupe_test(control executor/control/*.cc)
troupe_test(flow executor/flow/*.cc)
troupe_test(generation executor/generation/*.cc)
# On the public API alone.
troupe_test(service executor/service/*.cc)
target_link_libraries(service_test PRIVATE TBB::tbb)
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(service_test PRIVATE TROUPE_EMULATED)
endif()
# It replaces malloc and new, and so is a program of its own.
troupe_test(allocation executor/allocation/*.cc)

troupe_program(soak soak/*.cc)
target_link_libraries(soak PRIVATE troupe troupe_suppressions absl::strings absl::str_format)
target_compile_options(soak PRIVATE -O1)
if(TROUPE_SANITIZERS)
  target_compile_definitions(soak PRIVATE TROUPE_SANITIZED)
endif()
# It judges the memory of its process, which under an emulator is mostly the emulator's.
if(NOT CMAKE_CROSSCOMPILING)
  add_test(NAME soak COMMAND soak 3)
  set_tests_properties(soak PROPERTIES TIMEOUT 900)
endif()

# The models do not depend on how the library is built, so one build checks them.
if(NOT TROUPE_SANITIZERS AND NOT CMAKE_CROSSCOMPILING)
  add_test(NAME models COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/models/check)
  set_tests_properties(models PROPERTIES TIMEOUT 900 SKIP_REGULAR_EXPRESSION "^SKIPPED")
endif()

if(TROUPE_BUILD_NNAPI)
  troupe_test(nnapi executor/nnapi/*.cc)
  target_link_libraries(nnapi_test PRIVATE neuralnetworks)
  add_test(NAME nnapi_exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/executor/nnapi/check_exports
    $<TARGET_FILE:neuralnetworks> ${PROJECT_SOURCE_DIR}/executor/nnapi/include)
endif()

if(TARGET nnpackage_test AND TARGET troupe_npy)
  add_subdirectory(fuzz)
endif()

if(TARGET troupe_cli AND TROUPE_WITH_TFLITE AND TROUPE_WITH_NATIVE AND TROUPE_WITH_NNPACKAGE)
  troupe_test(tools tools/*.cc graph/formats/onnx/writer.cc graph/formats/tflite/model_writer.cc)
  target_link_libraries(tools_test PRIVATE
    troupe_npy troupe_tflite_schema nlohmann_json::nlohmann_json)
  target_compile_definitions(tools_test PRIVATE
    TROUPE_PROGRAM="$<TARGET_FILE:troupe_cli>" $<$<BOOL:${TROUPE_WITH_ONNX}>:TROUPE_WITH_ONNX>)
  if(TROUPE_SANITIZERS)
    target_compile_definitions(tools_test PRIVATE TROUPE_SANITIZED)
  endif()
  add_dependencies(tools_test troupe_cli)
  set_tests_properties(tools PROPERTIES COST 100)  # The longest starts first.
endif()

if(NOT TROUPE_SANITIZERS)
  add_subdirectory(packaging)
endif()

if(TROUPE_BUILD_EXAMPLES)
  add_subdirectory(docs)
  troupe_output_test(features_example features "with [1-9][0-9][0-9] corners")
  troupe_output_test(logs_example logs "203.0.113.6 +score 1.00")
  troupe_output_test(stages_example stages "18446744073709551557: DEADLINE_EXCEEDED")
  if(TROUPE_BUILD_NNAPI)
    troupe_output_test(nnapi_example nnapi "0 xor 1 = 1\n1 xor 0 = 1\n1 xor 1 = 0$")
  endif()
endif()
