// What GraphBuilder::Map takes. Everything here is a plain value.
#ifndef TROUPE_MAP_H_
#define TROUPE_MAP_H_

#include <memory>
#include <string>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "troupe/stage.h"

namespace troupe {

struct MapOptions {
  std::string name;
  // The most items that are under way at once in one run, each with its own memory. A batched call
  // in the body can join no more than these from one request.
  int max_width = 16;
};

// Not for direct use: a std::vector<T> goes in and out of a Map through a stage.
namespace stage_internal {

using List = std::vector<OpData>;

// Both are null for a Tensor.
struct Listing {
  const std::type_info* item_type = nullptr;
  std::unique_ptr<Function> (*make_stage)() = nullptr;
};

template <class T>
using Scattered =
    std::conditional_t<std::is_copy_constructible_v<T>, const std::vector<T>&, std::vector<T>&&>;

template <class T>
List Scatter(Scattered<T> items) {
  List list(items.size());
  for (size_t i = 0; i < list.size(); ++i) list[i].Emplace<T>(std::move(items[i]));
  return list;
}

template <class T>
std::vector<T> Gather(List&& list) {
  std::vector<T> items;
  items.reserve(list.size());
  for (OpData& item : list) items.push_back(std::move(*item.Get<T>()));
  return items;
}

template <class Container, bool kIsResult>
Listing ListingOf() {
  if constexpr (std::is_same_v<Container, Tensor>) {
    return {};
  } else {
    using T = typename Container::value_type;
    static_assert(std::is_same_v<Container, std::vector<T>>, "name a Tensor or a std::vector");
    return {&typeid(T), []() -> std::unique_ptr<Function> {
              if constexpr (kIsResult) {
                return std::make_unique<Typed<decltype(&Gather<T>)>>(&Gather<T>);
              } else {
                return std::make_unique<Typed<decltype(&Scatter<T>)>>(&Scatter<T>);
              }
            }};
  }
}

}  // namespace stage_internal
}  // namespace troupe

#endif  // TROUPE_MAP_H_
