troupe_program(operator_manual operator_manual.cc)
target_link_libraries(operator_manual PRIVATE troupe_graph)
add_test(NAME operator_manual
  COMMAND bash -o pipefail -c "\"$0\" | diff -u \"$1\" -" $<TARGET_FILE:operator_manual> ${PROJECT_SOURCE_DIR}/docs/operators.md)

add_test(NAME quoted_code
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_quotes ${PROJECT_SOURCE_DIR}/docs/adding-an-operator.md)

add_test(NAME mistakes COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_mistakes ${CMAKE_CXX_COMPILER}
  "-I$<JOIN:$<TARGET_PROPERTY:manual_code,INCLUDE_DIRECTORIES>,;-I>" COMMAND_EXPAND_LISTS)

# The C++ blocks of each page, one after another, are compiled against the public headers.
include(CodeOfPage.cmake)
file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${pages} ${PROJECT_SOURCE_DIR}/README.md)
foreach(page ${pages})
  write_code_of_page(${page} source)
  list(APPEND snippets ${source})
endforeach()
add_library(manual_code OBJECT ${snippets})
troupe_configure(manual_code)
set_target_properties(manual_code PROPERTIES UNITY_BUILD OFF)
target_compile_options(manual_code PRIVATE -O0)
target_link_libraries(manual_code PRIVATE troupe)

write_code_of_page(${PROJECT_SOURCE_DIR}/README.md source)
troupe_program(readme_program ${source})
target_link_libraries(readme_program PRIVATE troupe)
target_compile_options(readme_program PRIVATE -O0)
if(TROUPE_WITH_ONNX)
  troupe_program(write_model ../packaging/write_model.cc)
  target_link_libraries(write_model PRIVATE troupe ${troupe_onnx_proto} protobuf::libprotobuf)
  add_test(NAME readme_model COMMAND write_model digits.onnx)
  set_tests_properties(readme_model PROPERTIES FIXTURES_SETUP digits)
  troupe_output_test(readme_program readme_program "^10 scores\n5 7 9 $" digits.onnx)
  set_tests_properties(readme_program PROPERTIES FIXTURES_REQUIRED digits)
endif()
