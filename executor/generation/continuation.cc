#include "executor/generation/continuation.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "executor/generation/sampler.h"
#include "graph/base/guarded.h"
#include "graph/base/random_seed.h"
#include "graph/base/status.h"

namespace troupe {

absl::Status CheckTokens(absl::Span<const int64_t> tokens, int64_t vocabulary, const char* role) {
  for (const int64_t token : tokens) {
    if (token < 0 || token >= vocabulary)
      return Invalid(role, " token ", token, " is outside the vocabulary of ", vocabulary);
  }
  return absl::OkStatus();
}

absl::Status CheckPromptTokens(absl::Span<const int64_t> tokens, const TokenRules& rules) {
  if (tokens.empty()) return Invalid("the prompt has no tokens");
  if (std::ssize(tokens) > rules.context)
    return Invalid("the prompt has ", tokens.size(), " tokens, but the context is ", rules.context);
  return CheckTokens(tokens, rules.vocabulary, "the prompt's");
}

absl::StatusOr<Continuation> Continuation::Of(std::shared_ptr<const TokenRules> rules,
                                              Prompt prompt, std::vector<int64_t> tokens,
                                              uint64_t seed) {
  TROUPE_RETURN_IF_ERROR(CheckPromptTokens(tokens, *rules));
  TROUPE_RETURN_IF_ERROR(ValidateSampling(prompt.sampling));
  if (prompt.max_tokens < 1) return Invalid("max_tokens must be at least 1");
  if (!prompt.stop_strings.empty() && !rules->tokenizer)
    return Invalid("the model has no tokeniser, which stop strings need");
  if (std::ranges::count(prompt.stop_strings, "") > 0) return Invalid("a stop string is empty");
  const auto cuts_character = [](const std::string& stop) { return (stop[0] & 0xc0) == 0x80; };
  if (std::ranges::any_of(prompt.stop_strings, cuts_character)) {
    return Invalid("a stop string starts within a UTF-8 character");
  }
  Continuation continuation(std::move(rules), std::move(prompt), std::move(tokens), seed);
  // The first token of a text may lose its space, and the first new token must not.
  TROUPE_RETURN_IF_ERROR(continuation.TextOf(continuation.tokens_.back()).status());
  return continuation;
}

Continuation::Continuation(std::shared_ptr<const TokenRules> rules, Prompt prompt,
                           std::vector<int64_t> tokens, uint64_t seed)
    : rules_(std::move(rules)),
      prompt_(std::move(prompt)),
      tokens_(std::move(tokens)),
      prompt_tokens_(std::ssize(tokens_)),
      seed_(prompt_.sampling.seed.value_or(seed)),
      text_(std::move(prompt_.stop_strings)) {
  if (rules_->tokenizer) decoder_.emplace(*rules_->tokenizer);
  if (prompt_.stop_at_end_tokens) {
    prompt_.stop_tokens.insert(prompt_.stop_tokens.end(), rules_->end_tokens.begin(),
                               rules_->end_tokens.end());
  }
}

absl::StatusOr<Token> Continuation::Extend(absl::Span<float> logits, int64_t likeliest) {
  TROUPE_ASSIGN_OR_RETURN(const int64_t token, Choose(logits, likeliest));
  tokens_.push_back(token);
  std::string piece;
  if (std::ranges::count(prompt_.stop_tokens, token) > 0) {
    end_ = Generation::End::kStopToken;
  } else {
    TROUPE_ASSIGN_OR_RETURN(piece, TextOf(token));
    if (std::ssize(tokens_) > rules_->context) end_ = Generation::End::kContextFull;
    if (std::ssize(generated()) == prompt_.max_tokens) end_ = Generation::End::kMaxTokens;
  }
  if (has_ended() && decoder_) piece += decoder_->Finish();
  std::string certain = text_.Append(piece, has_ended());
  if (text_.has_stopped()) end_ = Generation::End::kStopString;
  return Token{token, std::move(certain)};
}

absl::StatusOr<int64_t> Continuation::Choose(absl::Span<float> logits, int64_t likeliest) const {
  for (const int64_t token : rules_->suppressed_tokens) logits[token] = -INFINITY;
  if (generated().empty()) {
    for (const int64_t token : rules_->suppressed_first_tokens) logits[token] = -INFINITY;
  }
  if (prompt_.on_logits) {
    const auto hook = [&] { return prompt_.on_logits(generated(), logits); };
    TROUPE_RETURN_IF_ERROR(Annotate(Guarded(hook), "on_logits"));
  } else if (prompt_.sampling.temperature == 0 && std::isfinite(logits[likeliest])) {
    return likeliest;
  }
  return SampleToken(logits, prompt_.sampling, RandomBits(seed_, generated().size()));
}

// Models round their vocabularies up, with tokens that have no spelling.
absl::StatusOr<std::string> Continuation::TextOf(int64_t token) {
  if (!decoder_ || !rules_->tokenizer->TokenOf(token)) return std::string();
  return decoder_->Next(token);
}

Generation Continuation::TakeResult() {
  return {.tokens = {generated().begin(), generated().end()},
          .text = text_.TakeText(),
          .end = *end_,
          .prompt_tokens = prompt_tokens_};
}

}  // namespace troupe
