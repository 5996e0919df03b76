#ifndef TROUPE_GRAPH_BUILDER_BUILDER_ACCESS_H_
#define TROUPE_GRAPH_BUILDER_BUILDER_ACCESS_H_

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "troupe/builder.h"

namespace troupe {

// The builder's untyped side, for a binding whose stages learn their types only at run time.
struct BuilderAccess {
  // Those of a tensor if the value is not one of this builder's.
  static internal::CppType CppTypeOf(const GraphBuilder& builder, Value value);

  static Value Input(GraphBuilder& builder, std::string name, internal::CppType type) {
    return builder.AddInput(std::move(name), type);
  }
  static Values Stage(GraphBuilder& builder, StageOptions options,
                      std::unique_ptr<internal::Function> function,
                      const std::vector<Value>& inputs) {
    return builder.AddStage(std::move(options), std::move(function), inputs);
  }
  static Values Map(GraphBuilder& builder, Value items,
                    absl::FunctionRef<std::vector<Value>(Value)> body, const MapOptions& options,
                    internal::Listing item_listing,
                    std::vector<internal::Listing> result_listings) {
    return builder.AddMap(items, body, options, item_listing, std::move(result_listings));
  }
};

}  // namespace troupe

#endif  // TROUPE_GRAPH_BUILDER_BUILDER_ACCESS_H_
