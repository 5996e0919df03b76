#ifndef TROUPE_GRAPH_FORMATS_NATIVE_FILE_H_
#define TROUPE_GRAPH_FORMATS_NATIVE_FILE_H_

#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "graph/formats/common/allowance.h"
#include "graph/formats/common/byte_source.h"
#include "graph/formats/common/shared_bytes.h"
#include "native_schema_generated.h"
#include "troupe/tensor.h"

namespace troupe::native {

// Any field may be absent from a file. These two functions treat an absent one as empty.
inline std::string_view TextOf(const flatbuffers::String* text) {
  return text ? std::string_view(text->c_str(), text->size()) : std::string_view();
}
template <class T>
const flatbuffers::Vector<T>& ListOf(const flatbuffers::Vector<T>* list) {
  // A flatbuffer list starts with its length, so a lone zero is an empty list.
  static constexpr flatbuffers::uoffset_t kEmpty = 0;
  return *(list ? list : reinterpret_cast<const flatbuffers::Vector<T>*>(&kEmpty));
}

absl::StatusOr<DType> DTypeNamed(std::string_view name);

// A .troupe file that has passed FlatBuffers' verifier, with methods that decode its tables. Many
// tables may refer to the same data, so whatever is copied out of the file is charged to an
// Allowance.
class File {
 public:
  static absl::StatusOr<File> Verify(const ByteSource& contents);

  uint64_t version() const { return version_; }
  const schema::Model& model() const { return *schema::GetModel(description_.bytes.data()); }
  absl::Status Spend(uint64_t bytes) { return allowance_.Spend(bytes); }

  absl::StatusOr<std::string> Read(const flatbuffers::String* text);
  absl::StatusOr<std::optional<Quantization>> Read(const schema::Quantization* stored);
  absl::StatusOr<TensorType> Read(const schema::Type* stored);
  // An absent tensor gives `Tensor()`.
  absl::StatusOr<Tensor> Read(const schema::Tensor* stored);

  // Copies with memcpy, because the verifier does not check that a list's elements are aligned.
  template <class T>
  absl::StatusOr<std::vector<T>> Read(const flatbuffers::Vector<T>* stored) {
    const size_t size = ListOf(stored).size();
    TROUPE_RETURN_IF_ERROR(Spend(size * sizeof(T)));
    std::vector<T> numbers(size);
    if (size > 0) std::memcpy(numbers.data(), stored->Data(), size * sizeof(T));
    return numbers;
  }

 private:
  File(uint64_t version, SharedBytes description, ByteSource data);

  uint64_t version_;
  SharedBytes description_;
  ByteSource data_;
  Allowance allowance_;
};

}  // namespace troupe::native

#endif  // TROUPE_GRAPH_FORMATS_NATIVE_FILE_H_
