# What the importers share with NNAPI, which needs no file format.
troupe_library(troupe_format_support einsum.cc emitter.cc quantized_values.cc shared_bytes.cc)
target_link_libraries(troupe_format_support PUBLIC troupe_graph)

troupe_library(troupe_formats default_registry.cc detection.cc folder.cc load.cc save.cc)
target_link_libraries(troupe_formats PUBLIC troupe_format_support)

# troupe_format(<NAME> <Debian packages> <whether they were found> <source globs>...)
#
# Adds the option TROUPE_WITH_<NAME>, which is on by default if the packages are there.
function(troupe_format name packages found)
  set(default OFF)
  if(found)
    set(default ON)
  endif()
  option(TROUPE_WITH_${name} "Include this file format; it needs ${packages}" ${default})
  if(NOT TROUPE_WITH_${name})
    return()
  elseif(NOT found)
    message(FATAL_ERROR "TROUPE_WITH_${name} needs ${packages}")
  endif()
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(troupe_formats PRIVATE ${sources})
  target_compile_definitions(troupe_formats PRIVATE TROUPE_WITH_${name})
endfunction()

# troupe_schema(<format>): troupe_<format>_schema, the header made from that format's schema.
function(troupe_schema format)
  set(schema ${CMAKE_CURRENT_SOURCE_DIR}/${format}/${format}_schema.fbs)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
  set(header ${generated}/${format}_schema_generated.h)
  set(target troupe_${format}_schema)
  add_custom_command(
    OUTPUT ${header}
    COMMAND flatbuffers::flatc --cpp --scoped-enums --no-warnings -o ${generated} ${schema}
    DEPENDS ${schema}
    VERBATIM)
  add_library(${target} INTERFACE ${header})
  target_include_directories(${target} SYSTEM INTERFACE ${generated})
  target_link_libraries(${target} INTERFACE
    $<IF:$<TARGET_EXISTS:flatbuffers::flatbuffers>,flatbuffers::flatbuffers,flatbuffers::flatbuffers_shared>)
  target_link_libraries(troupe_formats PRIVATE ${target})
endfunction()

# The package was renamed after FlatBuffers 2.0.
find_package(flatbuffers QUIET NAMES flatbuffers FlatBuffers Flatbuffers)
set(flatbuffers_packages "libflatbuffers-dev and flatbuffers-compiler")
troupe_format(TFLITE ${flatbuffers_packages} "${flatbuffers_FOUND}" tflite/*.cc)
if(TROUPE_WITH_TFLITE)
  troupe_schema(tflite)
endif()
troupe_format(NATIVE ${flatbuffers_packages} "${flatbuffers_FOUND}" native/*.cc)
if(TROUPE_WITH_NATIVE)
  troupe_schema(native)
endif()

# ONNX's package names protobuf's target without finding it.
find_package(Protobuf QUIET)
if(Protobuf_FOUND)
  find_package(ONNX QUIET)
endif()
troupe_format(ONNX "libonnx-dev and libprotobuf-dev" "${ONNX_FOUND}" onnx/*.cc onnx/rules/*.cc)
if(TROUPE_WITH_ONNX)
  target_link_libraries(troupe_formats PRIVATE
    $<IF:$<TARGET_EXISTS:ONNX::onnx_proto>,ONNX::onnx_proto,onnx_proto>)
endif()

# libzip's own CMake files insist on its command-line tools.
find_package(nlohmann_json QUIET)
find_package(PkgConfig QUIET)
if(nlohmann_json_FOUND AND PkgConfig_FOUND)
  pkg_check_modules(troupe_libzip QUIET IMPORTED_TARGET GLOBAL libzip)
endif()
troupe_format(NNPACKAGE "libzip-dev, nlohmann-json3-dev and pkg-config" "${troupe_libzip_FOUND}"
  nnpackage/*.cc)
if(TROUPE_WITH_NNPACKAGE)
  target_link_libraries(troupe_formats PRIVATE PkgConfig::troupe_libzip nlohmann_json::nlohmann_json)
endif()
