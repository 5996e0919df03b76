# The rest of this folder is for `./dev test package`, which works outside the checkout.
troupe_whole_library(troupe_shared SHARED)
target_link_options(troupe_shared PRIVATE LINKER:--no-undefined)
add_test(NAME exports COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_exports.py
  $<TARGET_FILE:troupe_shared> ${PROJECT_SOURCE_DIR}/graph/include ${PROJECT_SOURCE_DIR}/executor/include)
