#include "troupe/tokenizer.h"

#include <nanobind/stl/optional.h>

#include <algorithm>
#include <string>
#include <vector>

#include "graph/base/status.h"
#include "python/binding/arrays.h"
#include "python/binding/module.h"
#include "python/binding/options.h"

namespace troupe::python {
namespace {

// Each is one text, or a pair.
using Texts = std::vector<std::string>;

absl::StatusOr<std::vector<Encoding>> EncodeEach(const Tokenizer& tokenizer,
                                                 const std::vector<Texts>& items,
                                                 const EncodeOptions& options) {
  std::vector<Encoding> encodings;
  for (const Texts& texts : items) {
    if (texts.size() != 1 && texts.size() != 2) return Invalid("a pair must have two texts");
    if (actor::InterruptCheck::IsInterrupted()) return absl::CancelledError();
    TROUPE_ASSIGN_OR_RETURN(encodings.emplace_back(),
                            texts.size() == 1 ? tokenizer.Encode(texts[0], options)
                                              : tokenizer.EncodePair(texts[0], texts[1], options));
  }
  return encodings;
}

std::vector<Encoding> EncodeAll(const Tokenizer& tokenizer, nb::handle given,
                                const nb::dict& keywords) {
  EncodeOptions options;
  Keywords(keywords)
      .Read("add_special_tokens", options.add_special_tokens)
      .Read("parse_special_tokens", options.parse_special_tokens)
      .Read("max_tokens", options.max_tokens)
      .Read("truncate", options.truncate, {"longer", "first", "second"})
      .Read("keep_end", options.keep_end)
      .Finish();
  if (nb::isinstance<nb::str>(given)) ThrowTypeError("expected a list of texts but got one");
  std::vector<Texts> items;
  for (const nb::handle item : given)
    items.push_back(nb::isinstance<nb::tuple>(item) ? As<Texts>(item) : Texts{BytesOfText(item)});
  return Checked(Interruptibly([&] { return EncodeEach(tokenizer, items, options); }));
}

nb::list Encode(const Tokenizer& tokenizer, nb::handle texts, const nb::dict& keywords) {
  return ListOf(EncodeAll(tokenizer, texts, keywords), [](const Encoding& encoding) {
    return Record("Encoding", ListOf(encoding.ids), ListOf(encoding.type_ids), encoding.truncated);
  });
}

nb::object EncodePadded(const Tokenizer& tokenizer, nb::handle texts, int64_t pad_id,
                        const nb::dict& keywords) {
  const std::vector<Encoding> rows = EncodeAll(tokenizer, texts, keywords);
  int64_t longest = 0;
  for (const Encoding& row : rows) longest = std::max(longest, std::ssize(row.ids));
  const auto padded = [&](int64_t padding, auto write_row) {
    std::vector<int64_t> values(rows.size() * longest, padding);
    for (size_t i = 0; i < rows.size(); ++i) write_row(rows[i], values.data() + i * longest);
    return ArrayOf(Checked(Tensor::FromVector({std::ssize(rows), longest}, std::move(values))));
  };
  return Record(
      "PaddedEncodings",
      padded(pad_id, [](const Encoding& row, int64_t* to) { std::ranges::copy(row.ids, to); }),
      padded(0, [](const Encoding& row, int64_t* to) { std::fill_n(to, row.ids.size(), 1); }),
      padded(0, [](const Encoding& row, int64_t* to) { std::ranges::copy(row.type_ids, to); }));
}

}  // namespace

void BindTokenizer(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static("load",
                  [](const nb::bytes& path) {
                    const std::string name = BytesOfText(path);
                    return Checked(WithoutGil([&] { return Tokenizer::Load(name); }));
                  })
      .def("encode", Encode)
      .def("encode_padded", EncodePadded)
      .def("decode",
           [](const Tokenizer& tokenizer, nb::handle given, bool skip_special_tokens) {
             const auto ids = As<std::vector<int64_t>>(given);
             return Checked(
                 WithoutGil([&] { return tokenizer.Decode(ids, {skip_special_tokens}); }));
           })
      .def("size", &Tokenizer::size)
      .def("id_of", &Tokenizer::IdOf)
      .def("token_of", &Tokenizer::TokenOf);
  nb::class_<DecodeStream>(module, "DecodeStream")
      .def("__init__",
           [](DecodeStream* stream, const Tokenizer& tokenizer, bool skip_special_tokens) {
             new (stream) DecodeStream(tokenizer, {skip_special_tokens});
           })
      .def("next", [](DecodeStream& stream, int64_t id) { return Checked(stream.Next(id)); })
      .def("finish", &DecodeStream::Finish);
}

}  // namespace troupe::python
