troupe_library(troupe_actor *.cc */*.cc)
target_link_libraries(troupe_actor PUBLIC absl::function_ref Threads::Threads PRIVATE absl::cleanup absl::strings TBB::tbb)
