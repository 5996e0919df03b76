# Every build of the tests compiles these sources, so that they keep up with the library. Only the
# `fuzz` preset has the flags that make a program of them.
file(GLOB sources CONFIGURE_DEPENDS *.cc)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize-coverage")
  add_executable(fuzzer ${sources})
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
  # The mutators are not under test, and would only slow the search.
  target_compile_options(fuzzer PRIVATE -fno-sanitize-coverage=inline-8bit-counters,pc-table)
elseif(NOT TROUPE_SANITIZERS)
  add_library(fuzzer OBJECT ${sources})
  target_compile_options(fuzzer PRIVATE -O0)
  set_target_properties(fuzzer PROPERTIES UNITY_BUILD ON)
else()
  return()
endif()
troupe_configure(fuzzer)
troupe_expose_layer(fuzzer PRIVATE)
target_compile_definitions(fuzzer PRIVATE TROUPE_FORMATS="${PROJECT_SOURCE_DIR}/graph/formats")
target_link_libraries(fuzzer PRIVATE
  troupe_executor troupe_npy troupe_native_schema troupe_tflite_schema ${troupe_onnx_proto}
  $<IF:$<TARGET_EXISTS:flatbuffers::flatbuffers>,flatbuffers::flatbuffers,flatbuffers::flatbuffers_shared>)
