// What goes into a run and what comes out. Const methods may be called from many threads at once.
#ifndef TROUPE_IO_H_
#define TROUPE_IO_H_

#include <concepts>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "absl/types/span.h"
#include "troupe/graph.h"
#include "troupe/op_data.h"

namespace troupe {

class PortNames;

// A run's inputs, which it takes over: `{image, mask}` by position, or `{{"mask", mask}}` by name.
// Those without a name take the first positions, in order; OpData() leaves one out. A C string
// becomes a std::string.
//
// Owned tensors and C++ values are kept alive for as long as the run needs them. A borrowed
// tensor's memory must last, unchanged, until the run ends. Tensors are never written.
class Inputs {
 public:
  // One entry of a braced list: a value, or a name and a value.
  class Item {
   public:
    template <class T>
    requires(!std::is_same_v<std::decay_t<T>, Item> && !std::is_same_v<std::decay_t<T>, Inputs> &&
             std::is_constructible_v<OpData, T>) Item(T&& data)
        : data_(std::forward<T>(data)) {}
    Item(std::string name, OpData data) : name_(std::move(name)), data_(std::move(data)) {}
    // These are templates so that the int 0 is not taken for a pointer.
    template <std::same_as<char> Char>
    Item(const Char* text) : data_(Text(text)) {}
    template <std::same_as<char> Char>
    Item(std::string name, const Char* text) : Item(std::move(name), Text(text)) {}

   private:
    friend class Inputs;
    friend struct IoAccess;

    std::optional<std::string> name_;
    mutable OpData data_;  // So that a move-only value can leave a braced list.
  };

  Inputs() = default;
  Inputs(std::initializer_list<Item> items);
  explicit Inputs(absl::Span<const Tensor> tensors);

  void Add(OpData data) { items_.emplace_back(std::move(data)); }
  void Add(std::string name, OpData data) { items_.emplace_back(std::move(name), std::move(data)); }
  template <std::same_as<char> Char>
  void Add(const Char* text) {
    Add(Text(text));
  }
  template <std::same_as<char> Char>
  void Add(std::string name, const Char* text) {
    Add(std::move(name), Text(text));
  }

 private:
  friend struct IoAccess;

  static OpData Text(const char* text) {
    return text != nullptr ? OpData(std::string(text)) : OpData();
  }

  std::vector<Item> items_;
};

// A run's results, in the order of the graph's outputs; one that was not asked for is empty. They
// own their memory, except where the caller gave a buffer, and may outlive the executor and engine.
class Outputs {
 public:
  Outputs() = default;

  size_t size() const { return values_.size(); }

  // An empty Tensor() if there is no such output, or if it is not a tensor.
  Tensor operator[](size_t position) const;
  Tensor operator[](std::string_view name) const { return (*this)[PositionOf(name)]; }

  // Null if there is no such output, or if it is not a `T`. The value may be moved out.
  template <class T>
  T* Get(size_t position) {
    return position < size() ? values_[position].Get<T>() : nullptr;
  }
  template <class T>
  T* Get(std::string_view name) {
    return Get<T>(PositionOf(name));
  }
  template <class T>
  const T* Get(size_t position) const {
    return position < size() ? values_[position].Get<T>() : nullptr;
  }
  template <class T>
  const T* Get(std::string_view name) const {
    return Get<T>(PositionOf(name));
  }

 private:
  friend struct IoAccess;

  Outputs(std::shared_ptr<const PortNames> ports, std::vector<OpData> values)
      : ports_(std::move(ports)), values_(std::move(values)) {}

  size_t PositionOf(std::string_view name) const;

  std::shared_ptr<const PortNames> ports_;
  std::vector<OpData> values_;
};

// What a request sends while it runs: see GraphBuilder::Emit and PartialSender. It may outlive the
// executor and the engine. The graph may still be reading a tensor's elements, so do not write
// them.
struct Partial {
  // Null if the value is not a `T`.
  template <class T>
  T* Get() {
    return value.Get<T>();
  }
  template <class T>
  const T* Get() const {
    return value.Get<T>();
  }

  std::string name;  // Of the Emit node or the stage.
  OpData value;
};

}  // namespace troupe

#endif  // TROUPE_IO_H_
