troupe_library(troupe_executor actors/*.cc batching/*.cc engine/*.cc interpreter/*.cc io/*.cc
  memory/*.cc plan/*.cc prepare/*.cc request/*.cc run/*.cc subgraphs/*.cc trace/*.cc)
target_include_directories(troupe_executor PUBLIC include)
target_link_libraries(troupe_executor PUBLIC troupe_actor troupe_graph troupe_kernels
  PRIVATE nlohmann_json::nlohmann_json)
