// Python's functions as stages.
//
// A graph holds only weak references to them, and the package keeps them alive. Otherwise an object
// that prepares a graph of its own methods would be in a cycle that the collector cannot see.
#ifndef TROUPE_PYTHON_BINDING_STAGES_H_
#define TROUPE_PYTHON_BINDING_STAGES_H_

#include <functional>
#include <memory>
#include <vector>

#include "python/binding/values.h"
#include "troupe/builder.h"

namespace troupe::python {

// What a stage gives, or a graph takes.
struct Kind {
  internal::CppType type;
  TensorType tensor;  // Of a tensor.
};
// From a TensorType, the class Prompt, or any other class for a Python object.
void Assign(Kind& field, nb::handle value);

// With several `results` the function returns a sequence of them, and with none its result is
// dropped.
std::unique_ptr<internal::Function> MakeStage(const nb::weakref& function,
                                              const std::vector<internal::CppType>& parameters,
                                              const std::vector<Kind>& results);

// For GraphBuilder::State.
std::function<Object()> MakeStateFactory(const nb::weakref& function);

// How a Map takes the items of an iterable, and gives its results as a list.
internal::Listing ListingOfItems();
internal::Listing ListingOfResults();

}  // namespace troupe::python

#endif  // TROUPE_PYTHON_BINDING_STAGES_H_
