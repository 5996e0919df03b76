#ifndef TROUPE_TEST_SOAK_MODEL_H_
#define TROUPE_TEST_SOAK_MODEL_H_

#include <array>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <string>
#include <vector>

#include "test/soak/workload.h"

namespace troupe::soak {

using Answer = absl::StatusOr<Tensors>;

Answer AnswerOf(const absl::StatusOr<Outputs>& outputs);

// A workload in service: its executor, and the answers that it must give. Any thread may use it.
//
// Each replacement is a new generation, of the other variant, and each version's last output is the
// number of its generation.
class Model {
 public:
  // Of the sequences that have answers. Each repeats one sample, so that the answer of a success
  // depends only on how many came before it.
  static constexpr size_t kSequenceLength = 8;
  static constexpr int kMaxRequests = 24;

  Model(Engine& engine, Workload workload);

  const std::string& name() const { return workload_.name; }
  const Executor& executor() const { return executor_; }
  const std::vector<Tensors>& samples() const { return workload_.samples; }
  size_t streamed_sample() const { return streamed_sample_; }
  absl::Duration cost() const { return cost_; }

  // No request that is made from now on may be served by an earlier one.
  int64_t generation() const { return generation_; }
  void Replace();

  const Answer& answer(int64_t generation, size_t sample) const {
    return variants_[generation % Workload::kVariants].answers[sample];
  }
  const Answer& streamed_answer(int64_t generation, size_t step) const {
    return variants_[generation % Workload::kVariants].streamed_answers[step];
  }
  // Apart from the generation.
  bool Agree(const Tensors& given, const Tensors& right) const;

 private:
  struct Variant {
    std::vector<Answer> answers;           // By sample.
    std::vector<Answer> streamed_answers;  // By step.
  };

  Graph Build(int64_t generation, Engine& engine) const;
  void FindAnswers(int variant);

  Engine& engine_;
  const Workload workload_;
  const Executor executor_;
  std::array<Variant, Workload::kVariants> variants_;
  size_t streamed_sample_ = 0;
  absl::Duration cost_;

  std::mutex replacing_;
  std::atomic<int64_t> generation_ = 0;
};

}  // namespace troupe::soak

#endif  // TROUPE_TEST_SOAK_MODEL_H_
