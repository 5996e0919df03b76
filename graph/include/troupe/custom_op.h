#ifndef TROUPE_CUSTOM_OP_H_
#define TROUPE_CUSTOM_OP_H_

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "troupe/attributes.h"
#include "troupe/context.h"
#include "troupe/value.h"

namespace troupe {

class GraphBuilder;

// An operator that a model needs and Troupe lacks. Its functions are called from many threads at
// once, borrow their arguments, and must depend on those alone. An exception counts as an error.
struct CustomOp {
  struct Operand {
    TensorType type;                   // Its dtype is kUnknown if the operand was left out.
    const Tensor* constant = nullptr;  // Null unless the value is known before the run.
  };

  struct Inferred {
    std::vector<TensorType> outputs;
    size_t scratch_bytes = 0;  // For KernelContext::scratch().
  };

  // Validates a node and gives its outputs' types. It is called while the graph is built, when
  // dimensions may be unknown, and again for each set of actual shapes. If it leaves an output's
  // shape open even then, `run` calls KernelContext::AllocateOutput.
  std::function<absl::StatusOr<Inferred>(const Attributes&, absl::Span<const Operand>)> infer;

  std::function<absl::Status(KernelContext&)> run;
};

// The custom operators that Load or a GraphBuilder may use. A plain value; graphs keep the
// operators that they use alive.
//
// An ONNX node's attributes arrive under their own names. A TFLite node's options arrive as bytes
// in the string attribute "options" and, if they are a FlexBuffers map, also entry by entry.
class OpRegistry {
 public:
  // Holds TFLite_Detection_PostProcess and MediaPipe's Convolution2DTransposeBias.
  static OpRegistry Default();

  // By TFLite custom code, or by ONNX domain and name. Models and builders get it in place of
  // any other of that name, even a built-in one.
  OpRegistry& Add(std::string name, CustomOp op);
  OpRegistry& Add(std::string_view domain, std::string_view name, CustomOp op);

  // Registers an operator that is a composition of others. `expand` adds them to the builder and
  // returns the outputs, so they get the built-in kernels and fusions. There, its own name means
  // the built-in operator.
  using Expansion = std::function<absl::StatusOr<std::vector<Value>>(
      GraphBuilder&, absl::Span<const Value> inputs, const Attributes&)>;
  OpRegistry& Add(std::string name, Expansion expand);

  // An ONNX operator's full name is "domain.name", or just "name" in the default domain.
  bool Contains(std::string_view name) const { return entries_.find(name) != entries_.end(); }

 private:
  friend struct RegistryAccess;
  struct Entry;

  std::map<std::string, std::shared_ptr<const Entry>, std::less<>> entries_;
};

}  // namespace troupe

#endif  // TROUPE_CUSTOM_OP_H_
