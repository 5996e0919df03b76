// Through the public API: each node is a custom operator, which no pass touches, on real tensors.
#include <memory>

#include "bench/scheduling/workload.h"
#include "bench/support/measure.h"
#include "troupe/builder.h"
#include "troupe/engine.h"

namespace troupe::bench {

Runner OnTroupe(const Workload& workload, int threads) {
  CustomOp work{.infer =
                    [](const Attributes&, absl::Span<const CustomOp::Operand> operands) {
                      return CustomOp::Inferred{{operands[0].type}};
                    },
                .run =
                    [steps = workload.steps](KernelContext& context) {
                      if (steps > 0) Burn(steps);
                      *context.output(0).mutable_data<float>() =
                          *context.input(0).data<float>() + 1;
                      return absl::OkStatus();
                    }};
  GraphBuilder b({.custom_ops = OpRegistry().Add("Work", std::move(work))});
  const Value zero = b.Input("zero", DType::kFloat32, {1});
  std::vector<Value> values;
  for (const std::vector<int>& predecessors : workload.dag) {
    std::vector<Value> inputs;
    inputs.reserve(predecessors.size());
    for (const int from : predecessors) inputs.push_back(values[from]);
    if (inputs.empty()) inputs = {zero};
    values.push_back(b.Op("Work", inputs));
  }
  b.Output("last", values.back());

  const auto engine = std::make_shared<Engine>(EngineOptions{.threads = threads});
  return
      [engine, executor = Require(engine->Prepare(Require(b.Finish()))),
       input = Tensor::FromVector<float>({0}), output = Tensor::FromVector<float>({0})]() mutable {
        Require(executor.RunInto({&input, 1}, {&output, 1}));
        return *output.data<float>();
      };
}

}  // namespace troupe::bench
