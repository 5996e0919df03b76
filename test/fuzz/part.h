// A model file as a tree, which can be changed in any way and still be written as a file that
// parses. Most changes to the bytes themselves would get no further than the format's verifier.
#ifndef TROUPE_TEST_FUZZ_PART_H_
#define TROUPE_TEST_FUZZ_PART_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "troupe/type.h"

namespace troupe::fuzz {

struct Part {
  enum class Kind : uint8_t { kInteger, kFloat, kText, kData, kList, kRecord };

  // The first part of a record that is this field; null if there is none.
  Part* Find(std::string_view name);
  // Appends this part and all within it, each before its own parts.
  void Flatten(std::vector<Part*>& all);

  // Its place in the schema, which the members of a list share with the list.
  std::string_view record;
  std::string_view field;
  int id = 0;  // How the format addresses the field.

  Kind kind = Kind::kRecord;
  uint8_t width = 0;   // Of a number in a flatbuffer.
  int64_t number = 0;  // The bits of a float; for a record in a union, which member it is.
  std::string bytes;
  std::vector<Part> parts;
};

// Cuts or repeats `data` to suit a tensor whose type has been changed, unless that is large.
void FitData(DType dtype, const Shape& shape, std::string& data);

struct Codec {
  std::optional<Part> (*decode)(std::string_view file);  // Nothing if the file is corrupt.
  std::string (*encode)(Part& root);
};

extern const Codec kNativeCodec;
extern const Codec kOnnxCodec;
extern const Codec kTfliteCodec;

}  // namespace troupe::fuzz

#endif  // TROUPE_TEST_FUZZ_PART_H_
