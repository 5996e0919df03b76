troupe_library(troupe_formats *.cc tflite/*.cc)
target_link_libraries(troupe_formats PUBLIC troupe_graph)
