# The package is put together in python/troupe of the build folder: the module, beside links to the
# Python sources. pip takes only the module from there.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 3 CONFIG REQUIRED)

nanobind_add_module(troupe_python NB_DOMAIN troupe NB_SUPPRESS_WARNINGS NOSTRIP)
# nanobind's own sources compile faster as one unit, and are not ours to lint.
set_target_properties(nanobind-static PROPERTIES
  UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 EXPORT_COMPILE_COMMANDS OFF)
troupe_sources(troupe_python binding/*.cc)
troupe_configure(troupe_python)
troupe_expose_layer(troupe_python PRIVATE)
troupe_export_only(troupe_python ${CMAKE_CURRENT_SOURCE_DIR}/binding/exports.map)
target_link_libraries(troupe_python PRIVATE
  troupe_executor troupe_formats troupe_tokenizer absl::cord)
# Debian links its own NumPy's headers, which may be too old, into Python's folder.
target_include_directories(troupe_python SYSTEM BEFORE PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_compile_definitions(troupe_python PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")

set(package ${CMAKE_CURRENT_BINARY_DIR}/troupe)
set_target_properties(troupe_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/troupe
  troupe/*.py troupe/*.pyi troupe/py.typed troupe/capi)
foreach(source ${sources})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/troupe/${source} ${package}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS troupe_python DESTINATION troupe)
endif()
