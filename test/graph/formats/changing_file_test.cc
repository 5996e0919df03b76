// A model's file may change at any time. Every reader of the graph gets the right result or an
// error, and that safety does not cost a second copy of the weights.
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include "graph/base/status.h"
#include "graph/formats/common/byte_source.h"
#include "graph/formats/common/importer.h"
#include "graph/ir/ir.h"
#include "test/graph/formats/onnx/writer.h"
#include "test/graph/formats/tflite/model_writer.h"
#include "test/support/files.h"
#include "troupe/engine.h"
#include "troupe/save.h"

namespace troupe::test {
namespace {

// A chain of matrix products. In version v each multiplies a row of equal numbers by v, so a result
// that is all ones shows that every weight came from version 1.
struct Chain {
  Tensor Filled(Shape shape, float value) const {
    const size_t count = shape[0] * shape[1];
    return Must(Tensor::FromVector(std::move(shape), std::vector<float>(count, value)));
  }
  Tensor Ones() const { return Filled({1, width}, 1); }
  // Each layer differs from the others, or a .troupe file would store them once.
  Tensor Weights(int layer, int version) const {
    Tensor weights = Filled({width, width}, static_cast<float>(version) / width);
    const float step = static_cast<float>(layer) / width;
    for (const auto& [at, sign] : {std::pair{0, 1}, {1, -1}, {width, -1}, {width + 1, 1}}) {
      weights.mutable_data<float>()[at] += sign * step;
    }
    return weights;
  }
  int64_t weight_bytes() const { return int64_t{4} * width * width * layers; }

  int width;
  int layers;
};

constexpr Chain kReadAtOnce = {64, 2};
constexpr Chain kReadInParts = {512, 2};
constexpr Chain kKeptOpen = {512, 9};

std::string OnnxChain(const Chain& chain, int version, std::string* external_data,
                      bool is_computed = false) {
  OnnxGraph graph;
  graph.Input("x0", {1, chain.width});
  for (int i = 0; i < chain.layers; ++i) {
    const Tensor weights = chain.Weights(i, version);
    if (external_data == nullptr) {
      graph.Initializer(Cat("w", i), weights);
    } else {
      external_data->push_back(0);  // So that most weights are misaligned.
      Proto tensor = TensorHeader(Cat("w", i), DType::kFloat32, weights.shape()).Int(14, 1);
      tensor.Add(13, Proto().Bytes(1, "location").Bytes(2, "data"));
      tensor.Add(13, Proto().Bytes(1, "offset").Bytes(2, Cat(external_data->size())));
      graph.Initializer(tensor);
      external_data->append(weights.data<char>(), weights.size_bytes());
    }
    if (is_computed)
      graph.Node(Cat("n", i, " = Neg(w", i, ")")).Node(Cat("v", i, " = Neg(n", i, ")"));
    graph.Node(Cat("x", i + 1, " = MatMul(x", i, is_computed ? ", v" : ", w", i, ")"));
  }
  return graph.Outputs(Cat("x", chain.layers)).Model().bytes;
}

// The first operator is `first`, which must pass its input on.
ModelSpec TfliteChain(const Chain& chain, int version, const std::string& first = "ABS") {
  SubgraphSpec graph;
  int x = graph.Apply(first, {graph.Input("x0", DType::kFloat32, {1, chain.width})});
  for (int i = 0; i < chain.layers; ++i) {
    x = graph.Apply("FULLY_CONNECTED", {x, graph.Constant(chain.Weights(i, version))});
  }
  graph.outputs = {x};
  return ModelSpec{{graph}};
}

std::string NativeChain(const Chain& chain, int version, bool in_subgraph) {
  GraphBuilder b;
  const Value input = b.Input("x0", DType::kFloat32, {1, chain.width});
  const auto products = [&] {
    Value x = input;
    for (int i = 0; i < chain.layers; ++i) x = b.MatMul(x, b.Constant(chain.Weights(i, version)));
    return std::vector{x};
  };
  if (in_subgraph) {
    const Value is_positive =
        b.Reshape(b.Op("Greater", {b.Op("ReduceMax", {input}), b.Constant(0.0f)}), {});
    b.Output("y", b.If(is_positive, products, [&] { return std::vector{input}; }));
  } else {
    b.Output("y", products()[0]);
  }
  const TemporaryFolder folder;
  REQUIRE_OK(Save(Must(b.Finish()), folder / "model"));
  return ReadFile(folder / "model");
}

const std::vector<std::string> kWaysToStore = {
    "onnx",   "computed weights",   "external data", "tflite", "tflite with outside buffers",
    "troupe", "troupe in subgraph", "package"};

// A chain on disk, at version 1.
class StoredChain {
 public:
  StoredChain(const Chain& chain, std::string way) : chain_(chain), way_(std::move(way)) {
    if (way_ == "package") {
      std::filesystem::create_directory(folder_ / "metadata");
      folder_.Write("metadata/MANIFEST", R"({"models": ["model"], "pkg-outputs": ["0:0:0"]})");
    }
    if (way_ == "external data") {
      std::string data;
      folder_.Write("model", OnnxChain(chain_, 1, &data));
    }
    std::ofstream(weights_path()) << Contents(1);
  }

  std::string path() const { return folder_ / (way_ == "package" ? "" : "model"); }
  std::string weights_path() const {
    return folder_ / (way_ == "external data" ? "data" : "model");
  }

  // Both change the file in place, and overwriting keeps its size.
  void Damage(const std::string& how) const {
    if (how == "truncate") return std::filesystem::resize_file(weights_path(), 0);
    std::fstream(weights_path(), std::ios::in | std::ios::out) << Contents(2);
  }

 private:
  std::string Contents(int version) const {
    if (way_ == "onnx") return OnnxChain(chain_, version, nullptr);
    if (way_ == "computed weights")
      return OnnxChain(chain_, version, nullptr, /*is_computed=*/true);
    if (way_.starts_with("troupe")) return NativeChain(chain_, version, way_ != "troupe");
    if (way_ == "external data") {
      std::string data;
      OnnxChain(chain_, version, &data);
      return data;
    }
    ModelSpec model = TfliteChain(chain_, version);
    if (way_ == "tflite with outside buffers") model.outside_misalignment = 0;
    return model.Serialize();
  }

  const Chain chain_;
  const std::string way_;
  TemporaryFolder folder_;
};

absl::Status CheckOnes(const Chain& chain, const absl::StatusOr<std::vector<Tensor>>& outputs) {
  TROUPE_RETURN_IF_ERROR(outputs.status());
  return SameBits((*outputs)[0], chain.Ones()) ? absl::OkStatus() : Invalid("a wrong result");
}

// Each reads the graph's weights, and is OK if they are those of version 1. Only the last frees
// them.
using GraphUse = absl::Status (*)(const Chain&, const Graph&);
constexpr GraphUse kGraphUses[] = {
    [](const Chain& chain, const Graph& graph) {
      return CheckOnes(chain, Interpret(graph, {chain.Ones()}));
    },
    [](const Chain& chain, const Graph& graph) -> absl::Status {
      const TemporaryFolder folder;
      TROUPE_RETURN_IF_ERROR(Save(graph, folder / "saved"));
      return CheckOnes(chain, Execute(Must(Load(folder / "saved")), {chain.Ones()}));
    },
    [](const Chain& chain, const Graph& graph) -> absl::Status {
      GraphBuilder b;
      b.Output("y", b.Call(graph, {b.Input("x", DType::kFloat32, {1, chain.width})}));
      TROUPE_ASSIGN_OR_RETURN(const Graph caller, b.Finish());
      return CheckOnes(chain, Interpret(caller, {chain.Ones()}));
    },
    [](const Chain& chain, const Graph& graph) {
      return CheckOnes(chain, Execute(graph, {chain.Ones()}));
    },
};

TEST_CASE("A file that changes after Load does not affect its graph") {
  const Chain chain = GENERATE(kReadAtOnce, kReadInParts, kKeptOpen);
  const std::string way = GENERATE(from_range(kWaysToStore));
  const std::string how = GENERATE("truncate", "overwrite");
  INFO(way << ", " << chain.weight_bytes() << " bytes, " << how);
  const StoredChain stored(chain, way);
  const Graph graph = Must(Load(stored.path()));
  stored.Damage(how);
  for (const GraphUse use : kGraphUses) CHECK_OK(use(chain, graph));

  // Prepare has freed the weights of a large model, and they cannot be read again.
  for (const GraphUse use : kGraphUses) {
    if (chain.layers == kKeptOpen.layers) {
      CHECK_ERROR(use(chain, graph), "has changed");
    } else {
      CHECK_OK(use(chain, graph));
    }
  }
}

TEST_CASE("Freed weights are read again, even from a file that has been deleted and replaced") {
  const std::string way = GENERATE(from_range(kWaysToStore));
  INFO(way);
  const StoredChain stored(kKeptOpen, way);
  const Graph graph = Must(Load(stored.path()));
  CHECK_OK(CheckOnes(kKeptOpen, Execute(graph, {kKeptOpen.Ones()})));
  std::filesystem::remove(stored.weights_path());
  std::ofstream(stored.weights_path()) << "another file";
  for (const GraphUse use : kGraphUses) CHECK_OK(use(kKeptOpen, graph));
}

TEST_CASE("Tools can read the constants of a large model") {
  const StoredChain stored(kKeptOpen, "troupe");
  ModelSummary summary;
  const Graph graph = Must(Import(stored.path(), {}, summary));
  int layer = 0;
  for (const ValueInfo& value : GraphAccess::Ir(graph).values) {
    if (value.is_constant()) CHECK(SameBits(value.constant, kKeptOpen.Weights(layer++, 1)));
  }
  CHECK(layer == kKeptOpen.layers);
}

TEST_CASE("An executor keeps no file open, and outlasts a replacement whose file has changed") {
  const auto open_files = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const StoredChain stored(kKeptOpen, "troupe");
  Engine engine({.threads = 1});
  const auto open_before = open_files();
  const Executor executor = Must(engine.Prepare(Must(Load(stored.path()))));
  CHECK(open_files() == open_before);

  const Graph graph = Must(Load(stored.path()));
  CHECK_OK(executor.Replace(graph));
  stored.Damage("overwrite");
  CHECK_ERROR(executor.Replace(graph), stored.path(), "has changed");
  CHECK(SameBits(Must(executor.Run({kKeptOpen.Ones()}))[0], kKeptOpen.Ones()));
}

TEST_CASE("A file that changes during Load gives an error") {
  const std::string how = GENERATE("truncate", "overwrite");
  const TemporaryFolder folder;
  const std::string path =
      folder.Write("model", TfliteChain(kReadInParts, 1, "Damage").Serialize());
  // The importer expands this operator before it reads the weights of the next.
  LoadOptions options;
  options.custom_ops.Add("Damage",
                         [&](GraphBuilder&, absl::Span<const Value> inputs,
                             const Attributes&) -> absl::StatusOr<std::vector<Value>> {
                           if (how == "truncate") {
                             std::filesystem::resize_file(path, 0);
                           } else {
                             std::fstream(path, std::ios::in | std::ios::out)
                                 << TfliteChain(kReadInParts, 2, "Damage").Serialize();
                           }
                           return std::vector{inputs[0]};
                         });
  CHECK_ERROR(Load(path, options), path, "has changed");
}

TEST_CASE("A write is noticed however soon it follows the one before") {
  const TemporaryFolder folder;
  const std::string path = folder.Write("file", std::string(1 << 20, 'a'));
  for (int attempt = 0; attempt < 20; ++attempt) {
    const ByteSource source = Must(ByteSource::Open(path));
    CHECK_OK(source.Read(1));
    std::fstream(path, std::ios::in | std::ios::out) << attempt;
    CHECK_ERROR(source.Read(1), "has changed");
  }
}

// A figure from /proc/self/status, such as "VmRSS:".
int64_t ProcessBytes(const std::string& key) {
  std::ifstream status("/proc/self/status");
  int64_t kibibytes = 0;
  for (std::string word; status >> word;) {
    if (word == key) status >> kibibytes;
  }
  return kibibytes << 10;
}

TEST_CASE("Loading and preparing hold the weights once, whether or not the graph is kept") {
  constexpr Chain kChain = {1024, 12};
  const std::string way = GENERATE(from_range(kWaysToStore));
  const StoredChain stored(kChain, way);
  for (const bool keeps_graph : {false, true}) {
    INFO(way << (keeps_graph ? ", keeping the graph" : ", moving the graph"));
    Engine engine({.threads = 1});
    const bool has_reset_peak = (std::ofstream("/proc/self/clear_refs") << "5").flush().good();
    const int64_t before = ProcessBytes("VmRSS:");
    Graph graph = Must(Load(stored.path()));
    const Executor executor =
        Must(keeps_graph ? engine.Prepare(graph) : engine.Prepare(std::move(graph)));
    const int64_t growth = ProcessBytes("VmHWM:") - before;
    CHECK(SameBits(Must(executor.Run({kChain.Ones()}))[0], kChain.Ones()));
#ifdef TROUPE_SANITIZED
    constexpr bool kIsSanitized = true;
#else
    constexpr bool kIsSanitized = false;
#endif
    if (kIsSanitized || !has_reset_peak) {
      test::SayUntested("the peak of memory while loading, which cannot be measured here");
    } else {
      CHECK(growth < kChain.weight_bytes() * 3 / 2);
    }
  }
}

}  // namespace
}  // namespace troupe::test
