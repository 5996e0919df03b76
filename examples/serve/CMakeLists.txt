# Debian packages the plugin apart, and without it gRPC's CMake files stop the configuration.
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin)
if(GRPC_CPP_PLUGIN)
  find_package(gRPC CONFIG QUIET)
endif()
pkg_check_modules(serve_libraries QUIET IMPORTED_TARGET libmicrohttpd>=0.9.75 simdjson prometheus-cpp-core)
if(NOT gRPC_FOUND OR NOT serve_libraries_FOUND)
  message(STATUS "The serve example is left out: it needs libgrpc++-dev, protobuf-compiler-grpc, "
    "libmicrohttpd-dev, libsimdjson-dev and prometheus-cpp-dev")
  return()
endif()

set(generated inference.pb.h inference.pb.cc inference.grpc.pb.h inference.grpc.pb.cc)
list(TRANSFORM generated PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_command(
  OUTPUT ${generated}
  COMMAND protobuf::protoc --plugin=protoc-gen-grpc=${GRPC_CPP_PLUGIN} --cpp_out=. --grpc_out=.
          -I ${CMAKE_CURRENT_SOURCE_DIR}/grpc inference.proto
  DEPENDS grpc/inference.proto
  VERBATIM)
add_custom_target(troupe_example_protocol_sources DEPENDS ${generated})

# Generated code is kept from the project's warnings, and from clang-tidy.
add_library(troupe_example_protocol STATIC ${generated})
add_dependencies(troupe_example_protocol troupe_example_protocol_sources)
set_target_properties(troupe_example_protocol PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_compile_features(troupe_example_protocol PUBLIC cxx_std_20)
target_include_directories(troupe_example_protocol SYSTEM PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(troupe_example_protocol PUBLIC gRPC::grpc++ protobuf::libprotobuf)

# Each folder is one unit, so each library's headers are compiled once.
troupe_program(serve core/*.cc serve.cc)
troupe_sources(serve grpc/*.cc)
troupe_sources(serve http/*.cc)
target_compile_definitions(serve PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
target_link_libraries(serve PRIVATE
  troupe_example_common troupe_example_embedder troupe_example_protocol PkgConfig::serve_libraries
  nlohmann_json::nlohmann_json absl::flags absl::flags_parse absl::str_format)
if(TROUPE_SANITIZERS STREQUAL "thread")
  # Abseil's flags use a fence, which ThreadSanitizer cannot see. Only the main thread reads them.
  target_compile_options(serve PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-error=tsan>)
  target_sources(serve PRIVATE ${PROJECT_SOURCE_DIR}/test/peers/serve/grpc_handoffs.cc
    ${PROJECT_SOURCE_DIR}/test/suppressions.cc)
endif()
