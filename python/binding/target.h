#ifndef TROUPE_PYTHON_BINDING_TARGET_H_
#define TROUPE_PYTHON_BINDING_TARGET_H_

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "python/binding/interpreter.h"
#include "troupe/executor.h"
#include "troupe/stream.h"

namespace troupe::python {

// What takes requests: an executor, or one of its streams. It knows how Python's values go in and
// come out.
class Target {
 public:
  // One request's arguments, as the library takes them.
  struct Arguments {
    Inputs inputs;
    RunOptions options;
    nb::handle should_stop;
  };

  // Makes Python values of one request's outputs.
  class Reader {
   public:
    nb::list Read(Outputs outputs) const;

   private:
    friend class Target;

    absl::InlinedVector<size_t, 4> positions_;  // Of those that were asked for, in that order.
    // While these are kept, an output that is a view of an input counts as shared, and is copied.
    absl::InlinedVector<std::shared_ptr<const void>, 4> input_owners_;
  };

  explicit Target(const Executor& executor);
  Target OpenStream(const StreamOptions& options) const;

  const Executor& executor() const { return executor_; }
  const Stream& stream() const { return stream_.value(); }

  // Calls `use` with the stream, or else with the executor.
  template <class Use>
  auto Visit(Use use) const {
    return stream_ ? use(*stream_) : use(executor_);
  }

  // `inputs` is a dict by name, or a list or tuple by position. `names` are those of the outputs
  // that are wanted; none means all.
  Reader Convert(nb::handle inputs, nb::handle names, const nb::dict& keywords,
                 Arguments& arguments) const;

 private:
  using Positions = absl::flat_hash_map<std::string, size_t>;

  OpData ConvertInput(size_t position, nb::handle value, Reader& reader) const;
  void ConvertInputs(nb::handle given, Inputs& inputs, Reader& reader) const;
  void ChooseOutputs(nb::handle names, RunOptions& options, Reader& reader) const;

  Executor executor_;
  std::optional<Stream> stream_;
  // Replace changes none of what is read from these.
  absl::Span<const Port> inputs_;
  Positions input_positions_;
  Positions output_positions_;
};

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_TARGET_H_
