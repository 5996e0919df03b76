// Published models, through the program, against what other runtimes give for them.
#include <algorithm>
#include <cmath>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "graph/base/dtype.h"
#include "graph/base/status.h"
#include "graph/ops/layers/quantization.h"
#include "test/tools/program.h"
#include "tools/npy.h"
#include "troupe/engine.h"
#include "troupe/load.h"
#include "troupe/stream.h"

namespace troupe::test {
namespace {

constexpr const char* kModelsWithCases[] = {
    "conformer.tflite",
    "dtln1_hybrid.tflite",
    "dtln_i8.tflite",
    "face_detect_short.tflite",
    "face_detect_sparse.tflite",
    "face_landmark.tflite",
    "iris_landmark.tflite",
    "micro_speech.tflite",
    "mnist_lstm_f32.tflite",
    "mobilenet_v2_u8.tflite",
    "movenet_i8.tflite",
    "nested_while.tflite",
    "palm_detect.tflite",
    "selfie_seg.tflite",
    "ssd_mobilenet_u8.tflite",
    "test_onnx.circle",
    "text_sentiment.tflite",
    "tiny_ad_f32.tflite",
    "tiny_ad_i8.tflite",
    "tiny_kws_hybrid.tflite",
    "tiny_resnet_f32.tflite",
    "tiny_resnet_i8.tflite",
    "tiny_vww_i8.tflite",
    "wakeword_stream.tflite",
#ifdef TROUPE_WITH_ONNX
    "basic_pitch.onnx",
    "magika.onnx",
    "mnist.onnx",
    "mobilenet_v2_quant.onnx",
    "ppocr_cls.onnx",
    "silero_vad.onnx",
    "superres.onnx",
    "torch_bert.onnx",
    "yunet.onnx",
#endif
};

// STEM_0.npy, STEM_1.npy and so on, for as long as they exist.
std::vector<std::string> NumberedFiles(const std::string& stem) {
  std::vector<std::string> paths;
  for (std::string path; std::filesystem::exists(path = Cat(stem, "_", paths.size(), ".npy"));) {
    paths.push_back(path);
  }
  return paths;
}

std::vector<Tensor> ReadOutputs(const std::string& folder) {
  std::vector<Tensor> outputs;
  for (const std::string& path : NumberedFiles(folder + "/output")) {
    outputs.push_back(Must(tools::ReadNpy(path)));
  }
  return outputs;
}

// The table has a row of model, output and tolerance for each output.
double ToleranceOf(const std::string& cases, const std::string& model, size_t output) {
  const std::string table = ReadFile(cases + "/tolerances.tsv");
  const std::string key = Cat("\n", model, "\t", output, "\t");
  REQUIRE(table.find(key) != std::string::npos);
  return std::stod(table.substr(table.find(key) + key.size()));
}

// NaN in `expected` marks a value on which runtimes disagree.
double LargestError(const Tensor& actual, const Tensor& expected) {
  const std::vector<double> got = ToDoubles(actual);
  const std::vector<double> wanted = ToDoubles(expected);
  double largest = 0;
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isnan(wanted[i]) || got[i] == wanted[i]) continue;
    largest = std::isnan(got[i]) ? INFINITY : std::fmax(largest, std::abs(got[i] - wanted[i]));
  }
  return largest;
}

// Runs the model file at `path` on the inputs in `folder`.
ProgramResult RunOnInputs(const std::string& path, const std::string& folder,
                          const std::string& mode, const TemporaryFolder& results) {
  std::vector<std::string> arguments = {"run", path, mode, "-o", results / ""};
  for (const std::string& input : NumberedFiles(folder + "/input"))
    arguments.insert(arguments.end(), {"-i", input});
  return Troupe(arguments);
}

// Holds the file at `path` to the case of `model`, and returns its outputs.
std::vector<Tensor> CheckCase(const std::string& path, const std::string& cases,
                              const std::string& model, const std::string& mode) {
  INFO(path << " " << mode);
  const TemporaryFolder results;
  CHECK_EXIT(RunOnInputs(path, Cat(cases, "/", model), mode, results), 0);
  std::vector<Tensor> outputs = ReadOutputs(results / "");
  const std::vector<Tensor> expected = ReadOutputs(Cat(cases, "/", model));
  REQUIRE(!expected.empty());
  REQUIRE(outputs.size() == expected.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    INFO("output " << i);
    REQUIRE(ToString(outputs[i].type()) == ToString(expected[i].type()));
    CHECK(LargestError(outputs[i], expected[i]) <= ToleranceOf(cases, model, i));
  }
  return outputs;
}

// Under a sanitizer, reference kernels take minutes on a large model. The Release build covers
// those.
bool HasTimeForReference([[maybe_unused]] const std::string& path) {
#ifdef TROUPE_SANITIZED
  constexpr uintmax_t kLargeModelBytes = 2 << 20;
  return std::filesystem::file_size(path) <= kLargeModelBytes;
#else
  return true;
#endif
}

TEST_CASE("Published models match their cases, with the same bits on any number of threads") {
  const std::string cases = SharedPathOrSkip("cases");
  if (cases.empty()) return;
  for (const std::string model : kModelsWithCases) {
    DYNAMIC_SECTION(model) {
      const std::string path = SharedPathOrSkip("models/" + model);
      if (HasTimeForReference(path)) CheckCase(path, cases, model, "--reference");
      const std::vector<Tensor> alone = CheckCase(path, cases, model, "--threads=1");
      for (const char* threads : {"--threads=2", "--threads=8"}) {
        INFO(threads);
        CHECK(std::ranges::equal(CheckCase(path, cases, model, threads), alone, SameBits));
      }
    }
  }
}

// The slice at `index` of the first axis.
Tensor StepOf(const Tensor& steps, int64_t index) {
  return Tensor::Wrap(steps.dtype(), Shape(steps.shape().begin() + 1, steps.shape().end()),
                      steps.data<char>() + steps.size_bytes() / steps.dim(0) * index);
}

constexpr const char* kModelsWithState[] = {"dtln_i8.tflite", "wakeword_stream.tflite"};

void CheckStreamCase(const std::string& path, const std::string& cases, const std::string& model) {
  const Tensor inputs = Must(tools::ReadNpy(Cat(cases, "/", model, "/stream_input.npy")));
  const Tensor expected = Must(tools::ReadNpy(Cat(cases, "/", model, "/stream_output.npy")));
  const double tolerance = ToleranceOf(cases, model, 0);
  Engine engine({.threads = 2});
  const Stream stream(Must(engine.Prepare(Must(Load(path)))));
  for (int64_t step = 0; step < inputs.dim(0); ++step) {
    INFO(path << ", step " << step);
    const Tensor output = Must(stream.Run({StepOf(inputs, step)}))[0];
    REQUIRE(ToString(output.type()) == ToString(StepOf(expected, step).type()));
    CHECK(LargestError(output, StepOf(expected, step)) <= tolerance);
  }
}

TEST_CASE("Published models with state match their stream cases") {
  const std::string cases = SharedPathOrSkip("cases");
  if (cases.empty()) return;
  for (const std::string model : kModelsWithState) {
    CheckStreamCase(SharedPathOrSkip("models/" + model), cases, model);
  }
}

TEST_CASE("Published models that release 1.0.0 converted still match their cases") {
  const std::string cases = SharedPathOrSkip("cases");
  const std::string converted = SharedPathOrSkip("format-1");
  if (cases.empty() || converted.empty()) return;
  REQUIRE(!std::filesystem::is_empty(converted));
  for (const auto& entry : std::filesystem::directory_iterator(converted)) {
    CheckCase(entry.path(), cases, entry.path().stem(), "--threads=2");
  }
  for (const std::string model : kModelsWithState) {
    CheckStreamCase(Cat(converted, "/", model, ".troupe"), cases, model);
  }
}

// Floats may stray by a thousandth of the largest expected value, and bytes by a step.
double FaultTolerance(const Tensor& expected) {
  if (!IsFloat(expected.dtype())) return Is8Bit(expected.dtype()) ? 1 : 0;
  double largest = 0;
  for (const double value : ToDoubles(expected)) largest = std::fmax(largest, std::abs(value));
  return largest / 1000;
}

void CheckFault(const std::filesystem::path& folder, const std::string& mode) {
  const std::string name = folder.filename();
  INFO(name << " " << mode);
  const bool is_onnx = std::filesystem::exists(folder / "model.onnx");
#ifndef TROUPE_WITH_ONNX
  if (is_onnx) return;
#endif
  const TemporaryFolder results;
  const ProgramResult result =
      RunOnInputs(folder / (is_onnx ? "model.onnx" : "model.tflite"), folder, mode, results);
  CHECK_EXIT(result, 0);
  const std::vector<Tensor> outputs = ReadOutputs(results / "");
  const std::vector<Tensor> expected = ReadOutputs(folder);
  REQUIRE(!expected.empty());
  REQUIRE(outputs.size() == expected.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    INFO("output " << i);
    REQUIRE(ToString(outputs[i].type()) == ToString(expected[i].type()));
    CHECK(LargestError(outputs[i], expected[i]) <= FaultTolerance(expected[i]));
  }
}

TEST_CASE("Small models of unusual kinds give what their own runtimes give") {
  const std::string faults = SharedPathOrSkip("faults");
  if (faults.empty()) return;
  for (const auto& entry : std::filesystem::directory_iterator(faults)) {
    // The slow_ ones are large, and are there to be timed.
    if (!entry.is_directory() || entry.path().filename().string().starts_with("slow_")) continue;
    for (const char* mode : {"--threads=2", "--reference"}) CheckFault(entry.path(), mode);
  }
}

}  // namespace
}  // namespace troupe::test
