# A user's project that fetches Troupe from REPOSITORY, and has strong opinions of its own.
cmake_minimum_required(VERSION 3.25)
project(parent CXX)
include(FetchContent)
enable_testing()

set(CMAKE_CXX_STANDARD 17)
add_compile_options(-Wall -Wpedantic -Werror -Werror=float-equal -fno-exceptions -ffast-math
  ${PARENT_OPTIONS})

# It has found Abseil, and has targets of its own making for protobuf and oneTBB.
find_package(absl REQUIRED)
add_library(our_protobuf INTERFACE)
target_link_libraries(our_protobuf INTERFACE -lprotobuf)
add_library(protobuf::libprotobuf ALIAS our_protobuf)
add_library(our_tbb INTERFACE)
target_link_libraries(our_tbb INTERFACE -ltbb)
add_library(TBB::tbb ALIAS our_tbb)
foreach(package absl Protobuf TBB)
  set(CMAKE_DISABLE_FIND_PACKAGE_${package} ON)
endforeach()

# The settings that a whole build shares.
function(get_settings result)
  get_cmake_property(names CACHE_VARIABLES)
  list(FILTER names INCLUDE REGEX "^(BUILD|CMAKE|CPACK)_")
  foreach(name ${names})
    list(APPEND settings "${name}=$CACHE{${name}}")
  endforeach()
  set(${result} ${settings} PARENT_SCOPE)
endfunction()

get_settings(before)
FetchContent_Declare(troupe GIT_REPOSITORY ${REPOSITORY} GIT_TAG main)
FetchContent_MakeAvailable(troupe)
get_settings(changed)
list(REMOVE_ITEM changed ${before})
if(changed)
  message(FATAL_ERROR "Troupe has set ${changed}")
endif()

get_directory_property(folders DIRECTORY ${troupe_SOURCE_DIR} SUBDIRECTORIES)
list(TRANSFORM folders REPLACE "^.*/" "")
if(NOT folders STREQUAL "actor;graph;kernels;executor")
  message(FATAL_ERROR "Troupe builds more than its library: ${folders}")
endif()

foreach(name digit custom_op)
  add_executable(${name} ../${name}.cc)
  target_link_libraries(${name} PRIVATE troupe::troupe)
endforeach()
install(TARGETS digit DESTINATION bin)
