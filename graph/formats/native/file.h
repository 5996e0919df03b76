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

// Any field may be absent from a file. These take that as an empty one.
inline std::string_view TextOf(const flatbuffers::String* text) {
  return text ? std::string_view(text->c_str(), text->size()) : std::string_view();
}
template <class T>
const flatbuffers::Vector<T>& ListOf(const flatbuffers::Vector<T>* list) {
  static constexpr flatbuffers::uoffset_t kEmpty = 0;  // A list is its length, and its members.
  return *(list ? list : reinterpret_cast<const flatbuffers::Vector<T>*>(&kEmpty));
}

absl::StatusOr<DType> DTypeNamed(std::string_view name);

// A verified .troupe file, which decodes its tables. Tables may be shared, so all that is copied
// out of them draws on the allowance.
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

  // By bytes, since the verifier does not check that members are aligned.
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
