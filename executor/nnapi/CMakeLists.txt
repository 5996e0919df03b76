add_library(neuralnetworks SHARED)
troupe_sources(neuralnetworks *.cc)
add_library(troupe::nnapi ALIAS neuralnetworks)
troupe_configure(neuralnetworks)
troupe_expose_layer(neuralnetworks PRIVATE)
# Android's programs include <android/NeuralNetworks.h>, and onert's <NeuralNetworks.h>.
target_include_directories(neuralnetworks PUBLIC
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
  $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include/android>)
target_link_libraries(neuralnetworks PRIVATE troupe_executor troupe_format_support)
target_compile_definitions(neuralnetworks PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")
troupe_export_only(neuralnetworks ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# Its headers are C, and ask nothing of a user's C++.
set_target_properties(neuralnetworks PROPERTIES EXPORT_NAME nnapi INTERFACE_COMPILE_FEATURES "")
