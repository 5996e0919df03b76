troupe_find(CLI11::CLI11 CLI11 REQUIRED)

# Apart from the program, so that tests can use it.
troupe_library(troupe_npy npy*.cc output.cc utf8.cc)
target_link_libraries(troupe_npy PUBLIC troupe_formats)

troupe_program(troupe_cli bench.cc convert.cc figures.cc generate.cc inputs.cc inspect.cc job.cc
  main.cc profile.cc random_inputs.cc run.cc)
set_target_properties(troupe_cli PROPERTIES OUTPUT_NAME troupe)
target_link_libraries(troupe_cli PRIVATE
  troupe_executor troupe_npy CLI11::CLI11 nlohmann_json::nlohmann_json)
target_compile_definitions(troupe_cli PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and runs once.
set_source_files_properties(main.cc PROPERTIES COMPILE_OPTIONS -O0)
