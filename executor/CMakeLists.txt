# From the bottom up: each folder uses only those before it.
troupe_library(troupe_executor io/*.cc memory/*.cc metrics/*.cc trace/*.cc subgraphs/*.cc
  interpreter/*.cc plan/*.cc)
troupe_sources(troupe_executor scope/*.cc run/*.cc batching/*.cc actors/*.cc)
troupe_sources(troupe_executor admission/*.cc prepare/*.cc engine/*.cc request/*.cc api/*.cc)
troupe_sources(troupe_executor flow/*.cc)
troupe_sources(troupe_executor generation/step/*.cc)
troupe_sources(troupe_executor generation/*.cc)
target_include_directories(troupe_executor PUBLIC include)
target_link_libraries(troupe_executor PUBLIC troupe_actor troupe_graph troupe_kernels
  PRIVATE troupe_tokenizer nlohmann_json::nlohmann_json)
