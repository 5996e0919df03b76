#include "examples/search/embedder.h"

#include <algorithm>
#include <filesystem>
#include <string_view>
#include <system_error>
#include <tuple>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "troupe/builder.h"
#include "troupe/load.h"
#include "troupe/tokenizer.h"

namespace example {
namespace {

using troupe::DType;
using troupe::Tensor;
using troupe::Tokenizer;
using troupe::Value;

// The start of a text, in whole characters. It has far more tokens than will be kept.
std::string_view StartOf(std::string_view text) {
  size_t size = std::min<size_t>(text.size(), 64 << 10);
  while (size > 0 && size < text.size() && (text[size] & 0xC0) == 0x80) --size;
  return text.substr(0, size);
}

// Token ids, the mask that tells them from padding, and the segment of each.
absl::StatusOr<std::tuple<Tensor, Tensor, Tensor>> Tokenize(const troupe::Context& context,
                                                            const Tokenizer& tokenizer,
                                                            const Tensor& texts) {
  // The engine's limits do not cover memory that a stage allocates itself, so the stage bounds its
  // own work.
  if (texts.size() > kMaxTexts) {
    return absl::InvalidArgumentError(
        absl::StrCat(texts.size(), " texts are past the limit of ", kMaxTexts, " in one request"));
  }
  std::vector<std::vector<int64_t>> rows;
  size_t longest = 0;
  for (const std::string& text : texts.values<std::string>()) {
    if (context.stopped()) return absl::CancelledError();
    absl::StatusOr<troupe::Encoding> row =
        tokenizer.Encode(StartOf(text), {.max_tokens = kMaxTokens});
    if (!row.ok()) return row.status();
    longest = std::max(longest, rows.emplace_back(std::move(row->ids)).size());
  }
  std::vector<int64_t> ids(rows.size() * longest);
  std::vector<int64_t> mask(ids.size());
  std::vector<int64_t> segments(ids.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    std::ranges::copy(rows[row], &ids[row * longest]);
    std::fill_n(&mask[row * longest], rows[row].size(), 1);
  }
  const troupe::Shape shape = {std::ssize(rows), static_cast<int64_t>(longest)};
  return std::tuple(*Tensor::FromVector(shape, std::move(ids)),
                    *Tensor::FromVector(shape, std::move(mask)),
                    *Tensor::FromVector(shape, std::move(segments)));
}

// Mean pooling: the mean of the states of the tokens that are not padding, scaled to length 1.
Value Pool(troupe::GraphBuilder& b, Value states, Value mask) {
  const Value weights = b.Op("Unsqueeze", {b.Cast(mask, DType::kFloat32), b.Ints({2})});
  const Value sum = b.Op("ReduceSum", {b.Mul(states, weights), b.Ints({1})});
  const Value squares = b.Op("ReduceSum", {b.Mul(sum, sum), b.Ints({1})}, {{"keep_dims", true}});
  return b.Mul(sum, b.Op("Rsqrt", {squares}));
}

// The encoder and its pooling as one graph, in which Troupe sees that padding reaches no output.
absl::StatusOr<troupe::Graph> WithPooling(const troupe::Graph& encoder) {
  troupe::GraphBuilder b;
  const auto input = [&](const char* name) {
    return b.Input(name, DType::kInt64, {"batch", "length"});
  };
  const Value tokens[] = {input("ids"), input("mask"), input("segments")};
  b.Output("vectors", Pool(b, b.Call(encoder, tokens)[0], tokens[1]));
  return b.Finish();
}

}  // namespace

// It needs no buckets: Troupe joins a transformer's calls whatever their lengths.
troupe::Batching ShortTextBatching() {
  return {.max_rows = 8, .max_delay = absl::Microseconds(500)};
}

absl::StatusOr<troupe::Graph> LoadEmbedder(const std::string& folder,
                                           const std::optional<troupe::Batching>& batching) {
  const std::filesystem::path root = folder;
  const absl::StatusOr<Tokenizer> tokenizer = Tokenizer::Load(root / "tokenizer.json");
  if (!tokenizer.ok()) return tokenizer.status();
  // A download from Hugging Face has the model in the subfolder onnx/.
  std::error_code left_to_load;
  const absl::StatusOr<troupe::Graph> encoder =
      troupe::Load(root / (std::filesystem::exists(root / "onnx", left_to_load) ? "onnx/model.onnx"
                                                                                : "model.onnx"));
  if (!encoder.ok()) return encoder.status();
  const absl::StatusOr<troupe::Graph> pooled = WithPooling(*encoder);
  if (!pooled.ok()) return pooled.status();

  troupe::GraphBuilder b;
  const auto tokens = b.Stage(
      "tokenize",
      [tokenizer = *tokenizer](troupe::Context& context, const Tensor& texts) {
        return Tokenize(context, tokenizer, texts);
      },
      b.Input("texts", DType::kString, {"batch"}));
  b.Output("vectors", b.Call(*pooled, tokens, {.name = "encoder", .batching = batching})[0]);
  return b.Finish();
}

}  // namespace example
