// A flow takes a stream of items from sources, through steps, into sinks, on an engine's threads:
//
//   From(ReadLines(path)).Map(Parse).Filter(IsError).Batch(64).Into(Write).Run(engine)
//
// A step's function is anything that std::invoke can call. It takes its item as T, T&&, T& or
// const T&, and may return an absl::StatusOr of its result or throw. Calls overlap unless its call
// operator is not const, yet results keep the order of the items. docs/flows.md has the rules.
//
// The flow owns its functions and items. Whatever they refer to must last until it is done.
#ifndef TROUPE_FLOW_H_
#define TROUPE_FLOW_H_

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "troupe/channel.h"
#include "troupe/engine.h"
#include "troupe/flow_handle.h"
#include "troupe/flow_options.h"
#include "troupe/flow_types.h"
#include "troupe/internal/flow_keyed.h"
#include "troupe/internal/flow_steps.h"

namespace troupe {

template <class T>
class Flow;
template <class T, class KeyFunction>
class KeyedFlow;

// A flow that has a sink. Starting it starts every step that is connected to it, other branches and
// their sinks too, and can be done once. A mistake in putting it together is its error.
class Pipeline {
 public:
  // Works on the caller's thread too, and returns when the flow is done. Within a stage or a step,
  // the flow inherits the deadline, priority and cancellation.
  absl::Status Run(Engine& engine, FlowOptions options = {}) const {
    return sink_.Run(engine, std::move(options));
  }
  // Returns at once.
  FlowHandle Start(Engine& engine, FlowOptions options = {}) const {
    return sink_.Start(engine, std::move(options));
  }

 private:
  template <class>
  friend class Flow;

  explicit Pipeline(const flow_internal::Outlet& sink) : sink_(sink) {}

  flow_internal::Outlet sink_;
};

namespace flow_internal {

template <class Text>
concept Name = std::convertible_to<const Text&, std::string_view>;

// Adds a step whose results are `R`s.
template <class R, class... T>
Flow<R> AddStep(StepSpec spec, std::unique_ptr<Step> step, const Flow<T>&... inputs);

}  // namespace flow_internal

// The items that leave one step of a flow that is being put together. It is a cheap handle, for one
// thread at a time, and must be continued exactly once: Split it to use its items twice.
template <class T>
class [[nodiscard]] Flow {
 public:
  using Item = T;

  // Names the step that these items come from.
  Flow Named(std::string name) const {
    outlet_.Rename(std::move(name));
    return *this;
  }

  // One result for each item: `function(item)`.
  template <class F>
  auto Map(StepOptions options, F function) const {
    static_assert(flow_internal::Takes<F, T>, "the function must take one of the flow's items");
    return MapPart({"Map", std::move(options)}, std::move(function), std::identity());
  }

  // The items for which `keep(item)` is true.
  template <class F>
  Flow Filter(StepOptions options, F keep) const {
    static_assert(flow_internal::Tests<F, T>,
                  "the function must take a const item, and give a bool");
    return Each<T, F, const T&>({"Filter", std::move(options)}, std::move(keep),
                                [](F& f, T& item, Emitter<T>& emit) {
                                  const auto emit_if = [&](const auto& is_kept) TROUPE_PER_ITEM {
                                    if (is_kept) emit(std::move(item));
                                  };
                                  return flow_internal::CallThen(emit_if, f, std::as_const(item));
                                });
  }

  // Any number of results for each item: the range or optional `function(item)`, or what
  // `function(item, Emitter<R>& emit)` emits. If a function of the second kind has a method
  // `Flush(Emitter<R>&)`, it is serial, and that is called at the end of the input. A range's
  // string_views become std::strings, since they may point into the item.
  template <class F>
  auto FlatMap(StepOptions options, F function) const {
    flow_internal::StepSpec spec = {"FlatMap", std::move(options)};
    if constexpr (flow_internal::Takes<F, T>) {
      using Returned = flow_internal::ResultOf<F, flow_internal::Given<F, T>>;
      using Range =
          std::remove_reference_t<decltype(flow_internal::AsRange(std::declval<Returned>()))>;
      using R = flow_internal::Owned<flow_internal::ElementOf<Range>>;
      return Each<R, F, flow_internal::Given<F, T>>(
          std::move(spec), std::move(function), [](F& f, T& item, Emitter<R>& emit) {
            const auto emit_all = [&](Returned&& returned) {
              for (auto&& element : flow_internal::AsRange(std::move(returned)))
                emit(static_cast<R>(
                    flow_internal::TakeElement<Range>(std::forward<decltype(element)>(element))));
            };
            return flow_internal::CallThen(emit_all, f,
                                           static_cast<flow_internal::Given<F, T>>(item));
          });
    } else {
      using R = flow_internal::EmittedBy<F>;
      if (!flow_internal::Flushes<F, R> && (std::is_invocable_v<const F&, T&&, Emitter<R>&> ||
                                            std::is_invocable_v<const F&, T&, Emitter<R>&>))
        spec.threading = flow_internal::Threading::kParallel;
      return flow_internal::AddStep<R>(
          std::move(spec), flow_internal::MakeEmitting<T, R>(std::move(function)), *this);
    }
  }

  // One result for each item, which `function(item, Promise<R>)` sets later, from any thread. The
  // calls themselves are made one at a time, in order. A flow that stops waits for no promise.
  // The function may return an absl::Status, whose error is then the item's.
  template <class F>
  auto MapAsync(StepOptions options, F function) const {
    using R = flow_internal::EmittedBy<F>;
    static_assert(!std::is_void_v<R> && internal::Result<R>::kCount == 1,
                  "the promise must be of one value: a pair or a struct, but no tuple");
    return Async<R>(
        {"MapAsync", std::move(options)},
        std::make_unique<flow_internal::PromisingFunction<T, R, F>>(std::move(function)));
  }

  // A request to an Executor or a Stream for each item, in order. Its inputs are `inputs_of(item)`:
  // an Inputs or a single input, which may borrow from the item. The result is
  // `result_of(item, Outputs)`. The step's max_concurrency bounds the requests, which are never
  // refused for lack of room.
  template <class F, class G>
  auto Call(flow_internal::Callee callee, F inputs_of, G result_of,
            StepOptions options = {}) const {
    using Answered = std::pair<T, Outputs>;
    using GivenItem = std::conditional_t<flow_internal::Takes<G, Outputs, T&&>, T&&, T&>;
    static_assert(flow_internal::Takes<G, Outputs, GivenItem>,
                  "the second function must take an item and its Outputs");
    using GivenOutputs = flow_internal::Given<G, Outputs, GivenItem>;
    using R = flow_internal::ResultOf<G, GivenItem, GivenOutputs>;
    static_assert(!std::is_void_v<R>, "the second function must have a result");
    const auto apply = [](G& g, Answered& answered, Emitter<R>& emit) {
      return flow_internal::CallThen(emit, g, static_cast<GivenItem>(answered.first),
                                     static_cast<GivenOutputs>(answered.second));
    };
    flow_internal::StepSpec of_result = {
        .kind = "Map",
        .options = {.name = options.name, .on_error = options.on_error},
        .is_second_half = true};
    return Async<Answered>({"Call", std::move(options)},
                           std::make_unique<flow_internal::CallingFunction<T, F>>(
                               std::move(callee), std::move(inputs_of)))
        .template Each<R, G, GivenItem, GivenOutputs>(std::move(of_result), std::move(result_of),
                                                      apply);
  }
  // The same where each item is the inputs, and the result is the Outputs.
  Flow<Outputs> Call(flow_internal::Callee callee, StepOptions options = {}) const {
    return Call(
        std::move(callee), [](T& item) { return std::move(item); },
        [](T&&, Outputs&& outputs) { return std::move(outputs); }, std::move(options));
  }

  // Vectors of `count` items, or of fewer once the first has waited for `max_delay`.
  Flow<std::vector<T>> Batch(size_t count,
                             absl::Duration max_delay = absl::InfiniteDuration()) const {
    return flow_internal::AddStep<std::vector<T>>(
        {.kind = "Batch", .mistake = count == 0 ? "its count must be at least 1" : nullptr},
        flow_internal::MakeBatcher<T>(count, max_delay), *this);
  }

  // The first `count` items. The steps and sources that serve only this one then end.
  Flow Take(size_t count) const {
    return flow_internal::AddStep<T>({"Take"}, flow_internal::MakeTake<T>(count), *this);
  }

  // For state and windows by `key_of(item)`, which is any value that absl::Hash or std::hash takes.
  template <class F>
  KeyedFlow<T, F> KeyBy(F key_of, const KeyOptions& options = {}) const {
    return {*this, std::move(key_of), options};
  }

  // As in KeyedFlow, with all items under one key.
  template <class F = std::identity>
  auto Window(size_t size, F summarise = {}) const {
    return Unkeyed().Window(size, std::move(summarise));
  }
  template <class F = std::identity>
  auto SlidingWindow(size_t size, size_t slide, F summarise = {}) const {
    return Unkeyed().SlidingWindow(size, slide, std::move(summarise));
  }
  template <class Time, class F = std::identity>
  auto Window(absl::Duration size, Time time_of, F summarise = {},
              const WindowOptions& options = {}) const {
    return Unkeyed().Window(size, std::move(time_of), std::move(summarise), options);
  }
  template <class Time, class F = std::identity>
  auto SlidingWindow(absl::Duration size, absl::Duration slide, Time time_of, F summarise = {},
                     const WindowOptions& options = {}) const {
    return Unkeyed().SlidingWindow(size, slide, std::move(time_of), std::move(summarise), options);
  }

  // Stamps each item with `time_of(item)`, an absl::Time or absl::Duration, or with an earlier
  // item's time if that is later. Results inherit the stamp of their item. See Join.
  template <class F>
  Flow Stamp(F time_of) const {
    return flow_internal::AddStep<T>({.kind = "Stamp", .stamping = flow_internal::Stamping::kTimes},
                                     flow_internal::MakeStamper<T>(std::move(time_of)), *this);
  }

  // Branches that each get a copy of every item, at the pace of the slowest.
  template <size_t kBranches = 2>
  std::array<Flow, kBranches> Split() const {
    static_assert(kBranches >= 1);
    if constexpr (kBranches == 1) {
      return {*this};
    } else {
      const auto [first, rest] = Fork("Split", [](T& item, Emitter<T>& one, Emitter<T>& other) {
        one(std::as_const(item));
        other(std::move(item));
        return absl::OkStatus();
      });
      const auto prepend = [&head = first](const auto&... others) {
        return std::array<Flow, kBranches>{head, others...};
      };
      return std::apply(prepend, rest.template Split<kBranches - 1>());
    }
  }

  // Two branches: the items for which `test(item)` is true, and the others. Its calls are serial.
  template <class F>
  std::array<Flow, 2> Partition(F test) const {
    static_assert(flow_internal::Tests<F, T>,
                  "the function must take a const item, and give a bool");
    return Fork("Partition",
                [test = std::move(test)](T& item, Emitter<T>& yes, Emitter<T>& no) mutable {
                  const auto route = [&](bool passes) { (passes ? yes : no)(std::move(item)); };
                  return flow_internal::CallThen(route, test, std::as_const(item));
                });
  }

  // Ends the flow in `sink`, which gets the items one at a time and in order. It is one of:
  //   a function, which may return an absl::Status
  //   a Channel<T>
  //   a container with push_back, which must be left alone until the flow is done
  template <class Sink>
  Pipeline Into(StepOptions options, Sink&& sink) const {
    using F = std::decay_t<Sink>;
    flow_internal::StepSpec spec = {.kind = "Into", .options = std::move(options), .outputs = 0};
    if constexpr (std::is_same_v<F, Channel<T>>) {
      spec.threading = flow_internal::Threading::kAsynchronous;
      spec.step = flow_internal::MakeChannelSink(sink);
    } else if constexpr (flow_internal::Takes<F, T>) {
      if (spec.options.max_concurrency > 1)
        spec.threading = flow_internal::kThreadingOf<F, flow_internal::Given<F, T>>;
      spec.step = flow_internal::MakeStep(
          [f = F(std::forward<Sink>(sink))](flow_internal::Firing& firing) mutable {
            flow_internal::ForEach<T>(firing, [&](T& item, int64_t) TROUPE_PER_ITEM {
              return flow_internal::CallThen(flow_internal::kIgnore, f,
                                             static_cast<flow_internal::Given<F, T>>(item));
            });
          });
    } else {
      static_assert(
          std::is_lvalue_reference_v<Sink> && requires(T item) { sink.push_back(std::move(item)); },
          "a sink is a function of an item, a Channel, or a container with push_back");
      spec.options.max_concurrency = 1;
      return Into(std::move(spec.options), [&sink](T&& item) { sink.push_back(std::move(item)); });
    }
    return Pipeline(flow_internal::Outlet::Add(std::move(spec), {outlet_}));
  }

  // Runs the flow, and returns its items.
  absl::StatusOr<std::vector<T>> Collect(Engine& engine, FlowOptions options = {}) const {
    std::vector<T> items;
    if (absl::Status error = Into(items).Run(engine, std::move(options)); !error.ok()) return error;
    return items;
  }

  // The same steps with only a name, or with no options.
  auto Map(const flow_internal::Name auto& name, auto&& f) const {
    return Map(StepOptions{std::string(name)}, std::forward<decltype(f)>(f));
  }
  auto Map(auto&& f) const { return Map(StepOptions(), std::forward<decltype(f)>(f)); }
  auto Filter(const flow_internal::Name auto& name, auto&& f) const {
    return Filter(StepOptions{std::string(name)}, std::forward<decltype(f)>(f));
  }
  auto Filter(auto&& f) const { return Filter(StepOptions(), std::forward<decltype(f)>(f)); }
  auto FlatMap(const flow_internal::Name auto& name, auto&& f) const {
    return FlatMap(StepOptions{std::string(name)}, std::forward<decltype(f)>(f));
  }
  auto FlatMap(auto&& f) const { return FlatMap(StepOptions(), std::forward<decltype(f)>(f)); }
  auto MapAsync(const flow_internal::Name auto& name, auto&& f) const {
    return MapAsync(StepOptions{std::string(name)}, std::forward<decltype(f)>(f));
  }
  auto MapAsync(auto&& f) const { return MapAsync(StepOptions(), std::forward<decltype(f)>(f)); }
  auto Into(const flow_internal::Name auto& name, auto&& f) const {
    return Into(StepOptions{std::string(name)}, std::forward<decltype(f)>(f));
  }
  auto Into(auto&& f) const { return Into(StepOptions(), std::forward<decltype(f)>(f)); }

 private:
  template <class>
  friend class Flow;
  template <class, class>
  friend class KeyedFlow;
  template <class R, class... U>
  friend Flow<R> flow_internal::AddStep(flow_internal::StepSpec,
                                        std::unique_ptr<flow_internal::Step>, const Flow<U>&...);

  explicit Flow(const flow_internal::Outlet& outlet) : outlet_(outlet) {}

  KeyedFlow<T, flow_internal::NoKey> Unkeyed() const { return KeyBy(flow_internal::NoKey()); }

  // A step that calls `apply(function, item, emit)`, in which `function` is given `Arguments`.
  template <class R, class F, class... Arguments, class Apply>
  Flow<R> Each(flow_internal::StepSpec spec, F function, Apply apply) const {
    spec.threading = flow_internal::kThreadingOf<F, Arguments...>;
    struct Bound {
      TROUPE_PER_ITEM absl::Status operator()(T& item, Emitter<R>& emit) {
        return apply(function, item, emit);
      }

      F function;
      Apply apply;
    };
    return flow_internal::AddStep<R>(
        std::move(spec), flow_internal::MakeEmitting<T, R>(Bound{std::move(function), apply}),
        *this);
  }

  // Calls `function` on the reference `part_of(item)`.
  template <class F, class Part>
  auto MapPart(flow_internal::StepSpec spec, F function, Part part_of) const {
    using Given = flow_internal::Given<F, std::remove_cvref_t<std::invoke_result_t<Part, T&>>>;
    using R = flow_internal::ResultOf<F, Given>;
    static_assert(!std::is_void_v<R>, "a function without a result is a sink: use Into");
    const auto apply = [part_of](F& f, T& item, Emitter<R>& emit) TROUPE_PER_ITEM {
      return flow_internal::CallThen(emit, f, static_cast<Given>(std::invoke(part_of, item)));
    };
    return Each<R, F, Given>(std::move(spec), std::move(function), apply);
  }

  template <class R>
  Flow<R> Async(flow_internal::StepSpec spec,
                std::unique_ptr<flow_internal::AsyncFunction> function) const {
    spec.threading = flow_internal::Threading::kAsynchronous;
    return flow_internal::AddStep<R>(std::move(spec),
                                     flow_internal::MakeAsyncStep(std::move(function)), *this);
  }

  template <class Route>
  std::array<Flow, 2> Fork(const char* kind, Route route) const {
    const Flow first = flow_internal::AddStep<T>(
        {.kind = kind, .stamping = flow_internal::Stamping::kNumbers, .outputs = 2},
        flow_internal::MakeFork<T>(std::move(route)), *this);
    return {first, Flow(first.outlet_.second())};
  }

  flow_internal::Outlet outlet_;
};

// A flow whose next step works by key. Items of one key are taken in order, different keys in
// parallel, and the results have an order that depends on the items alone.
template <class T, class KeyFunction>
class [[nodiscard]] KeyedFlow {
 public:
  using Key = flow_internal::KeyOf<KeyFunction, T>;

  // One result for each item: `function(State&, item)`. A key's state starts as a copy of
  // `initial`, or as `initial()` if that is a function.
  template <class Initial, class F>
  auto Scan(Initial initial, F function) {
    return WithState</*kIsScan=*/true>(std::move(initial), std::move(function));
  }
  // The same for a function without a result. It gives a std::pair of each key and its state, at
  // the end of the input or when the key is evicted.
  template <class Initial, class F>
  auto Reduce(Initial initial, F function) {
    return WithState</*kIsScan=*/false>(std::move(initial), std::move(function));
  }

  // Each of these gives `summarise(window)`, in parallel, where that takes a troupe::Window<T, Key>
  // or only its vector of items. Sliding windows overlap, and so copy items.

  // Windows of `size` items.
  template <class F = std::identity>
  auto Window(size_t size, F summarise = {}) {
    return ByCount</*kOverlaps=*/false>(size, size, std::move(summarise));
  }
  template <class F = std::identity>
  auto SlidingWindow(size_t size, size_t slide, F summarise = {}) {
    return ByCount</*kOverlaps=*/true>(size, slide, std::move(summarise));
  }

  // Windows of `time_of(item)`, an absl::Time or absl::Duration. They start at the multiples of
  // `slide`, or else of `size`, and come out in that order.
  template <class Time, class F = std::identity>
  auto Window(absl::Duration size, Time time_of, F summarise = {},
              const WindowOptions& options = {}) {
    return ByTime</*kOverlaps=*/false>(size, size, std::move(time_of), std::move(summarise),
                                       options);
  }
  template <class Time, class F = std::identity>
  auto SlidingWindow(absl::Duration size, absl::Duration slide, Time time_of, F summarise = {},
                     const WindowOptions& options = {}) {
    return ByTime</*kOverlaps=*/true>(size, slide, std::move(time_of), std::move(summarise),
                                      options);
  }

 private:
  friend class Flow<T>;
  using Windowed = troupe::Window<T, Key>;

  KeyedFlow(const Flow<T>& flow, KeyFunction key_of, const KeyOptions& options)
      : flow_(flow), key_of_(std::move(key_of)), options_(options) {}

  template <bool kIsScan, class Initial, class F>
  auto WithState(Initial initial, F function) {
    if constexpr (!std::is_invocable_v<Initial&>) {
      return WithState<kIsScan>([initial = std::move(initial)] { return initial; },
                                std::move(function));
    } else {
      using State = std::invoke_result_t<Initial&>;
      static_assert(flow_internal::Takes<F, T, State&>,
                    "the function must take the state and an item");
      using R = flow_internal::ResultOf<F, State&, flow_internal::Given<F, T, State&>>;
      static_assert(std::is_void_v<R> != kIsScan,
                    "Scan's function has a result; Reduce's has none");
      using Typed = flow_internal::StateByKey<T, KeyFunction, Initial, F, R>;
      return flow_internal::AddStep<typename Typed::Result>(
          {.kind = kIsScan ? "Scan" : "Reduce",
           .threading = flow_internal::Threading::kSharesLoops},
          std::make_unique<Typed>(std::move(key_of_), options_, std::move(initial),
                                  std::move(function)),
          flow_);
    }
  }

  template <bool kOverlaps, class F>
  auto ByCount(size_t size, size_t slide, F summarise) {
    return Summarised({.kind = "Window", .mistake = flow_internal::CheckWindow(size, slide)},
                      std::make_unique<flow_internal::CountWindows<T, KeyFunction, kOverlaps>>(
                          std::move(key_of_), options_, size, slide),
                      std::move(summarise));
  }

  template <bool kOverlaps, class Time, class F>
  auto ByTime(absl::Duration size, absl::Duration slide, Time time_of, F summarise,
              const WindowOptions& options) {
    return Summarised({.kind = "Window",
                       .stamping = options_.evict ? flow_internal::Stamping::kLoses
                                                  : flow_internal::Stamping::kTimes,
                       .needs_times = options.follow_stamps,
                       .mistake = flow_internal::CheckWindow(size, slide, options)},
                      std::make_unique<flow_internal::TimeWindows<T, KeyFunction, Time, kOverlaps>>(
                          std::move(key_of_), options_, std::move(time_of), size, slide, options),
                      std::move(summarise));
  }

  template <class F>
  auto Summarised(flow_internal::StepSpec spec, std::unique_ptr<flow_internal::Step> step,
                  F summarise) {
    const Flow<Windowed> windows =
        flow_internal::AddStep<Windowed>(std::move(spec), std::move(step), flow_);
    if constexpr (std::is_same_v<F, std::identity>) {
      return windows;
    } else if constexpr (flow_internal::Takes<F, Windowed>) {
      return windows.MapPart({.kind = "Map", .is_second_half = true}, std::move(summarise),
                             std::identity());
    } else {
      return windows.MapPart(
          {.kind = "Map", .is_second_half = true}, std::move(summarise),
          [](Windowed & window) -> auto& { return window.items; });
    }
  }

  Flow<T> flow_;
  KeyFunction key_of_;
  KeyOptions options_;
};

template <class R, class... T>
Flow<R> flow_internal::AddStep(StepSpec spec, std::unique_ptr<Step> step,
                               const Flow<T>&... inputs) {
  spec.step = std::move(step);
  spec.results_own_memory = !std::is_trivially_destructible_v<R>;
  spec.result_type = std::make_unique<ItemsOf<R>>();
  return Flow<R>(Outlet::Add(std::move(spec), std::initializer_list<Outlet>{inputs.outlet_...}));
}

// Sources.

// A source that waits for I/O, to be given to From. It runs on a thread of its own, outside the
// engine's budget.
template <class T>
struct BlockingSource {
  std::unique_ptr<flow_internal::Reader> reader;
};

// `read()` or `read(std::stop_token)` returns each item as a function of From does. The flow is not
// done before that has returned, so a read that may never end should watch the token.
template <class F>
auto Blocking(F read) {
  if constexpr (std::is_invocable_v<F&, std::stop_token>) {
    using T = typename flow_internal::ResultOf<F, std::stop_token>::value_type;
    return BlockingSource<T>{
        std::make_unique<flow_internal::FunctionReader<T, F>>(std::move(read))};
  } else {
    return Blocking([read = std::move(read)](const std::stop_token&) mutable { return read(); });
  }
}

// The lines of a file or pipe, without their "\n" or "\r\n". One of more than 64 MiB is an error.
inline BlockingSource<std::string> ReadLines(std::string path) {
  return {flow_internal::MakeLineReader(std::move(path))};
}

template <class T>
Flow<T> From(BlockingSource<T> source) {
  return flow_internal::AddStep<T>(
      {"From"}, flow_internal::MakeBlockingSource(std::move(source.reader),
                                                  std::make_unique<flow_internal::ItemsOf<T>>()));
}

// What is pushed into the channel, until it is closed.
template <class T>
Flow<T> From(const Channel<T>& channel) {
  return flow_internal::AddStep<T>({"From"}, flow_internal::MakeChannelSource(channel));
}

// What `next()` returns, in a std::optional, until that is empty. It is called one item at a time,
// and must not wait for I/O: see Blocking.
template <class F>
requires std::is_invocable_v<F&>
auto From(F next) {
  using T = typename flow_internal::ResultOf<F>::value_type;
  return flow_internal::AddStep<T>({"From"}, flow_internal::MakeSource<T>(std::move(next)));
}

// The elements of a range. A container that is moved in gives them up. Any other range is copied
// from, and its elements must last until the flow is done.
template <class Range>
requires requires(Range& range) { std::begin(range) == std::end(range); }
auto From(Range&& range) {
  return From(flow_internal::RangeCursor<Range>{std::forward<Range>(range)});
}
template <class T>
Flow<T> From(std::initializer_list<T> items) {
  return From(std::vector<T>(items));
}

// Steps with several inputs. An error that reaches one of them ends the flow at once.

// The items of all, as they come. Those of one input keep their order.
template <class T>
Flow<T> Merge(std::vector<Flow<T>> flows) {
  if (flows.empty()) return From(std::vector<T>());
  for (size_t i = 0; i + 1 < flows.size(); i += 2) {
    flows.push_back(
        flow_internal::AddStep<T>({.kind = "Merge", .stamping = flow_internal::Stamping::kLoses},
                                  flow_internal::MakeMerge<T>(), flows[i], flows[i + 1]));
  }
  return flows.back();
}
template <class T, class... Others>
Flow<T> Merge(const Flow<T>& first, const Others&... others) {
  return Merge(std::vector<Flow<T>>{first, others...});
}

// Pairs the first item of each, then the second, and so on, until either input ends.
template <class A, class B>
Flow<std::pair<A, B>> Zip(const Flow<A>& left, const Flow<B>& right,
                          const JoinOptions& options = {}) {
  return flow_internal::AddStep<std::pair<A, B>>(
      {.kind = "Zip", .stamping = flow_internal::Stamping::kLoses},
      flow_internal::MakeJoining<A, B>(options, flow_internal::PairByOrder<A, B>), left, right);
}

// Pairs items with equal stamps, in order of their stamps; an item without a partner comes alone.
// Both inputs need times, from Stamp or a window of time. Or else both come from one Split or
// Partition, which numbers its items, so that the results of each item meet again.
template <class A, class B>
Flow<std::pair<std::optional<A>, std::optional<B>>> Join(const Flow<A>& left, const Flow<B>& right,
                                                         const JoinOptions& options = {}) {
  return flow_internal::AddStep<std::pair<std::optional<A>, std::optional<B>>>(
      {.kind = "Join", .stamping = flow_internal::Stamping::kMatches},
      flow_internal::MakeJoining<A, B>(options, flow_internal::PairByStamp<A, B>), left, right);
}

}  // namespace troupe

#endif  // TROUPE_FLOW_H_
