#include "tools/npy.h"

#include <cstdint>
#include <string>

#include "graph/base/dtype.h"
#include "test/support/files.h"
#include "test/support/seeds.h"
#include "test/support/tensors.h"

namespace troupe::test {
namespace {

using namespace std::string_literals;

std::string NpyFile(const std::string& dictionary, const std::string& data, char version = 1) {
  std::string file = "\x93NUMPY"s + version + '\0' + static_cast<char>(dictionary.size() + 1);
  return file.append(version == 1 ? 1 : 3, '\0') + dictionary + "\n" + data;
}

std::string Dictionary(const std::string& type, const std::string& shape, bool fortran = false) {
  return "{'descr': '" + type + "', 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': " + shape + ", }";
}

absl::StatusOr<Tensor> ReadNpyBytes(const std::string& bytes) {
  KeepSeed("npy", bytes);
  const TemporaryFolder folder;
  return tools::ReadNpy(folder.Write("array.npy", bytes));
}

Tensor ArrayOf(const std::string& type, const std::string& shape, const std::string& data,
               bool fortran = false) {
  return Must(ReadNpyBytes(NpyFile(Dictionary(type, shape, fortran), data)));
}

TEST_CASE("Each version of .npy is read") {
  for (const char version : {1, 2, 3}) {
    CHECK_CLOSE(Must(ReadNpyBytes(NpyFile(Dictionary("<i2", "(2,)"), "\1\0\0\1"s, version))),
                Make<int16_t>({2}, {1, 256}));
  }
  const std::string python2 = R"({"shape": (1L, 1L), "fortran_order": False, "descr": "|u1"})";
  CHECK_CLOSE(Must(ReadNpyBytes(NpyFile(python2, "\7"))), Make<uint8_t>({1, 1}, {7}));
}

TEST_CASE("Each layout and kind of element is read") {
  CHECK_CLOSE(ArrayOf(">f4", "()", "\x3f\xc0\0\0"s), Make<float>({}, {1.5}));
  CHECK_CLOSE(ArrayOf("<f2", "(1,)", "\0\x3c"s), Make<Float16>({1}, {{0x3c00}}));
  CHECK_CLOSE(ArrayOf("<f8", "(3, 0)", "", true), Make<double>({3, 0}, {}));
  CHECK(SameBits(ArrayOf("|b1", "(3,)", "\0\1\2"s), Make<bool>({3}, {false, true, true})));
  CHECK_CLOSE(ArrayOf("|i1", "(2, 3, 2)", "\0\6\2\10\4\12\1\7\3\11\5\13"s, true),
              Make<int8_t>({2, 3, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  CHECK_CLOSE(ArrayOf("|S3", "(2,)", "a\0\0\xff\0c"s), Make<std::string>({2}, {"a", "\xff\0c"s}));
  CHECK_CLOSE(ArrayOf("<U2", "(2,)", "\xe9\0\0\0\0\0\0\0\xac\x20\0\0\x00\xf6\1\0"s),
              Make<std::string>({2}, {"\u00e9", "\u20ac\U0001f600"}));
  CHECK_CLOSE(ArrayOf(">U1", "()", "\0\0\0x"s), Make<std::string>({}, {"x"}));
}

TEST_CASE("A wrong .npy file is refused by name") {
  const auto status = [](const std::string& type, const std::string& shape,
                         const std::string& data) {
    return ReadNpyBytes(NpyFile(Dictionary(type, shape), data)).status();
  };
  CHECK_ERROR(ReadNpyBytes("1,2,3\n4,5,6\n7,8,9"), "array.npy", "not a .npy file");
  CHECK_ERROR(ReadNpyBytes(NpyFile(Dictionary("|u1", "()"), "x", 4)), "format 4");
  CHECK_ERROR(ReadNpyBytes(NpyFile("{'descr': [('a', '<f4')]}", "")), "structured");
  CHECK_ERROR(status("<f4", "(100000000,)", "four"), "truncated");
  CHECK_ERROR(status("<f4", "(1000000000,)", "four"), "max_tensor_bytes");
  CHECK_ERROR(status("<f4", "(two,)", ""), "header");
  CHECK_ERROR(status("<c8", "()", "8 bytes."), "c8");
  CHECK_ERROR(status("|O", "()", ""), "|O");
  CHECK_ERROR(status("<U1", "()", "\xff\xff\xff\xff"), "Unicode");
  CHECK_FALSE(status("<f4", "(-1,)", "").ok());
  CHECK_FALSE(status("<f4", "(9999999999, 9999999999)", "").ok());

  const std::string sound = NpyFile(Dictionary("<i2", "(1,)"), "ab", 2);
  for (size_t length = 0; length < sound.size(); ++length) {
    REQUIRE_FALSE(ReadNpyBytes(sound.substr(0, length)).ok());
  }
}

TEST_CASE("What is written is read back") {
  const TemporaryFolder folder;
  const auto round_trip = [&](const Tensor& tensor) {
    REQUIRE_OK(tools::WriteNpy(folder / "a.npy", tensor));
    return Must(tools::ReadNpy(folder / "a.npy"));
  };
  Random random(1);
  for (const DType dtype : {DType::kBool, DType::kInt8, DType::kUInt16, DType::kInt64,
                            DType::kFloat16, DType::kFloat32}) {
    for (const Shape& shape : {Shape{}, Shape{0, 2}, Shape{3}, Shape{2, 1, 3}}) {
      const Tensor tensor = random.Values(dtype, shape, 0, 100);
      CHECK_CLOSE(round_trip(tensor), tensor);
    }
  }
  for (const char* text : {"na\u00efve", "\xc0\x80"}) {
    const Tensor strings = Make<std::string>({2}, {"", text});
    CHECK_CLOSE(round_trip(strings), strings);
  }
  CHECK_CLOSE(round_trip(Tensor::Scalar(ToBFloat16(2))), Tensor::Scalar(2.f));

  round_trip(Make<int16_t>({1}, {0x4241}));
  std::string header = Dictionary("<i2", "(1, )");
  header.resize(117, ' ');
  CHECK(ReadFile(folder / "a.npy") == NpyFile(header, "AB"));
}

}  // namespace
}  // namespace troupe::test
