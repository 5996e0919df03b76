file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_library(neuralnetworks SHARED ${sources})
add_library(troupe::nnapi ALIAS neuralnetworks)
troupe_configure(neuralnetworks)
troupe_expose_layer(neuralnetworks PRIVATE)
# Android's programs include <android/NeuralNetworks.h>, and onert's <NeuralNetworks.h>.
target_include_directories(neuralnetworks PUBLIC include include/android)
target_link_libraries(neuralnetworks PRIVATE troupe_executor troupe_format_support)
target_compile_definitions(neuralnetworks PRIVATE TROUPE_VERSION="${PROJECT_VERSION}")

# The engine's threads outlive any dlclose, so their code must too.
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_link_options(neuralnetworks PRIVATE
  LINKER:--version-script=${exports} LINKER:--as-needed LINKER:-z,nodelete)
set_target_properties(neuralnetworks PROPERTIES LINK_DEPENDS ${exports})
