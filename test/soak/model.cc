#include "test/soak/model.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <utility>

#include "test/soak/verdict.h"
#include "troupe/interpreter.h"
#include "troupe/stream.h"

namespace troupe::soak {
namespace {

bool IsNear(float given, float right) {
  return std::abs(given - right) <= 1e-4f * std::max(1.f, std::abs(right));
}

}  // namespace

Answer AnswerOf(const absl::StatusOr<Outputs>& outputs) {
  if (!outputs.ok()) return outputs.status();
  Tensors tensors;
  for (size_t i = 0; i < outputs->size(); ++i) tensors.push_back((*outputs)[i]);
  return tensors;
}

Model::Model(Engine& engine, Workload workload)
    : engine_(engine),
      workload_(std::move(workload)),
      executor_(OrFail(engine.Prepare(Build(0, engine), {.max_requests = kMaxRequests}), name())) {
  for (int variant = 0; variant < Workload::kVariants; ++variant) FindAnswers(variant);
}

void Model::Replace() {
  std::lock_guard lock(replacing_);
  const absl::Status status = executor_.Replace(Build(generation_ + 1, engine_));
  if (!status.ok()) Fail("replacing ", name(), ": ", status.ToString());
  ++generation_;
}

bool Model::Agree(const Tensors& given, const Tensors& right) const {
  const auto agree = [&](const Tensor& a, const Tensor& b) {
    if (a.dtype() != b.dtype() || a.shape() != b.shape()) return false;
    if (a.dtype() == DType::kString) return a.values<std::string>() == b.values<std::string>();
    if (a.dtype() == DType::kFloat32 && workload_.is_interpreted)
      return std::ranges::equal(a.values<float>(), b.values<float>(), IsNear);
    return a.size() == 0 || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
  };
  return std::equal(given.begin(), given.end() - 1, right.begin(), right.end() - 1, agree);
}

Graph Model::Build(int64_t generation, Engine& engine) const {
  GraphBuilder b;
  const auto variant = static_cast<int>(generation % Workload::kVariants);
  int position = 0;
  for (const Value result : workload_.build(b, variant, engine))
    b.Output(absl::StrCat("result ", position++), result);
  b.Output("generation", b.Constant(Tensor::Scalar(generation)));
  return OrFail(b.Finish(), name());
}

void Model::FindAnswers(int variant) {
  Engine idle({.threads = 1});
  const Graph graph = Build(variant, idle);
  const Executor alone = OrFail(idle.Prepare(graph), name());
  std::vector<Answer>& answers = variants_[variant].answers;
  for (const Tensors& sample : samples()) {
    answers.push_back(AnswerOf(workload_.is_interpreted ? Interpreter(graph).Run(Inputs(sample))
                                                        : alone.Run(Inputs(sample))));
  }
  const auto taken = std::ranges::find_if(answers, &Answer::ok);
  if (taken == answers.end()) Fail(name(), " takes no sample: ", answers[0].status().ToString());
  streamed_sample_ = taken - answers.begin();

  const Stream stream(alone);
  cost_ = absl::InfiniteDuration();
  for (size_t step = 0; step < kSequenceLength; ++step) {
    const absl::Time start = absl::Now();
    variants_[variant].streamed_answers.emplace_back(
        OrFail(AnswerOf(stream.Run(Inputs(samples()[streamed_sample_]))), name()));
    cost_ = std::min(cost_, absl::Now() - start);
  }
}

}  // namespace troupe::soak
