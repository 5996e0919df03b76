// The engine, and what it prepares: executors and generators.
#include "troupe/engine.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "executor/engine/engine_core.h"
#include "graph/base/status.h"
#include "python/binding/metrics.h"
#include "python/binding/module.h"
#include "python/binding/options.h"
#include "python/binding/target.h"
#include "troupe/generator.h"

namespace troupe::python {
namespace {

// Without the GIL. It cancels the engine's work at once, whoever else shares the engine, and then
// waits to destroy it as its last owner. If the others may be waiting for this thread, the last of
// them destroys it instead.
void CloseAndDrop(std::shared_ptr<Engine> engine, bool is_used_by_this_thread) {
  if (!engine) return;
  if (EngineCore& core = EngineAccess::Core(*engine); !core.is_inherited()) {
    core.Close();
    const bool may_wait = !is_used_by_this_thread && !core.WaitsForThisThread();
    while (may_wait && engine.use_count() > 1)
      std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  engine.reset();
}

// An Engine that may be closed while other threads are using it. Its destructor waits for stages
// and callbacks, so its last owner must not hold the GIL.
class SharedEngine {
 public:
  explicit SharedEngine(const nb::dict& keywords) {
    EngineOptions options;
    Keywords(keywords)
        .Read("threads", options.threads)
        .Read("max_requests", options.max_requests)
        .Read("max_input_bytes", options.max_input_bytes)
        .Read("max_pooled_bytes", options.max_pooled_bytes)
        .Read("max_request_bytes", options.max_request_bytes)
        .Read("pin_threads", options.pin_threads)
        .Finish();
    engine_ = std::make_shared<Engine>(options);
  }
  SharedEngine(const SharedEngine&) = delete;
  ~SharedEngine() { Close(); }

  // Calls `use` with the engine, and without the GIL.
  template <class Use>
  auto With(Use use) const {
    std::shared_ptr<Engine> engine = engine_;
    if (!engine) Check(absl::UnavailableError("the engine is closed"));
    const std::thread::id self = std::this_thread::get_id();
    users_.push_back(self);
    const absl::Cleanup leave = [&] { users_.erase(std::ranges::find(users_, self)); };
    return Interruptibly([&] { return use(*std::exchange(engine, nullptr)); });
  }

  std::shared_ptr<Engine> Take() { return std::exchange(engine_, nullptr); }

  void Close() {
    // A signal's handler may close the engine from within With.
    const bool is_user = std::ranges::count(users_, std::this_thread::get_id()) > 0;
    if (std::shared_ptr<Engine> engine = Take())
      WithoutGil([&] { CloseAndDrop(std::move(engine), is_user); });
  }

 private:
  // The GIL guards both.
  std::shared_ptr<Engine> engine_;
  mutable std::vector<std::thread::id> users_;  // The threads that are within With.
};

// Other threads close them: so that all are cancelled at once, and so that Ctrl-C can end the wait
// for a stage that never returns.
void CloseAtExit(const nb::list& engines) {
  NoteExit();
  std::vector<std::future<void>> closings;
  for (const nb::handle engine : engines) {
    std::packaged_task<void()> close([taken = nb::cast<SharedEngine&>(engine).Take()]() mutable {
      CloseAndDrop(std::move(taken), /*is_used_by_this_thread=*/false);
    });
    closings.push_back(close.get_future());
    std::thread(std::move(close)).detach();
  }
  for (const std::future<void>& closing : closings) {
    WaitInterruptibly([&](double seconds) {
      return closing.wait_for(std::chrono::duration<double>(seconds)) == std::future_status::ready;
    });
  }
}

Target Prepare(const SharedEngine& shared, const Graph& graph, const nb::dict& keywords) {
  PrepareOptions options;
  Keywords(keywords)
      .Read("precision", options.precision)
      .Read("skip_padding", options.skip_padding)
      .Read("input_types", options.input_types)
      .Read("output_types", options.output_types)
      .Read("max_requests", options.max_requests)
      .Read("max_input_bytes", options.max_input_bytes)
      .Finish();
  return Target(
      Checked(shared.With([&](Engine& engine) { return engine.Prepare(graph, options); })));
}

// The generator, and its tokeniser or None.
nb::tuple PrepareGenerator(const SharedEngine& shared, const nb::bytes& path,
                           const nb::dict& keywords) {
  LoadOptions loading;
  GeneratorOptions options;
  Keywords(keywords)
      .Read("limits", loading.limits)
      .Read("precision", options.precision)
      .Read("max_context", options.max_context)
      .Read("max_sequences", options.max_sequences)
      .Read("max_step_tokens", options.max_step_tokens)
      .Read("max_requests", options.max_requests)
      .Read("max_cache_bytes", options.max_cache_bytes)
      .Read("cache_dtype", options.cache_dtype)
      .Read("share_prefixes", options.share_prefixes)
      .Read("trace", options.trace)
      .Finish();
  const std::string name = BytesOfText(path);
  std::optional<Tokenizer> tokenizer;
  Generator generator = Checked(shared.With([&](Engine& engine) -> absl::StatusOr<Generator> {
    TROUPE_ASSIGN_OR_RETURN(LanguageModel model, LanguageModel::Load(name, loading));
    tokenizer = model.tokenizer;
    return Generator::Prepare(engine, std::move(model), options);
  }));
  return nb::make_tuple(generator, tokenizer);
}

}  // namespace

void BindEngine(nb::module_& module) {
  nb::class_<Generator>(module, "Generator")
      .def("target", [](const Generator& generator) { return Target(generator.executor()); })
      .def("graph", [](const Generator& generator) { return generator.graph(); })
      .def("context", &Generator::context)
      .def("vocabulary", &Generator::vocabulary)
      .def("metrics", [](const Generator& generator) {
        return RecordOf(WithoutGil([&] { return generator.metrics(); }));
      });
  nb::class_<SharedEngine>(module, "Engine")
      .def(nb::init<const nb::dict&>())
      .def("prepare", Prepare)
      .def("prepare_generator", PrepareGenerator)
      .def("threads",
           [](const SharedEngine& shared) {
             return shared.With([](Engine& engine) { return engine.threads(); });
           })
      .def("metrics",
           [](const SharedEngine& shared) {
             return RecordOf(shared.With([](Engine& engine) { return engine.metrics(); }));
           })
      .def("trim",
           [](const SharedEngine& shared) {
             shared.With([](Engine& engine) {
               engine.Trim();
               return true;
             });
           })
      .def("close", &SharedEngine::Close);
  module.def("close_at_exit", CloseAtExit);
}

}  // namespace troupe::python
