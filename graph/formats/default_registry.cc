// The custom operators that every Load knows. They use only the public API, as a user's would.
#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

#include "graph/base/status.h"
#include "graph/formats/detection.h"
#include "troupe/builder.h"
#include "troupe/custom_op.h"

namespace troupe {
namespace {

// MediaPipe stores a C struct as this operator's options. Later fields may follow these.
struct TransposeBiasOptions {
  static constexpr int32_t kSame = 1;
  static constexpr int32_t kValid = 2;

  int32_t padding;
  int32_t stride_width;
  int32_t stride_height;
};

absl::StatusOr<std::vector<Value>> ExpandTransposeBias(GraphBuilder& builder,
                                                       absl::Span<const Value> inputs,
                                                       const Attributes& attributes) {
  if (inputs.size() != 3) return Invalid("takes 3 inputs, not ", inputs.size());
  TransposeBiasOptions options;
  const std::string_view bytes = attributes.String("options");
  if (bytes.size() < sizeof(options)) {
    return Invalid("needs ", sizeof(options), " bytes of options, not ", bytes.size());
  }
  std::memcpy(&options, bytes.data(), sizeof(options));
  const bool same = options.padding == TransposeBiasOptions::kSame;
  if (!same && options.padding != TransposeBiasOptions::kValid) {
    return Invalid("unknown padding ", options.padding);
  }
  return std::vector<Value>{builder.Op("ConvTranspose", inputs,
                                       {{"strides", {options.stride_height, options.stride_width}},
                                        {"padding", same ? "same" : "explicit"}})};
}

}  // namespace

OpRegistry OpRegistry::Default() {
  OpRegistry registry;
  registry.Add("Convolution2DTransposeBias", ExpandTransposeBias);
  registry.Add("TFLite_Detection_PostProcess", ExpandDetectionPostProcess);
  return registry;
}

}  // namespace troupe
