// Files: how tensors are stored, and what is said of a damaged model.
#include <filesystem>
#include <string>
#include <string_view>

#include "graph/base/status.h"
#include "test/graph/formats/onnx/writer.h"
#include "test/support/files.h"

namespace troupe::test {
namespace {

namespace fs = std::filesystem;

// Makes folders within it as they are needed.
class ModelFolder {
 public:
  std::string Write(std::string_view name, std::string_view contents) const {
    fs::create_directories(fs::path(root_ / name).parent_path());
    return root_.Write(name, contents);
  }
  std::string Link(std::string_view name, std::string_view target) const {
    fs::create_directories(fs::path(root_ / name).parent_path());
    fs::create_symlink(target, root_ / name);
    return root_ / name;
  }

 private:
  TemporaryFolder root_;
};

Tensor Weights() { return Make({3}, {1.5, -2, 4}); }
std::string WeightBytes() {
  const Tensor weights = Weights();
  return {weights.data<char>(), weights.size_bytes()};
}

// Its output is a float32[3] in another file.
Proto ExternalModel(std::string_view location, std::string_view offset = "0") {
  Proto tensor = TensorHeader("w", DType::kFloat32, {3}).Int(14, 1);
  tensor.Add(13, Proto().Bytes(1, "location").Bytes(2, location));
  tensor.Add(13, Proto().Bytes(1, "offset").Bytes(2, offset));
  return OnnxGraph().Initializer(tensor).Outputs("w").Model();
}

Tensor OutputOf(const std::string& path) {
  return Must(Must(Interpret(Must(Load(path)), {}))[0].Clone());
}

TEST_CASE("Large weights are read at any alignment, and their graph can be prepared again") {
  const ModelFolder folder;
  const Tensor weights = Random(1).Floats({600, 1000});
  for (const std::string name : {"w", "ww", "www", "wwww"}) {
    const Proto model = OnnxGraph().Initializer(name, weights).Outputs(name).Model();
    const Graph graph = Must(Load(folder.Write(name, model.bytes)));
    for (int use = 0; use < 2; ++use) CHECK(SameBits(Must(Execute(graph, {}))[0], weights));
  }
}

TEST_CASE("Tensors are read from the typed fields") {
  CHECK_CLOSE(Must(DecodeTensor(TensorHeader("", DType::kFloat32, {2}).Float(4, 1).Float(4, -3))),
              Make({2}, {1, -3}));
  CHECK_CLOSE(Must(DecodeTensor(TensorHeader("", DType::kInt8, {2}).Int(5, -7).Int(5, 9))),
              Make<int8_t>({2}, {-7, 9}));
  CHECK_CLOSE(Must(DecodeTensor(TensorHeader("", DType::kUInt32, {}).Int(11, 4000000000))),
              Tensor::Scalar(uint32_t{4000000000}));
  CHECK_CLOSE(Must(DecodeTensor(TensorHeader("", DType::kFloat16, {}).Int(5, 0x3e00))),
              Tensor::Scalar(Float16{0x3e00}));
  CHECK_CLOSE(Must(DecodeTensor(TensorHeader("", DType::kBool, {2}).Int(5, 0).Int(5, 2))),
              Make<bool>({2}, {false, true}));
  CHECK_CLOSE(Must(DecodeTensor(TensorHeader("", DType::kInt64, {2, 0}))),
              Make<int64_t>({2, 0}, {}));
  CHECK(
      *Must(DecodeTensor(TensorHeader("", DType::kString, {}).Bytes(6, "é"))).data<std::string>() ==
      "é");
}

TEST_CASE("A tensor's data must fill its shape") {
  CHECK_ERROR(DecodeTensor(TensorHeader("", DType::kFloat32, {2}).Float(4, 1)), "needs 8 bytes",
              "has 4");
  CHECK_ERROR(DecodeTensor(TensorHeader("", DType::kInt16, {1}).Bytes(9, "abc")), "needs 2",
              "has 3");
  CHECK_ERROR(DecodeTensor(TensorHeader("", DType::kString, {1}).Bytes(9, "abc")), "strings");
  CHECK(!DecodeTensor(TensorHeader("", DType::kFloat32, {1 << 30, 1 << 30, 1 << 30})).ok());
  CHECK(!DecodeTensor(TensorHeader("", DType::kFloat32, {-1})).ok());
}

TEST_CASE("Sparse initializers become dense") {
  const auto run = [](const Tensor& indices, int64_t rows = 2) {
    OnnxGraph graph;
    graph.proto().Add(15, Proto()
                              .Add(1, TensorProto("w", Make({2}, {5, 7})))
                              .Add(2, TensorProto("", indices))
                              .Int(3, rows)
                              .Int(3, 2));
    return RunProto(graph.Outputs("w").Model(), {});
  };
  CHECK_CLOSE(Must(run(Ints({1, 2})))[0], Make({2, 2}, {0, 5, 7, 0}));
  CHECK_CLOSE(Must(run(Make<int64_t>({2, 2}, {0, 0, 1, 1})))[0], Make({2, 2}, {5, 0, 0, 7}));
  CHECK_ERROR(run(Ints({1, 4})), "'w'", "outside");
  CHECK_ERROR(run(Ints({1, 2}), int64_t{1} << 36), "'w'", "would expand");
}

TEST_CASE("External data is read from the model's folder, at any offset") {
  const ModelFolder folder;
  folder.Write("m/model.onnx.data", WeightBytes());
  folder.Write("m/more/odd.bin", "x" + WeightBytes());
  CHECK_CLOSE(OutputOf(folder.Write("m/a.onnx", ExternalModel("model.onnx.data").bytes)),
              Weights());
  CHECK_CLOSE(OutputOf(folder.Write("m/b.onnx", ExternalModel("./more/odd.bin", "1").bytes)),
              Weights());
}

TEST_CASE("A length of zero for external data is taken as not stated") {
  const ModelFolder folder;
  folder.Write("data", WeightBytes());
  OnnxGraph graph;
  graph.Initializer(TensorHeader("w", Weights().dtype(), Weights().shape())
                        .Int(14, 1)
                        .Add(13, Proto().Bytes(1, "location").Bytes(2, "data"))
                        .Add(13, Proto().Bytes(1, "length").Bytes(2, "0")));
  CHECK_CLOSE(OutputOf(folder.Write("model.onnx", graph.Outputs("w").Model().bytes)), Weights());
}

TEST_CASE("Overlapping external data cannot be copied without bound") {
  const ModelFolder folder;
  folder.Write("data", std::string((1 << 20) + 200, 0));
  OnnxGraph graph;
  std::string location = "data";
  for (int i = 0; i < 200; ++i, location.insert(0, "./")) {
    graph.Initializer(TensorHeader(Cat("w", i), DType::kFloat32, {1 << 18})
                          .Int(14, 1)
                          .Add(13, Proto().Bytes(1, "location").Bytes(2, location))
                          .Add(13, Proto().Bytes(1, "offset").Bytes(2, Cat(i))));
  }
  CHECK_ERROR(Load(folder.Write("model.onnx", graph.Outputs("w0").Model().bytes)), "would expand");
}

TEST_CASE("External data is found in the hub's cache, where both files are links") {
  const ModelFolder folder;
  folder.Write("blobs/1a", ExternalModel("model.onnx_data").bytes);
  folder.Write("blobs/2b", WeightBytes());
  folder.Link("snapshots/main/model.onnx_data", "../../blobs/2b");
  CHECK_CLOSE(OutputOf(folder.Link("snapshots/main/model.onnx", "../../blobs/1a")), Weights());
}

TEST_CASE("Bad external data gets an error that says so") {
  const ModelFolder folder;
  const std::string outside = folder.Write("model_sibling/data", WeightBytes());
  folder.Write("model/data", WeightBytes());
  folder.Write("model/short", WeightBytes().substr(1));
  folder.Write("model/pointer", "version https://git-lfs.github.com/spec/v1\noid sha256:0\n");
  folder.Link("model/link", "../model_sibling/data");
  const auto load = [&](std::string_view location, std::string_view offset = "0") {
    return Load(folder.Write("model/model.onnx", ExternalModel(location, offset).bytes));
  };
  CHECK_OK(load("data"));
  CHECK_ERROR(load("absent"), "tensor 'w'", "'absent'", "missing");
  CHECK_ERROR(load("short"), "'short'", "too short");
  CHECK_ERROR(load("data", "18446744073709551615"), "too short");
  CHECK_ERROR(load("data", "-4"), "offset '-4'");
  CHECK_ERROR(load("pointer"), "Git LFS");
  CHECK_ERROR(load(""), "no location");
  for (const std::string location :
       {"../model_sibling/data", "a/../../absent", "link", outside.c_str()}) {
    CHECK_ERROR(load(location), "leaves the model's folder");
  }
  CHECK_ERROR(LoadProto(ExternalModel("data")), "loaded from a file");
}

TEST_CASE("A Git LFS pointer in place of a model is called that") {
  const ModelFolder folder;
  CHECK_ERROR(Load(folder.Write("model.onnx", "version https://git-lfs.github.com/spec/v1\n")),
              "model.onnx", "Git LFS pointer");
}

// A little of everything, to be damaged.
Proto VariedModel() {
  Random random(1);
  OnnxGraph graph;
  graph.Input("x", {"batch", 2, 4, 4})
      .Initializer("w", random.Floats({2, 2, 1, 1}))
      .Initializer("shape", Ints({0, 2, -1}))
      .Initializer("trips", Tensor::Scalar(int64_t{2}))
      .Node("c = Conv(x, w)", {{"pads", {1, 1, 1, 1}}, {"group", 1}})
      .Node("p = MaxPool(c)", {{"kernel_shape", {2, 2}}, {"strides", {2, 2}}})
      .Node("r = Reshape(p, shape)")
      .Node("e = Einsum(r, r)", {{"equation", "bik,bjk->bij"}})
      .Node("s = Softmax(e)", {{"axis", 1}})
      .WithBody("y = Loop(trips, , s)",
                OnnxGraph().Formals("i, go, v").Node("u = Add(v, e)").Outputs("go, u"))
      .Outputs("y");
  return graph.Model();
}

TEST_CASE("Every truncation of a model is called that") {
  const Proto whole = VariedModel();
  REQUIRE_OK(LoadProto(whole));
  for (size_t size = 1; size < whole.bytes.size(); ++size) {
    CHECK_ERROR(LoadProto({whole.bytes.substr(0, size)}), "truncated");
  }
}

TEST_CASE("A model with changed bytes loads or is refused") {
  const Proto whole = VariedModel();
  Random random(2);
  int refused = 0;
  constexpr int kTrials = 3000;
  for (int trial = 0; trial < kTrials; ++trial) {
    Proto damaged = whole;
    for (int64_t changes = random.Int(1, 2); changes > 0; --changes) {
      char& byte = damaged.bytes[random.Int(0, std::ssize(whole.bytes) - 1)];
      byte = static_cast<char>(byte ^ 1 << random.Int(0, 7));
    }
    const absl::Status status = LoadProto(damaged).status();
    refused += !status.ok() && !status.message().empty();
  }
  CHECK(refused > kTrials / 2);
  CHECK(refused < kTrials);
}

}  // namespace
}  // namespace troupe::test
