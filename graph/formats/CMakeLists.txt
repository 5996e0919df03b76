# The package was renamed after FlatBuffers 2.0.
find_package(flatbuffers REQUIRED NAMES flatbuffers FlatBuffers Flatbuffers)

set(tflite_schema ${CMAKE_CURRENT_SOURCE_DIR}/tflite/tflite_schema.fbs)
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
add_custom_command(
  OUTPUT ${generated}/tflite_schema_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums --no-warnings -o ${generated} ${tflite_schema}
  DEPENDS ${tflite_schema}
  VERBATIM)
add_library(troupe_tflite_schema INTERFACE ${generated}/tflite_schema_generated.h)
target_include_directories(troupe_tflite_schema SYSTEM INTERFACE ${generated})
target_link_libraries(troupe_tflite_schema INTERFACE
  $<IF:$<TARGET_EXISTS:flatbuffers::flatbuffers>,flatbuffers::flatbuffers,flatbuffers::flatbuffers_shared>)

troupe_library(troupe_formats *.cc tflite/*.cc)
target_link_libraries(troupe_formats PUBLIC troupe_graph PRIVATE troupe_tflite_schema)

# ONNX's package names protobuf's target without finding it.
find_package(Protobuf QUIET)
set(onnx_found OFF)
if(Protobuf_FOUND)
  find_package(ONNX QUIET)
  if(ONNX_FOUND)
    set(onnx_found ON)
  endif()
endif()
option(TROUPE_WITH_ONNX "Read ONNX models; needs libonnx and protobuf" ${onnx_found})
if(TROUPE_WITH_ONNX)
  if(NOT onnx_found)
    message(FATAL_ERROR "TROUPE_WITH_ONNX needs libonnx-dev and libprotobuf-dev")
  endif()
  file(GLOB onnx_sources CONFIGURE_DEPENDS onnx/*.cc onnx/rules/*.cc)
  target_sources(troupe_formats PRIVATE ${onnx_sources})
  target_compile_definitions(troupe_formats PRIVATE TROUPE_WITH_ONNX)
  if(TARGET ONNX::onnx_proto)
    target_link_libraries(troupe_formats PRIVATE ONNX::onnx_proto)
  else()
    target_link_libraries(troupe_formats PRIVATE onnx_proto)
  endif()
endif()
