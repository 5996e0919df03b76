#include "graph/tokenizer/json_reader.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "graph/base/status.h"
#include "graph/tokenizer/json_steps.h"

namespace troupe::tokenizer {
namespace {

using Json = nlohmann::json;

// Older files leave the type out.
absl::StatusOr<std::string> ReadModelType(const JsonEntry& model) {
  const JsonEntry type = model["type"];
  if (!type.is_absent()) {
    TROUPE_ASSIGN_OR_RETURN(std::string name, type.String());
    if (name == "BPE" || name == "WordPiece" || name == "Unigram") return name;
    return Unsupported(type.Describe(), " is not supported");
  }
  if (!model["merges"].is_absent()) return "BPE";
  if (model["vocab"].json().is_array()) return "Unigram";
  if (!model["max_input_chars_per_word"].is_absent()) return "WordPiece";
  return type.IsNot("BPE, WordPiece or Unigram");
}

// The tokens by id. Ids may have gaps, but not so many that a small file takes much memory.
class TokenTable {
 public:
  explicit TokenTable(size_t entries) : max_size_(std::min(4 * entries + 65'536, kMaxTokens)) {}

  // Null if `id` is no whole number, or too large.
  Token* At(const Json& id) {
    if (!id.is_number_unsigned() || id.get<uint64_t>() >= max_size_) return nullptr;
    return &At(id.get<size_t>());
  }
  Token& At(size_t id) {
    if (id >= tokens_.size()) tokens_.resize(id + 1);
    return tokens_[id];
  }
  absl::Status BadId(const JsonEntry& id) const {
    return id.IsNot(Cat("a whole number below ", max_size_));
  }

  std::vector<Token> Take() && { return std::move(tokens_); }

 private:
  const size_t max_size_;
  std::vector<Token> tokens_;
};

// The long lists are read without a JsonEntry for each member, which would cost a string.
absl::Status ReadScoredPieces(const JsonEntry& vocab, TokenTable& table) {
  if (!vocab.json().is_array()) return vocab.IsNot("a list");
  size_t id = 0;
  for (const Json& piece : vocab.json()) {
    if (!piece.is_array() || piece.size() != 2 || !piece[0].is_string() || !piece[1].is_number())
      return vocab.At(id).IsNot("a token and its score");
    table.At(id++) = {
        .text = piece[0].get<std::string>(), .score = piece[1].get<double>(), .is_piece = true};
  }
  return absl::OkStatus();
}

absl::Status ReadNumberedPieces(const JsonEntry& vocab, TokenTable& table) {
  if (!vocab.json().is_object()) return vocab.IsNot("an object");
  for (const auto& [text, id] : vocab.json().get_ref<const Json::object_t&>()) {
    Token* const token = table.At(id);
    if (token == nullptr) return table.BadId(vocab[text.c_str()]);
    if (token->is_piece)
      return Invalid(vocab[text.c_str()].Describe(), " is the id of another token too");
    *token = {.text = text, .is_piece = true};
  }
  return absl::OkStatus();
}

absl::Status ReadAddedToken(const JsonEntry& entry, TokenTable& table) {
  Token* const token = table.At(entry["id"].json());
  if (token == nullptr) return table.BadId(entry["id"]);
  TROUPE_ASSIGN_OR_RETURN(std::string text, entry["content"].String());
  if (token->exists() && token->text != text)
    return Invalid(entry["id"].Describe(), " is the id of another token too");
  token->text = std::move(text);
  token->is_added = true;
  TROUPE_ASSIGN_OR_RETURN(token->is_special, entry["special"].Bool(false));
  TROUPE_ASSIGN_OR_RETURN(token->is_normalized, entry["normalized"].Bool(!token->is_special));
  TROUPE_ASSIGN_OR_RETURN(token->is_whole_word, entry["single_word"].Bool(false));
  TROUPE_ASSIGN_OR_RETURN(token->takes_left_spaces, entry["lstrip"].Bool(false));
  TROUPE_ASSIGN_OR_RETURN(token->takes_right_spaces, entry["rstrip"].Bool(false));
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<const Vocabulary>> ReadVocabulary(const JsonEntry& root,
                                                                 bool is_scored) {
  const JsonEntry vocab = root["model"]["vocab"];
  TROUPE_ASSIGN_OR_RETURN(const std::vector<JsonEntry> added, root["added_tokens"].List());
  TokenTable table(vocab.json().size() + added.size());
  TROUPE_RETURN_IF_ERROR(is_scored ? ReadScoredPieces(vocab, table)
                                   : ReadNumberedPieces(vocab, table));
  for (const JsonEntry& entry : added) TROUPE_RETURN_IF_ERROR(ReadAddedToken(entry, table));
  return Vocabulary::Make(std::move(table).Take());
}

absl::StatusOr<TokenId> ReadUnknownToken(const JsonEntry& entry, const Vocabulary& vocabulary) {
  TROUPE_ASSIGN_OR_RETURN(const std::string text, entry.String());
  const TokenId id = vocabulary.Find(text);
  if (id == kNoToken) return entry.IsNot("in the vocabulary");
  return id;
}

absl::StatusOr<std::string> ReadAffix(const JsonEntry& entry, std::string fallback) {
  TROUPE_ASSIGN_OR_RETURN(std::string text, entry.String(std::move(fallback)));
  if (text.size() > 16) return entry.IsNot("at most 16 bytes");
  return text;
}

absl::StatusOr<Merges> ReadMerges(const JsonEntry& entry) {
  if (!entry.json().is_array()) return entry.IsNot("a list");
  const auto text_of = [](const Json& json) -> std::string_view {
    return json.get_ref<const std::string&>();
  };
  Merges merges;
  merges.reserve(entry.json().size());
  for (const Json& merge : entry.json()) {
    if (merge.is_array() && merge.size() == 2 && merge[0].is_string() && merge[1].is_string()) {
      merges.emplace_back(text_of(merge[0]), text_of(merge[1]));
      continue;
    }
    const auto parsed = ParseMerge(merge.is_string() ? text_of(merge) : "");
    if (!parsed.ok()) return Annotate(parsed.status(), entry.At(merges.size()).Describe());
    merges.push_back(*parsed);
  }
  return merges;
}

absl::StatusOr<std::unique_ptr<Model>> ReadBpe(const JsonEntry& model,
                                               const Vocabulary& vocabulary) {
  if (const JsonEntry dropout = model["dropout"]; !dropout.is_absent() && dropout.json() != 0)
    return Unsupported(dropout.Describe(), " is not supported: it makes the tokens random");
  BpeSettings settings;
  // Byte-level files often name one that they lack, since they never need it.
  TROUPE_ASSIGN_OR_RETURN(const std::string unknown, model["unk_token"].String(""));
  if (!unknown.empty()) settings.unknown = vocabulary.Find(unknown);
  TROUPE_ASSIGN_OR_RETURN(settings.fuses_unknown, model["fuse_unk"].Bool(false));
  TROUPE_ASSIGN_OR_RETURN(settings.byte_fallback, model["byte_fallback"].Bool(false));
  TROUPE_ASSIGN_OR_RETURN(settings.takes_whole_words, model["ignore_merges"].Bool(false));
  TROUPE_ASSIGN_OR_RETURN(settings.prefix, ReadAffix(model["continuing_subword_prefix"], ""));
  TROUPE_ASSIGN_OR_RETURN(settings.suffix, ReadAffix(model["end_of_word_suffix"], ""));
  TROUPE_ASSIGN_OR_RETURN(const Merges merges, ReadMerges(model["merges"]));
  return MakeBpe(vocabulary, std::move(settings), merges);
}

absl::StatusOr<std::unique_ptr<Model>> ReadWordPiece(const JsonEntry& model,
                                                     const Vocabulary& vocabulary) {
  WordPieceSettings settings = {};
  TROUPE_ASSIGN_OR_RETURN(settings.unknown, ReadUnknownToken(model["unk_token"], vocabulary));
  TROUPE_ASSIGN_OR_RETURN(settings.prefix, ReadAffix(model["continuing_subword_prefix"], "##"));
  TROUPE_ASSIGN_OR_RETURN(settings.max_chars, model["max_input_chars_per_word"].Count(100));
  return MakeWordPiece(vocabulary, settings);
}

absl::StatusOr<std::unique_ptr<Model>> ReadUnigram(const JsonEntry& model,
                                                   const Vocabulary& vocabulary) {
  TROUPE_ASSIGN_OR_RETURN(const TokenId unknown, model["unk_id"].Count(kNoToken));
  if (unknown != kNoToken && vocabulary.At(unknown) == nullptr)
    return model["unk_id"].IsNot("the id of a token");
  TROUPE_ASSIGN_OR_RETURN(const bool byte_fallback, model["byte_fallback"].Bool(false));
  return MakeUnigram(vocabulary, unknown, byte_fallback);
}

// Once parsed, a list or an object takes some 70 bytes, though its text may be one bracket. Real
// files nest a few levels deep, and have at most one for each 8 bytes, as in `["a",0],`.
absl::Status CheckNesting(std::string_view json) {
  constexpr int64_t kDeepest = 128;
  const size_t most = 4096 + json.size() / 8;
  int64_t depth = 0;
  size_t count = 0;
  for (size_t at = 0; at < json.size(); ++at) {
    if (json[at] == '"') {
      for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
    } else if (json[at] == ']' || json[at] == '}') {
      --depth;
    } else if (json[at] == '[' || json[at] == '{') {
      if (++depth > kDeepest) return Invalid("it nests deeper than ", kDeepest, " at byte ", at);
      if (++count > most) return Invalid("it has too many lists and objects for its size");
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Parts> ReadJson(std::string_view json) {
  TROUPE_RETURN_IF_ERROR(CheckNesting(json));
  Json document;
  try {
    document = Json::parse(json);
  } catch (const Json::parse_error& error) {
    return Invalid("it is not JSON, from byte ", error.byte, " of ", json.size());
  } catch (const Json::out_of_range&) {
    return Invalid("it has a number that is too large");
  }
  const JsonEntry root(document, "");
  const JsonEntry model = root["model"];
  if (!model.json().is_object()) return model.IsNot("an object");
  TROUPE_ASSIGN_OR_RETURN(const std::string type, ReadModelType(model));

  Parts parts;
  TROUPE_RETURN_IF_ERROR(ReadNormalizer(root["normalizer"], parts));
  TROUPE_RETURN_IF_ERROR(ReadPreTokenizer(root["pre_tokenizer"], parts));
  TROUPE_RETURN_IF_ERROR(ReadDecoder(root["decoder"], parts));
  TROUPE_ASSIGN_OR_RETURN(parts.vocabulary, ReadVocabulary(root, /*is_scored=*/type == "Unigram"));
  TROUPE_RETURN_IF_ERROR(ReadPostProcessor(root["post_processor"], parts));
  const auto read = type == "BPE" ? ReadBpe : type == "WordPiece" ? ReadWordPiece : ReadUnigram;
  TROUPE_ASSIGN_OR_RETURN(parts.model, read(model, *parts.vocabulary));
  return parts;
}

}  // namespace troupe::tokenizer
