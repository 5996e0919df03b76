#include "examples/serve/core/metadata.h"

#include <algorithm>
#include <cstdint>
#include <vector>

#include "examples/serve/core/tensors.h"
#include "examples/serve/core/text.h"
#include "nlohmann/json.hpp"

namespace example {
namespace {

using Json = nlohmann::json;

// A free dimension is -1. The protocol cannot say that a rank is unknown, so such a tensor gets one
// free dimension.
std::vector<int64_t> SizesOf(const troupe::Port& port) {
  std::vector<int64_t> sizes;
  for (const troupe::Dim& dim : port.type.dims.value_or(troupe::Dims(1)))
    sizes.push_back(dim.size());
  return sizes;
}

Json TensorsMetadata(absl::Span<const troupe::Port> ports) {
  Json tensors = Json::array();
  for (const troupe::Port& port : ports) {
    tensors.push_back({{"name", AsUtf8(port.name)},
                       {"datatype", DatatypeOf(port.type.dtype)},
                       {"shape", SizesOf(port)}});
  }
  return tensors;
}

// Whether all ports begin with a free dimension, and the inputs do not give it different names.
// Triton's clients also need each port to have a dimension besides that one.
bool TakesBatches(const Model& model) {
  const auto begins_free = [](const troupe::Port& port) {
    return port.type.dims && port.type.dims->size() > 1 && !port.type.dims->front().is_constant();
  };
  const auto is_like_first = [&](const troupe::Port& port) {
    return begins_free(port) && port.type.dims->front() == model.inputs()[0].type.dims->front();
  };
  return !model.inputs().empty() && std::ranges::all_of(model.inputs(), is_like_first) &&
         std::ranges::all_of(model.outputs(), begins_free);
}

// A configuration leaves out the dimension of the batch, and has its own names for types.
Json TensorConfig(const troupe::Port& port, bool is_batched) {
  std::vector<int64_t> dims = SizesOf(port);
  if (is_batched) dims.erase(dims.begin());
  const std::string type(port.type.dtype == troupe::DType::kString ? "STRING"
                                                                   : DatatypeOf(port.type.dtype));
  return {{"name", AsUtf8(port.name)}, {"data_type", "TYPE_" + type}, {"dims", dims}};
}

}  // namespace

std::string ServerMetadataJson() {
  const Json extensions = {
      "binary_tensor_data", "classification",  "generate", "model_configuration",
      "parameters",         "schedule_policy", "sequence", "sequence(string_id)"};
  return Json{{"name", "troupe"}, {"version", TROUPE_VERSION}, {"extensions", extensions}}.dump();
}

std::string ModelMetadataJson(const std::string& name, const Model& model) {
  return Json{{"name", name},
              {"versions", Json::array({kModelVersion})},
              {"platform", "troupe"},
              {"inputs", TensorsMetadata(model.inputs())},
              {"outputs", TensorsMetadata(model.outputs())}}
      .dump();
}

std::string ModelConfigJson(const std::string& name, const Model& model) {
  const bool is_batched = TakesBatches(model);
  // 0 means that there is no batch dimension. Nothing but memory limits the size of a batch.
  Json config = {{"name", name},           {"platform", "troupe"},
                 {"backend", "troupe"},    {"max_batch_size", is_batched ? INT32_MAX : 0},
                 {"input", Json::array()}, {"output", Json::array()}};
  for (const troupe::Port& port : model.inputs()) {
    config["input"].emplace_back(TensorConfig(port, is_batched))["optional"] = port.optional;
  }
  for (const troupe::Port& port : model.outputs())
    config["output"].push_back(TensorConfig(port, is_batched));
  // This is Triton's word for a model that may answer a request many times.
  if (model.generator()) config["model_transaction_policy"]["decoupled"] = true;
  return config.dump();
}

}  // namespace example
