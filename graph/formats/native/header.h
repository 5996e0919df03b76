// What the reader and the writer of .troupe files agree on, beyond native_schema.fbs.
#ifndef TROUPE_GRAPH_FORMATS_NATIVE_HEADER_H_
#define TROUPE_GRAPH_FORMATS_NATIVE_HEADER_H_

#include <cstdint>
#include <string_view>

namespace troupe::native {

// The first byte is not ASCII and the last is a newline, so a file that has been mangled as text no
// longer matches.
inline constexpr std::string_view kMagic = "\x89TROUPE\n";

// Raise this only if an older reader would otherwise misread a new file.
inline constexpr uint64_t kVersion = 1;

// The alignment of the data section within the file, and of each tensor within that section.
inline constexpr uint64_t kAlignment = 64;

// The description is a flatbuffer, whose offsets have only 31 bits.
inline constexpr uint64_t kMaxDescriptionBytes = uint64_t{1} << 30;

// Follows the magic, and is followed by the description. Little-endian, like all of the file.
struct Header {
  uint64_t version;
  uint64_t description_bytes;
  uint64_t data_offset;  // From the start of the file.
  uint64_t data_bytes;
};

inline constexpr uint64_t kDescriptionOffset = kMagic.size() + sizeof(Header);

// The kinds of node.
inline constexpr std::string_view kBuiltin = "builtin";
inline constexpr std::string_view kCustom = "custom";
inline constexpr std::string_view kState = "state";
inline constexpr std::string_view kUpdate = "update";

}  // namespace troupe::native

#endif  // TROUPE_GRAPH_FORMATS_NATIVE_HEADER_H_
