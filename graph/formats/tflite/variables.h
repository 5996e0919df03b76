#ifndef TROUPE_GRAPH_FORMATS_TFLITE_VARIABLES_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_VARIABLES_H_

#include <map>
#include <string>

#include "absl/status/statusor.h"
#include "troupe/builder.h"

namespace troupe::tflite {

// A model's variables, by name, while its operators are added in order. Reading one gives the value
// that was last assigned, so the graph's edges carry all the ordering. Only a variable that is read
// before it is assigned needs state.
class Variables {
 public:
  // Gives the stored numbers, without a quantisation. If nothing initialises the variable, it
  // starts as the zeros of `type`, with a size of 1 for each free dimension.
  absl::StatusOr<Value> Read(GraphBuilder& builder, const std::string& name,
                             const TensorType& type);
  void Assign(const std::string& name, Value value) { variables_[name].current = value; }

  bool any_in_use() const;
  // Makes the values assigned so far into the variables' initial values, as CALL_ONCE needs. They
  // apply only to the first run of a stream.
  void KeepAsInitial();

  // Adds the updates that carry each variable's last value over to the next run.
  void Finish(GraphBuilder& builder);

 private:
  struct Variable {
    Value initial;
    Value state;
    Value current;
  };

  std::map<std::string, Variable> variables_;
};

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_VARIABLES_H_
