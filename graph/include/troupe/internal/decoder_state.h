// What a DecodeStream remembers between tokens. Not for direct use: any release may change it.
#ifndef TROUPE_INTERNAL_DECODER_STATE_H_
#define TROUPE_INTERNAL_DECODER_STATE_H_

#include <cstddef>
#include <string>

namespace troupe::tokenizer {

struct DecoderState {
  bool is_first = true;
  bool owes_space = false;
  size_t stripped = 0;
  std::string unfinished;  // The first bytes of a character.
};

}  // namespace troupe::tokenizer

#endif  // TROUPE_INTERNAL_DECODER_STATE_H_
