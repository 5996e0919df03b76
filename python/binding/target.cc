#include "python/binding/target.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "executor/io/io_access.h"
#include "graph/base/tensor_access.h"
#include "graph/base/text.h"
#include "python/binding/arrays.h"
#include "python/binding/options.h"
#include "python/binding/values.h"

namespace troupe::python {
namespace {

absl::string_view NameOf(nb::handle name) {
  const auto text = As<std::string_view>(name);
  return {text.data(), text.size()};
}

// A Python program expects to be held back rather than refused, as by a queue.
void ReadRunOptions(const nb::dict& given, Target::Arguments& arguments) {
  RunOptions& options = arguments.options;
  options.when_full = WhenFull::kWait;
  if (given.empty()) return;
  Keywords(given)
      .Read("single_threaded", options.single_threaded)
      .With("timeout",
            [&](nb::handle time) { options.deadline = absl::Now() + As<absl::Duration>(time); })
      .Read("priority", options.priority)
      .Read("when_full", options.when_full, {"refuse", "wait"})
      .Read("seed", options.seed)
      .Read("max_partials", options.max_partials)
      .Read("trace", options.trace)
      .With("should_stop", [&](nb::handle function) { arguments.should_stop = function; })
      .Finish();
}

}  // namespace

nb::list Target::Reader::Read(Outputs outputs) const {
  nb::list values;
  for (const size_t* position = positions_.begin(); position != positions_.end(); ++position) {
    OpData& data = IoAccess::Values(outputs)[*position];
    Tensor* const tensor = data.Get<Tensor>();
    if (tensor == nullptr) {
      values.append(ReadOnlyValueOf(data));
    } else if (std::find(position + 1, positions_.end(), *position) != positions_.end()) {
      values.append(ArrayOf(*tensor));
    } else {
      values.append(ArrayOf(std::move(*tensor)));
    }
  }
  return values;
}

Target::Target(const Executor& executor) : executor_(executor), inputs_(executor.inputs()) {
  for (const Port& port : inputs_) input_positions_.emplace(port.name, input_positions_.size());
  for (const Port& port : executor.outputs())
    output_positions_.emplace(port.name, output_positions_.size());
}

Target Target::OpenStream(const StreamOptions& options) const {
  Target target = *this;
  target.stream_.emplace(executor_, options);
  return target;
}

Target::Reader Target::Convert(nb::handle inputs, nb::handle names, const nb::dict& keywords,
                               Arguments& arguments) const {
  Reader reader;
  ReadRunOptions(keywords, arguments);
  ConvertInputs(inputs, arguments.inputs, reader);
  ChooseOutputs(names, arguments.options, reader);
  return reader;
}

// An input that does not exist is passed on, for the engine to refuse.
OpData Target::ConvertInput(size_t position, nb::handle value, Reader& reader) const {
  if (position >= inputs_.size()) return {};
  const Port& port = inputs_[position];
  if (value.is_none() && port.is_tensor()) return {};
  try {
    OpData data = DataOf(value, *port.cpp_type, port.type.dtype);
    if (const Tensor* tensor = data.Get<Tensor>())
      reader.input_owners_.push_back(TensorAccess::Owner(*tensor));
    return data;
  } catch (const nb::builtin_exception& mistake) {
    ThrowTypeError(Cat("input '", port.name, "': ", mistake.what()));
  } catch (const nb::python_error& error) {  // Such as NumPy's, for rows of different lengths.
    Call(error.value().attr("add_note"), nb::make_tuple(TextOf(Cat("in input '", port.name, "'"))));
    throw;
  }
}

void Target::ConvertInputs(nb::handle given, Inputs& inputs, Reader& reader) const {
  if (nb::isinstance<nb::list>(given) || nb::isinstance<nb::tuple>(given)) {
    size_t position = 0;
    for (const nb::handle value : nb::tuple(given))
      inputs.Add(ConvertInput(position++, value, reader));
    return;
  }
  if (!nb::isinstance<nb::dict>(given) && !nb::hasattr(given, "keys")) {
    ThrowTypeError(Cat("the inputs must be a dict by name or a list by position, not ",
                       nb::inst_name(given).c_str()));
  }
  for (const auto [key, value] : AsDict(given)) {
    const absl::string_view name = NameOf(key);
    const auto found = input_positions_.find(name);
    const size_t position = found != input_positions_.end() ? found->second : inputs_.size();
    inputs.Add(std::string(name), ConvertInput(position, value, reader));
  }
}

void Target::ChooseOutputs(nb::handle names, RunOptions& options, Reader& reader) const {
  auto& positions = reader.positions_;
  // An iterator would be spent before the package reads the names again, to label the results.
  if (nb::isinstance<nb::str>(names) || nb::isinstance<nb::iterator>(names))
    ThrowTypeError("the outputs must be a list of names");
  for (const nb::handle name : names) {
    const auto found = output_positions_.find(NameOf(name));
    if (found == output_positions_.end())
      Check(absl::InvalidArgumentError(Cat("there is no output '", BytesOfText(name), "'")));
    if (std::ranges::count(positions, found->second) == 0)
      options.outputs.push_back({found->second});
    positions.push_back(found->second);
  }
  if (options.outputs.size() == output_positions_.size()) options.outputs.clear();
  if (!positions.empty()) return;
  positions.resize(output_positions_.size());
  std::iota(positions.begin(), positions.end(), 0);
}

}  // namespace troupe::python
