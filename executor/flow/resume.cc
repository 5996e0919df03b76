#include "executor/flow/resume.h"

#include <memory>
#include <new>
#include <utility>

#include "actor/base/clock.h"
#include "executor/scope/user_code_frame.h"
#include "graph/base/guarded.h"

namespace troupe::flow_internal {
namespace {

void ResumeHere(std::coroutine_handle<> coroutine) {
  Guarded([&] { coroutine.resume(); }).IgnoreError();  // There is nobody to tell.
}

// It deletes itself when it has fired.
class Resumption final : private OwnedOptions,
                         public RequestScope,
                         public actor::Activation,
                         private actor::Actor {
 public:
  Resumption(std::coroutine_handle<> coroutine, EngineCore& engine, int priority,
             AdmissionControl::Hold hold)
      : RequestScope(engine.resources, owned_options,
                     {priority, actor::NowNs(), &engine.coroutines}),
        Activation{.actor = this, .job = this, .may_block = true},
        coroutine_(coroutine),
        hold_(std::move(hold)) {}

 private:
  void Fire(actor::Activation& activation, actor::Worker& worker) const override {
    const std::unique_ptr<Resumption> self(static_cast<Resumption*>(&activation));
    worker.RunCallback([&] {
      const UserCodeFrame frame(*self, UserCodeFrame::Kind::kCallback);
      ResumeHere(coroutine_);
    });
  }

  const std::coroutine_handle<> coroutine_;
  const AdmissionControl::Hold hold_;
};

}  // namespace

void Resume(std::coroutine_handle<> coroutine, EngineCore* engine, int priority) {
  const bool has_engine = engine != nullptr && !engine->is_inherited();
  if (const auto hold = has_engine ? engine->admission.TryHold() : AdmissionControl::Hold()) {
    if (auto* job = new (std::nothrow) Resumption(coroutine, *engine, priority, hold.Another()))
      return void(engine->pool().Publish(actor::ActivationList(*job)));
  }
  ResumeHere(coroutine);
}

}  // namespace troupe::flow_internal
