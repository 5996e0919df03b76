#ifndef TROUPE_GRAPH_FORMATS_TFLITE_MODEL_MODEL_H_
#define TROUPE_GRAPH_FORMATS_TFLITE_MODEL_MODEL_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "absl/types/span.h"
#include "graph/base/status.h"
#include "graph/formats/common/allowance.h"
#include "graph/formats/common/byte_source.h"
#include "graph/formats/common/shared_bytes.h"
#include "tflite_schema_generated.h"

namespace troupe::tflite {

// A list may be absent from the file. These helpers treat an absent one as empty.
template <class T>
using TableList = flatbuffers::Vector<flatbuffers::Offset<T>>;
template <class T>
uint32_t Count(const TableList<T>* list) {
  return list ? list->size() : 0;
}
template <class T>
absl::Span<const T> Numbers(const flatbuffers::Vector<T>* list) {
  return list ? absl::Span<const T>(list->data(), list->size()) : absl::Span<const T>();
}

// The verifier checks offsets but not indices. `what` names the list's members in the error.
template <class T>
absl::StatusOr<const T*> At(const TableList<T>* list, int64_t index, std::string_view what) {
  if (index < 0 || index >= Count(list)) {
    return Invalid("there is no ", what, " ", index, " among the ", Count(list), " in the file");
  }
  return list->Get(static_cast<uint32_t>(index));
}

// A name from the file, cut to 256 bytes so that a corrupt file cannot fill memory with copies of a
// long one.
std::string NameFrom(const flatbuffers::String* name);

// Which operator a node runs.
struct OperatorKind {
  bool is_custom() const { return code == schema::Code::CUSTOM; }

  schema::Code code;
  std::string name;
};

// A file that has passed FlatBuffers' verifier. Pointers to its tables stay valid for as long as
// this object lives.
class Model {
 public:
  static absl::StatusOr<Model> Verify(const ByteSource& file);

  bool is_circle() const {
    return flatbuffers::BufferHasIdentifier(flatbuffer_.bytes.data(), "CIR0");
  }
  const TableList<schema::Signature>* signatures() const { return root_->signatures(); }
  absl::StatusOr<const schema::Subgraph*> subgraph(int64_t index) const {
    return At(root_->subgraphs(), index, "subgraph");
  }
  absl::StatusOr<OperatorKind> KindOf(const schema::Operator& op) const;

  // Empty unless the tensor is a constant.
  absl::StatusOr<ByteSource> DataOf(const schema::Tensor& tensor) const;
  absl::StatusOr<SharedBytes> CustomOptionsOf(const schema::Operator& op) const;

  Allowance& allowance() { return allowance_; }
  absl::Status Spend(uint64_t bytes) { return allowance_.Spend(bytes); }

 private:
  Model(ByteSource file, SharedBytes flatbuffer);

  void DiscardCopiesOfWeights() const;
  uint64_t OffsetOf(const flatbuffers::Vector<uint8_t>& inside) const;

  absl::StatusOr<ByteSource> InsideOrOutside(const flatbuffers::Vector<uint8_t>* inside,
                                             uint64_t offset, uint64_t size) const;

  ByteSource file_;
  SharedBytes flatbuffer_;  // The start of the file. Weights are not read from here.
  const schema::Model* root_;
  Allowance allowance_;
};

}  // namespace troupe::tflite

#endif  // TROUPE_GRAPH_FORMATS_TFLITE_MODEL_MODEL_H_
