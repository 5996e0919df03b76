// Trying operators, passes and kernels without an executor.
#ifndef TROUPE_TEST_SUPPORT_OPS_H_
#define TROUPE_TEST_SUPPORT_OPS_H_

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "graph/ir/ir.h"
#include "test/support/tensors.h"
#include "troupe/builder.h"

namespace troupe::test {

// Runs one operator on the interpreter; `Tensor()` leaves an operand out. The node is built four
// times: with constant operands, and with inputs of known shape, of known rank and of unknown rank.
// The test fails unless all four agree, so each call also tests inference.
absl::StatusOr<std::vector<Tensor>> TryOp(std::string_view op, const std::vector<Tensor>& inputs,
                                          const Attributes& attributes = {});
// Its first output; an error ends the test.
Tensor Eval(std::string_view op, const std::vector<Tensor>& inputs,
            const Attributes& attributes = {});

// A graph on the interpreter, with inputs by position.
absl::StatusOr<std::vector<Tensor>> Interpret(const Graph& graph,
                                              const std::vector<Tensor>& inputs);

// The graph after all passes.
GraphIr Optimized(const Graph& graph);
// Its nodes' operators in order, as "Conv Add Relu".
std::string OpNames(const GraphIr& graph);

// Checks that the optimised graph gives the interpreter's results, within `tolerance` as in
// CHECK_CLOSE: first on reference kernels, which covers those of fused nodes, and then on the fast
// kernels of each instruction set that the CPU has. Operands end at guard pages, and outputs and
// scratch start as garbage. Each kernel runs whole, then cut into random ranges, then in place if
// it allows that, and must give the same bits each time. To assert which kernels ran, see
// kernel_check.h.
void CheckKernels(const Graph& graph, const std::vector<Tensor>& inputs, double tolerance = 0);
// The same for one operator, with the operands in `constant_operands` (see Operands) as constants.
void CheckKernels(std::string_view op, const std::vector<Tensor>& inputs,
                  const Attributes& attributes = {}, double tolerance = 0,
                  uint32_t constant_operands = 0);

}  // namespace troupe::test

#endif  // TROUPE_TEST_SUPPORT_OPS_H_
