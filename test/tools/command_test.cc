#include <sys/stat.h>

#include <cstdint>
#include <string>
#include <vector>

#include "graph/base/status.h"
#include "kernels/common/isa.h"
#include "nlohmann/json.hpp"
#include "test/graph/formats/tflite/model_writer.h"
#include "test/tools/program.h"
#include "tools/npy.h"
#include "troupe/builder.h"
#include "troupe/save.h"

namespace troupe::test {
namespace {

// A model that takes `table` float32[?,2] and `ids` int32[?], and gives table[ids] and -table.
class Lookup {
 public:
  Lookup() {
    graph_.Input("table", DType::kFloat32, {1, 2});
    graph_.Input("ids", DType::kInt32, {1});
    graph_.tensors[0].signature = {-1, 2};
    graph_.tensors[1].signature = {-1};
    graph_.outputs = {graph_.Apply("GATHER", {0, 1}), graph_.Apply("NEG", {0})};
  }

 protected:
  std::string Save(const std::string& name, const Tensor& tensor) const {
    REQUIRE_OK(tools::WriteNpy(folder_ / name, tensor));
    return folder_ / name;
  }
  std::string Table() const { return Save("table.npy", Make({2, 2}, {1, 2, 3, 4})); }
  std::string Ids() const { return Save("ids.npy", Make<int32_t>({1}, {1})); }

  ProgramResult Command(const std::string& name, std::vector<std::string> arguments = {}) const {
    const std::string model =
        folder_.Write("model.tflite", ModelSpec{{graph_}, signatures_}.Serialize());
    arguments.insert(arguments.begin(), {name, model});
    return Troupe(arguments);
  }

  // Runs with `arguments`, which must amount to Table and Ids.
  ProgramResult CheckLookup(std::vector<std::string> arguments) const {
    const TemporaryFolder results;
    arguments.insert(arguments.end(), {"-o", results / "new/folder"});
    ProgramResult result = Command("run", arguments);
    CHECK_EXIT(result, 0);
    CHECK_CLOSE(Must(tools::ReadNpy(results / "new/folder/output_0.npy")), Make({1, 2}, {3, 4}));
    CHECK_CLOSE(Must(tools::ReadNpy(results / "new/folder/output_1.npy")),
                Make({2, 2}, {-1, -2, -3, -4}));
    return result;
  }

  TemporaryFolder folder_;
  SubgraphSpec graph_;
  std::vector<SignatureSpec> signatures_;
};

TEST_CASE("Wrong usage gives status 2") {
  CHECK_EXIT(Troupe({}), 2, "run, bench, generate, inspect or convert");
  CHECK_EXIT(Troupe({"walk"}), 2, "walk");
  CHECK_EXIT(Troupe({"run"}), 2, "MODEL");
  CHECK_EXIT(Troupe({"run", "model", "--fast"}), 2, "--fast");
  CHECK_EXIT(Troupe({"run", "model", "--threads", "0"}), 2, "--threads");
  CHECK_EXIT(Troupe({"run", "model", "--reference", "--trace", "file"}), 2, "--reference");
  CHECK_EXIT(Troupe({"run", "model", "--precision", "4"}), 2, "--precision", "32,16,8");
  CHECK_EXIT(Troupe({"run", "model", "--check", "--reference"}), 2, "--check");
  CHECK_EXIT(Troupe({"run", "model", "--reference", "--skip-padding"}), 2, "--skip-padding");
  CHECK_EXIT(Troupe({"run", "model", "-o", "result.npy"}), 2, "takes a folder");
  CHECK_EXIT(Troupe({"run", ""}), 2, "MODEL", "empty");
  CHECK_EXIT(Troupe({"convert", "model", ""}), 2, "OUT", "empty");
  for (const char* option : {"--input", "--output", "--trace"}) {
    CHECK_EXIT(Troupe({"run", "model", option, ""}), 2, option, "empty");
  }
  CHECK_EXIT(Troupe({"bench", "model", "--seconds", "nan"}), 2, "--seconds");
  CHECK_EXIT(Troupe({"bench", "model", "--in-flight", "-1"}), 2, "--in-flight");
  CHECK_EXIT(Troupe({"bench", "model", "--shape", "x=1,2"}), 2, "NAME=1x128");
  CHECK_EXIT(Troupe({"--help"}), 0, "inspect");
  CHECK_EXIT(Troupe({"bench", "--help"}), 0, "--in-flight");
}

TEST_CASE("A model that cannot be loaded gives status 1") {
  const TemporaryFolder folder;
  for (const char* command : {"run", "bench", "inspect"}) {
    CHECK_EXIT(Troupe({command, folder / "absent"}), 1, "absent: no such file");
    CHECK_EXIT(Troupe({command, folder.Write("model", "....TFL3....")}), 1, "corrupt");
  }
}

TEST_CASE_METHOD(Lookup, "run takes inputs by position and by name") {
  const ProgramResult result = CheckLookup({"-i", Table(), "-i", Ids(), "--threads", "2"});
  CHECK((result.out + result.err).empty());
  CheckLookup({"-i", "ids=" + Ids(), "-i", "table=" + Table(), "--reference"});
  CheckLookup({"-i", Save("a=b.npy", Make<int32_t>({1}, {1})), "-i", "table=" + Table()});
}

TEST_CASE_METHOD(Lookup, "run prints a summary when it has no folder") {
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Ids()}), 0,
             "output 0 't2' float32[1,2]: 3 4  (min 3, max 4, mean 3.5)", "output 1 't3'");
}

TEST_CASE("run --check gives the error of each precision") {
  Random random(1);
  GraphBuilder b;
  const Value x = b.Input("x", {DType::kFloat32, Dims{2, 512}});
  const Value y = b.Op("MatMul", {x, b.Constant(random.Floats({512, 256}))});
  b.Output("y", y);
  b.Output("is_y", b.Op("Equal", {y, y}));
  const TemporaryFolder folder;
  REQUIRE_OK(Save(Must(b.Finish()), folder / "dense.troupe"));
  REQUIRE_OK(tools::WriteNpy(folder / "x.npy", random.Floats({2, 512})));
  const auto error_at = [&](const char* bits) {
    const ProgramResult result = Troupe(
        {"run", folder / "dense.troupe", "-i", folder / "x.npy", "--check", "--precision", bits});
    CHECK_EXIT(result, 0, "output 0 'y' float32[2,256]: relative error ",
               "0 of 512 elements differ");
    return std::stod(result.out.substr(result.out.find("error ") + 6));
  };
  CHECK(error_at("32") < 1e-6);
  CHECK(error_at("16") < 1e-3);
  const double lowest = error_at("8");
  CHECK(lowest < 2e-2);
  if (Must(ChooseIsa()).has_dot) CHECK(lowest > 1e-3);
}

TEST_CASE_METHOD(Lookup, "run narrows 64-bit inputs that fit") {
  const std::string wide_table = Save("wide.npy", Make<double>({2, 2}, {1, 2, 3, 4}));
  const std::string notes = CheckLookup({"-i", wide_table, "-i", Save("a.npy", Ints({1}))}).err;
  CHECK(notes.find("'table' was converted from float64 to float32") != std::string::npos);
  CHECK(notes.find("'ids' was converted from int64 to int32") != std::string::npos);

  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Save("a.npy", Ints({int64_t{1} << 31}))}), 1,
             "'ids'", "2147483648");
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Save("a.npy", Make<double>({1}, {0.5}))}), 1,
             "does not fit int32");
  CHECK_EXIT(Command("run", {"-i", Save("a.npy", Make<double>({1, 2}, {0, -1e300}))}), 1,
             "does not fit float32");
}

TEST_CASE_METHOD(Lookup, "run refuses wrong inputs and destinations") {
  CHECK_EXIT(Command("run", {"-i", Table()}), 1, "'ids' is missing", "int32[ids_dim0]");
  CHECK_EXIT(Command("bench", {"-i", "ids="}), 1, "'ids' is given no file");
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Ids(), "-i", Ids()}), 1, "too many");
  CHECK_EXIT(Command("run", {"-i", "id=" + Ids()}), 1, "no input 'id'", "'table', 'ids'");
  CHECK_EXIT(Command("run", {"-i", "ids=" + Ids(), "-i", "ids=" + Ids()}), 1, "twice");
  CHECK_EXIT(Command("run", {"-i", Ids(), "-i", Ids()}), 1, "'table'", "int32[1]");
  CHECK_EXIT(Command("run", {"-i", folder_ / "absent.npy"}), 1, "absent.npy: no such file");
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Save("a.npy", Make<int32_t>({1}, {7}))}), 1,
             "Gather", "7");
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Ids(), "-o", folder_ / "model.tflite"}), 1,
             "cannot make the folder");
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Ids(), "--trace", folder_ / "a/b"}), 1,
             "cannot write");
}

TEST_CASE_METHOD(Lookup, "run quantises float input, and dequantises if asked") {
  for (const int tensor : {0, 2, 3})
    graph_.tensors[graph_.Quantize(tensor, {0.5}, {1})].dtype = DType::kInt8;
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Ids()}), 0, "int8[1,2]: 7 9");
  CheckLookup({"-i", Table(), "-i", Ids(), "--dequantize"});
  CheckLookup({"-i", Save("a.npy", Make<double>({2, 2}, {1, 2, 3, 4})), "-i", Ids(), "--dequantize",
               "--reference"});
  CheckLookup(
      {"-i", Save("a.npy", Make<int8_t>({2, 2}, {3, 5, 7, 9})), "-i", Ids(), "--dequantize"});
}

TEST_CASE_METHOD(Lookup, "An input has another shape than the model states only with --resize") {
  graph_.tensors[0].signature = {};
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Ids()}), 1, "'table'", "[2,2]");
  CheckLookup({"-i", Table(), "-i", Ids(), "--resize"});
  CHECK_EXIT(
      Command("bench", {"--shape", "table=5x3", "--resize", "--profile", "--seconds", "0.01"}), 0,
      "[5,3] [1] -> [1,3]");
}

TEST_CASE_METHOD(Lookup, "--signature gives the inputs their aliases") {
  signatures_ = {{"look_up", 0, {{"rows", 1}}}};
  CheckLookup({"-i", "rows=" + Ids(), "-i", Table(), "--signature", "look_up"});
  CHECK_EXIT(Command("inspect", {"--signature", "look_up"}), 0, "signatures: look_up",
             "rows  int32");
  CHECK_EXIT(Command("bench", {"--signature", "other"}), 1, "no signature 'other'", "'look_up'");
}

TEST_CASE_METHOD(Lookup, "--limit raises and lowers limits") {
  CheckLookup({"-i", Table(), "-i", Ids(), "--limit", "max_tensor_bytes=16"});
  CHECK_EXIT(Command("run", {"-i", Table(), "-i", Ids(), "--limit", "max_tensor_bytes=15"}), 1,
             "table.npy", "15 bytes (max_tensor_bytes)");
  CHECK_EXIT(Command("generate", {"--features", Table(), "--limit", "max_tensor_bytes=15"}), 1,
             "table.npy", "15 bytes (max_tensor_bytes)");
  CHECK_EXIT(Command("bench", {"--shape", "table=100000000000x2"}), 1, "'table'",
             "(max_tensor_bytes)");
  CHECK_EXIT(Command("bench", {"--limit", "max_nodes=1"}), 1, "(max_nodes)");
  CHECK_EXIT(Command("convert", {folder_ / "out", "--limit", "max_rank=1"}), 1, "(max_rank)");

  graph_.tensors[0].signature = {3 << 27, 2};
  CHECK_EXIT(Command("inspect"), 1, "(max_tensor_bytes)");
  CHECK_EXIT(Command("inspect", {"--limit", "max_tensor_bytes=3GB"}), 1, "3000000000 bytes");
  CHECK_EXIT(Command("inspect", {"--limit", "max_tensor_bytes=3GiB", "--limit", "max_nesting=0"}),
             0);

  CHECK_EXIT(Command("inspect", {"--limit", "rank=1"}), 2, "max_folded_bytes", "max_rank");
  CHECK_EXIT(Command("inspect", {"--limit", "max_rank=17"}), 2, "from 0 to 16");
  for (const char* wrong : {"", "-1", "1.5GiB", "many", "4GiB", "99999999999999999999"}) {
    CHECK_EXIT(Command("inspect", {"--limit", Cat("max_rank=", wrong)}), 2, "max_rank");
  }
}

TEST_CASE_METHOD(Lookup, "run traces") {
  CheckLookup({"-i", Table(), "-i", Ids(), "--trace", folder_ / "trace"});
  const std::string trace = ReadFile(folder_ / "trace");
  CHECK(nlohmann::json::accept(trace));
  CHECK(trace.find("Gather") != std::string::npos);
}

TEST_CASE_METHOD(Lookup, "bench gives its figures as JSON") {
  for (const char* in_flight : {"1", "300"}) {
    const ProgramResult result =
        Command("bench", {"--json", "--profile", "--seconds", "0.02", "--in-flight", in_flight,
                          "--shape", "table=5x2", "--shape", "ids_dim0=3"});
    CHECK_EXIT(result, 0);
    CHECK(result.err.find("[5,2] [3] -> [3,2]") != std::string::npos);
    const nlohmann::json figures = nlohmann::json::parse(result.out);
    for (const char* key : {"p50_us", "p99_us", "runs_per_s", "load_ms", "peak_rss_mb"}) {
      CHECK(figures.at(key).get<double>() > 0);
    }
    CHECK(figures["p50_us"].get<double>() <= figures["p99_us"].get<double>());
    CHECK(figures["runs"].get<int>() >= std::stoi(in_flight));
    // The model has two nodes, and a loop of three rows.
    for (const char* cores : {"8", "16", "64"}) {
      const double bound = figures.at("speedup_bound").at(cores);
      CHECK((bound >= 1 && bound < 8));
    }
  }
}

TEST_CASE_METHOD(Lookup, "bench mixes given inputs with random ones, and reports failures") {
  CHECK_EXIT(Command("bench", {"--seconds", "0.01", "-i", Table(), "--profile"}), 0, "runs/s",
             "[2,2] [1] -> [1,2]", "Gather (1)", "all (2)");
  CHECK_EXIT(Command("bench", {"--shape", "tabel=2x2"}), 1, "no input 'tabel'");
  CHECK_EXIT(Command("bench", {"--shape", "table=2x3"}), 1, "'table'", "[2,3]");
  CHECK_EXIT(Command("bench", {"--shape", "table=3x2", "-i", Table()}), 1, "two different shapes");
  CHECK_EXIT(Command("bench", {"-i", "ids=" + Ids(), "--in-flight", "4"}), 1, "Gather",
             "'table' [1,2]", "--shape");
}

TEST_CASE_METHOD(Lookup, "inspect lists a model, and all that it needs and lacks") {
  CHECK_EXIT(Command("inspect"), 0, "TFLite", "table  float32[table_dim0,2]", "1  GATHER");
  graph_.Apply("SKIP_GRAM", {0});
  graph_.Apply("Odd\n\x1bName", {0});
  const ProgramResult refused = Command("inspect");
  CHECK_EXIT(refused, 1, "SKIP_GRAM", "Odd\\x0a\\x1bName");
  CHECK(refused.out.find("1  GATHER") != std::string::npos);
  CHECK(refused.out.find("SKIP_GRAM", refused.out.find("unsupported:")) != std::string::npos);
}

TEST_CASE_METHOD(Lookup, "inspect draws a graph, with names escaped") {
  graph_.tensors[1].name = "a\"b\\";
  CHECK_EXIT(Command("inspect", {"--dot"}), 0, "digraph", R"(input1 [label="a\"b\\")",
             "input1 -> node0", "node1 -> output1");
}

TEST_CASE_METHOD(Lookup, "inspect shows the graph after any pass") {
  const ProgramResult passes = Command("inspect", {"--passes"});
  CHECK_EXIT(passes, 0, "  import\n", "  fold-constants\n", "  fold-constants-2\n");
  CHECK_EXIT(Command("inspect", {"--after", "import"}), 0,
             "input %0 float32[table_dim0,2]  'table'", " = Gather(%0, %1)");
  CHECK_EXIT(Command("inspect", {"--after", "simplify-2", "--dot"}), 0, "digraph", "Gather");
  CHECK_EXIT(Command("inspect", {"--after", "polish"}), 2, "no pass 'polish'", "--passes");
}

TEST_CASE_METHOD(Lookup, "output that cannot be written is a failure, however long it is") {
  graph_.tensors[1].name = std::string(GENERATE(1, 100'000), 'a');
  const std::string model = folder_.Write("model.tflite", ModelSpec{{graph_}}.Serialize());
  CHECK_EXIT(Troupe({"inspect", model, "--dot"}, "/dev/full"), 1, "standard output");
}

TEST_CASE_METHOD(Lookup, "convert refuses a pipe, and does not wait on it") {
  REQUIRE(mkfifo((folder_ / "pipe").c_str(), 0600) == 0);
  CHECK_EXIT(Command("convert", {folder_ / "pipe"}), 1, "not a regular file");
}

}  // namespace
}  // namespace troupe::test
