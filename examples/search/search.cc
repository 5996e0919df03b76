// Semantic search over a text file's lines. The tokeniser, the model, pooling and top-k are one
// graph.
//
//   search FOLDER FILE QUERY...    the five lines nearest in meaning to each query
//   search FOLDER --tokens TEXT    the text's token ids
//
// FOLDER has model.onnx and vocab.txt of huggingface.co/Xenova/all-MiniLM-L6-v2.
#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <string>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "examples/common/or_exit.h"
#include "examples/search/word_piece.h"
#include "troupe/builder.h"
#include "troupe/engine.h"
#include "troupe/load.h"

namespace example {
namespace {

using troupe::DType;
using troupe::Tensor;
using troupe::Value;

constexpr size_t kMaxTokens = 256;
constexpr int64_t kHits = 5;

// Token ids, the mask that tells them from padding, and the segment of each.
absl::StatusOr<std::tuple<Tensor, Tensor, Tensor>> Tokenize(const WordPiece& tokenizer,
                                                            const Tensor& texts) {
  std::vector<std::vector<int64_t>> rows;
  size_t longest = 0;
  for (const std::string& text : texts.values<std::string>()) {
    absl::StatusOr<std::vector<int64_t>> row = tokenizer.Encode(text, kMaxTokens);
    if (!row.ok()) return row.status();
    longest = std::max(longest, rows.emplace_back(*std::move(row)).size());
  }
  std::vector<int64_t> ids(rows.size() * longest);
  std::vector<int64_t> mask(ids.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    std::ranges::copy(rows[row], &ids[row * longest]);
    std::fill_n(&mask[row * longest], rows[row].size(), 1);
  }
  const troupe::Shape shape = {std::ssize(rows), static_cast<int64_t>(longest)};
  return std::tuple(*Tensor::FromVector(shape, ids), *Tensor::FromVector(shape, mask),
                    *Tensor::FromVector(shape, std::vector<int64_t>(ids.size())));
}

// From strings to unit vectors.
troupe::Graph BuildEmbedder(WordPiece tokenizer, const troupe::Graph& model) {
  troupe::GraphBuilder b;
  const Value texts = b.Input("texts", DType::kString, {"batch"});
  const auto tokens = b.Stage(
      "tokenize",
      [tokenizer = std::move(tokenizer)](const Tensor& t) { return Tokenize(tokenizer, t); },
      texts);
  const Value hidden = b.Call(model, tokens, "encoder")[0];
  const Value weights = b.Op("Unsqueeze", {b.Cast(tokens[1], DType::kFloat32), b.Ints({2})});
  const Value sum = b.Op("ReduceSum", {b.Mul(hidden, weights), b.Ints({1})});
  const Value squares = b.Op("ReduceSum", {b.Mul(sum, sum), b.Ints({1})}, {{"keep_dims", true}});
  b.Output("vectors", b.Mul(sum, b.Op("Rsqrt", {squares})));
  return OrExit(b.Finish());
}

// It shares the embedder's packed weights, since both are prepared on one engine.
troupe::Graph BuildSearch(const troupe::Graph& embedder, const Tensor& index) {
  troupe::GraphBuilder b;
  const Value vectors = b.Call(embedder, {b.Input("queries", DType::kString, {"batch"})}, "embed");
  const Value similarity = b.Op("MatMul", {vectors, b.Constant(index)}, {{"transpose_b", true}});
  const auto best = b.Op("TopK", {similarity, b.Ints({std::min(kHits, index.dim(0))})});
  b.Output("scores", best[0]);
  b.Output("lines", best[1]);
  return OrExit(b.Finish());
}

struct Line {
  int number;
  std::string text;
};

absl::StatusOr<std::vector<Line>> ReadLines(const std::string& path) {
  std::ifstream file(path);
  std::vector<Line> lines;
  int number = 1;
  for (std::string line; std::getline(file, line); ++number) {
    const auto text = absl::StripAsciiWhitespace(absl::StripPrefix(line, "\xef\xbb\xbf"));
    if (!text.empty()) lines.push_back({number, std::string(text)});
  }
  if (lines.empty())
    return absl::InvalidArgumentError(absl::StrCat(path, " is missing or has no text"));
  return lines;
}

// A request for each line, as many at once as the engine admits; each writes its own row in place.
Tensor BuildIndex(const troupe::Executor& embedder, const std::vector<Line>& lines) {
  const int64_t width = OrExit(embedder.Run({Tensor::FromVector<std::string>({""})}))[0].dim(1);
  Tensor index = OrExit(Tensor::Zeros(DType::kFloat32, {std::ssize(lines), width}));
  std::vector<absl::Status> outcomes(lines.size());
  std::vector<troupe::Request> requests;
  for (size_t i = 0; i < lines.size(); ++i) {
    const Tensor row = Tensor::Wrap({width}, index.mutable_data<float>() + i * width);
    requests.push_back(embedder.Submit(
        {Tensor::FromVector<std::string>({lines[i].text})},
        {.when_full = troupe::WhenFull::kWait, .outputs = {{"vectors", row}}},
        [&outcome = outcomes[i]](const auto& result) { outcome = result.status(); }));
  }
  for (const troupe::Request& request : requests) request.Wait();
  for (size_t i = 0; i < lines.size(); ++i) {
    OrExit(
        {outcomes[i].code(), absl::StrCat("line ", lines[i].number, ": ", outcomes[i].message())});
  }
  return index;
}

void Search(WordPiece tokenizer, const std::string& model, const std::string& file,
            const std::vector<std::string>& queries) {
  const std::vector<Line> lines = OrExit(ReadLines(file));
  const troupe::Graph graph = BuildEmbedder(std::move(tokenizer), OrExit(troupe::Load(model)));
  troupe::Engine engine;
  const troupe::Executor embedder = OrExit(engine.Prepare(graph));
  const troupe::Executor search =
      OrExit(engine.Prepare(BuildSearch(graph, BuildIndex(embedder, lines))));

  const troupe::Outputs hits = OrExit(search.Run({Tensor::FromVector(queries)}));
  const int64_t each = hits["lines"].dim(1);
  for (int64_t hit = 0; hit < hits["lines"].size(); ++hit) {
    if (hit % each == 0) std::printf("%s\n", queries[hit / each].c_str());
    const Line& line = lines[hits["lines"].data<int64_t>()[hit]];
    std::printf("  %.3f  line %d: %s\n", hits["scores"].data<float>()[hit], line.number,
                line.text.c_str());
  }
}

}  // namespace
}  // namespace example

int main(int argc, char** argv) {
  using example::OrExit;
  if (argc < 4) {
    std::fputs("usage: search FOLDER FILE QUERY...\n       search FOLDER --tokens TEXT\n", stderr);
    return 2;
  }
  const std::filesystem::path folder = argv[1];
  example::WordPiece tokenizer = OrExit(example::WordPiece::FromVocabulary(folder / "vocab.txt"));
  if (std::string_view(argv[2]) == "--tokens") {
    std::puts(absl::StrJoin(OrExit(tokenizer.Encode(argv[3], example::kMaxTokens)), " ").c_str());
    return 0;
  }
  // The hub keeps the model in a folder of its own.
  const auto model =
      folder / (std::filesystem::exists(folder / "onnx") ? "onnx/model.onnx" : "model.onnx");
  example::Search(std::move(tokenizer), model, argv[2], {argv + 3, argv + argc});
}
