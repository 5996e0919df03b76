# A user's project, on an installed Troupe.
cmake_minimum_required(VERSION 3.25)
project(installed C CXX)

find_package(troupe 1.0 REQUIRED)

foreach(name digit custom_op write_model)
  add_executable(${name} ../${name}.cc)
  target_link_libraries(${name} PRIVATE troupe::troupe)
endforeach()

find_package(Protobuf REQUIRED)
find_package(ONNX REQUIRED)
target_link_libraries(write_model PRIVATE onnx_proto)

add_executable(nnapi ../nnapi.c)
target_link_libraries(nnapi PRIVATE troupe::nnapi)
