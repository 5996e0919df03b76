# How Troupe's own targets are compiled. Nothing here reaches a parent project.

function(troupe_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 20
    CXX_EXTENSIONS OFF
    INSTALL_RPATH_USE_LINK_PATH ON
    ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
    RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  if(NOT PROJECT_IS_TOP_LEVEL)
    # A parent's flags come first. Its warnings are for its own code, and the rest would break ours.
    target_compile_options(${target} PRIVATE -w -fexceptions -frtti -fno-fast-math
      $<$<BOOL:${BUILD_SHARED_LIBS}>:-fvisibility=default>)
  endif()
  # Contraction is off so that a value's bits do not depend on which loop, unrolled or not, made it.
  target_compile_options(${target} PRIVATE
    -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off
    $<$<BOOL:${TROUPE_WARNINGS_AS_ERRORS}>:-Werror>)
  # GCC 12 reports these inside std::optional, std::string and InlinedVector, where they are false.
  target_compile_options(${target} PRIVATE
    $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized -Wno-restrict>)
  if(TROUPE_SANITIZERS)
    target_compile_options(${target} PRIVATE
      -fsanitize=${TROUPE_SANITIZERS} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    # Instrumented units are large, and GCC would spend a sixth of its time collecting garbage.
    target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1500000>)
    target_link_options(${target} PUBLIC -fsanitize=${TROUPE_SANITIZERS})
  endif()
endfunction()

# troupe_sources(<target> <source globs>...)
#
# Headers and their templates take most of a small source's compile time, so the sources of one call
# are compiled as one unit, and names in their anonymous namespaces must be unique. Unlike batches of
# a fixed size, these units stay valid in ccache when a file is added elsewhere.
function(troupe_sources target)
  file(GLOB sources CONFIGURE_DEPENDS ${ARGN})
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES
    UNITY_BUILD ${TROUPE_UNITY_BUILD} UNITY_BUILD_MODE GROUP)
  # The unit is named after the folder of the first glob.
  cmake_path(GET ARGV1 PARENT_PATH folder)
  cmake_path(GET folder FILENAME folder)
  string(MAKE_C_IDENTIFIER "${target}_${folder}" unit)
  foreach(source ${sources})
    # Highway includes such a source again for each instruction set, so it must stand alone.
    file(STRINGS ${source} is_per_target REGEX "hwy/foreach_target.h")
    if(NOT is_per_target)
      set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${unit})
    endif()
  endforeach()
endfunction()

# troupe_library(<target> <source globs>...): the library of the current folder.
#
# Headers are included by their path from the project's root, yet the root is on no include path.
# Each library exposes a folder that holds one link, to its own top folder, so a target sees only
# the layers that it links and a wrong-way include does not compile.
function(troupe_library target)
  add_library(${target} STATIC)
  troupe_sources(${target} ${ARGN})
  troupe_configure(${target})
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  troupe_expose_layer(${target} PUBLIC)
endfunction()

# troupe_program(<target> <source globs>...)
function(troupe_program target)
  add_executable(${target})
  troupe_sources(${target} ${ARGN})
  troupe_configure(${target})
  troupe_expose_layer(${target} PRIVATE)
endfunction()

# troupe_export_only(<target> <version script>). It does nothing to a static library.
function(troupe_export_only target script)
  # The engine's threads outlive any dlclose, so their code must too.
  target_link_options(${target} PRIVATE
    LINKER:--version-script=${script} LINKER:--as-needed LINKER:-z,nodelete)
  set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script})
endfunction()

function(troupe_expose_layer target visibility)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  string(REGEX MATCH "^[^/]+" layer ${folder})
  set(root ${PROJECT_BINARY_DIR}/layers/${layer})
  file(MAKE_DIRECTORY ${root})
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${layer} ${root}/${layer} SYMBOLIC)
  target_include_directories(${target} ${visibility} ${root})
endfunction()
