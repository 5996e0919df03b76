#include "python/binding/values.h"

#include <algorithm>
#include <string>
#include <vector>

#include "graph/base/text.h"
#include "python/binding/arrays.h"
#include "python/binding/options.h"
#include "troupe/generator.h"

namespace troupe::python {
namespace {

// The hook gets a copy of the logits, since it may keep the array for longer than they last.
struct LogitsHook {
  absl::Status operator()(absl::Span<const int64_t> tokens, absl::Span<float> logits) const {
    return CallUsersCode([&] {
      const nb::object array = ArrayOf(Tensor::Wrap({std::ssize(logits)}, logits.data()));
      Call(function.get(), nb::make_tuple(ListOf(tokens), array));
      const Tensor changed = TensorOf(array);
      if (changed.dtype() != DType::kFloat32 || changed.size() != std::ssize(logits))
        ThrowTypeError("the logits must keep their dtype and size");
      std::ranges::copy(changed.values<float>(), logits.begin());
    });
  }

  Reference function;
};

Prompt PromptOf(nb::handle value) {
  if (!nb::isinstance(value, RecordClass("Prompt")))
    ThrowTypeError(Cat("expected a Prompt but got ", nb::inst_name(value).c_str()));
  const nb::dict fields = AsDict(value.attr("__dict__"));
  Prompt prompt;
  Keywords(fields)
      .Read("text", prompt.text)
      .Read("tokens", prompt.tokens)
      .Read("has_special_tokens", prompt.has_special_tokens)
      .Read("features", prompt.features)
      .Read("max_tokens", prompt.max_tokens)
      .Read("temperature", prompt.sampling.temperature)
      .Read("top_k", prompt.sampling.top_k)
      .Read("top_p", prompt.sampling.top_p)
      .Read("seed", prompt.sampling.seed)
      .Read("stop_tokens", prompt.stop_tokens)
      .Read("stop_strings", prompt.stop_strings)
      .Read("stop_at_end_tokens", prompt.stop_at_end_tokens)
      .With("on_logits", [&](nb::handle hook) { prompt.on_logits = LogitsHook{Keep(hook)}; })
      .Finish();
  return prompt;
}

nb::object RecordOf(const Prompt& prompt) {
  nb::dict fields;
  fields["text"] = TextOf(prompt.text);
  fields["tokens"] = nb::tuple(ListOf(prompt.tokens));
  fields["has_special_tokens"] = prompt.has_special_tokens;
  if (prompt.features.dtype() != DType::kUnknown)
    fields["features"] = ReadOnlyArrayOf(prompt.features);
  if (prompt.max_tokens != Prompt().max_tokens) fields["max_tokens"] = prompt.max_tokens;
  fields["temperature"] = prompt.sampling.temperature;
  fields["top_k"] = prompt.sampling.top_k;
  fields["top_p"] = prompt.sampling.top_p;
  if (prompt.sampling.seed) fields["seed"] = *prompt.sampling.seed;
  fields["stop_tokens"] = nb::tuple(ListOf(prompt.stop_tokens));
  fields["stop_strings"] =
      nb::tuple(ListOf(prompt.stop_strings, [](const std::string& text) { return TextOf(text); }));
  fields["stop_at_end_tokens"] = prompt.stop_at_end_tokens;
  if (const auto* hook = prompt.on_logits.target<LogitsHook>())
    fields["on_logits"] = nb::handle(hook->function.get());
  const nb::object type = RecordClass("Prompt");
  const nb::tuple no_arguments;
  return Owned(
      OrSleep([&] { return PyObject_Call(type.ptr(), no_arguments.ptr(), fields.ptr()); }));
}

nb::object RecordOf(const Generation& generation) {
  constexpr const char* kEnds[] = {"stop_token", "stop_string", "max_tokens", "context_full"};
  return Record("Generation", TextOf(generation.text), ListOf(generation.tokens),
                kEnds[static_cast<int>(generation.end)], generation.prompt_tokens);
}

}  // namespace

OpData DataOf(nb::handle value, const std::type_info& type, DType dtype) {
  if (type == typeid(Tensor)) return TensorOf(value, dtype);
  if (type == typeid(Prompt)) return PromptOf(value);
  return Object{Keep(value)};
}

nb::object ReadOnlyValueOf(const OpData& data) {
  if (data.empty()) return nb::none();
  if (const auto* tensor = data.Get<Tensor>()) return ReadOnlyArrayOf(*tensor);
  if (const auto* object = data.Get<Object>()) return nb::borrow(object->reference.get());
  if (const auto* prompt = data.Get<Prompt>()) return RecordOf(*prompt);
  if (const auto* token = data.Get<Token>()) return Record("Token", token->id, TextOf(token->text));
  if (const auto* generation = data.Get<Generation>()) return RecordOf(*generation);
  if (const auto* status = data.Get<absl::Status>()) return ExceptionOf(*status);
  ThrowTypeError(Cat("Python cannot read a value of type ", data.type()));
}

}  // namespace troupe::python
