#include "graph/base/dtype.h"

#include <cmath>

#include "test/support/check.h"

namespace troupe::test {
namespace {

TEST_CASE("every float16 survives the round trip, and halfway points go to the even one") {
  int wrong = 0;
  for (uint16_t bits = 0; bits < 0x7c00; ++bits) {
    const float value = ToFloat(Float16{bits});
    const float next = bits == 0x7bff ? 65536 : ToFloat(Float16{static_cast<uint16_t>(bits + 1)});
    const float halfway = (value + next) / 2;
    wrong += ToFloat16(value).bits != bits || ToFloat16(-value).bits != (bits | 0x8000) ||
             ToFloat16(halfway).bits != bits + bits % 2 ||
             ToFloat16(std::nextafter(halfway, 0.0f)).bits != bits;
  }
  CHECK(wrong == 0);
  CHECK(ToFloat(Float16{0x3c00}) == 1);
  CHECK(ToFloat(Float16{1}) == 0x1p-24f);
  CHECK(std::isnan(ToFloat(ToFloat16(NAN))));
  CHECK(ToFloat(ToFloat16(1e9f)) == INFINITY);
  CHECK(ToFloat(ToBFloat16(1 + 0x1p-8f)) == 1);
  CHECK(ToFloat(ToBFloat16(1 + 0x3p-8f)) == 1 + 0x1p-6f);
}

}  // namespace
}  // namespace troupe::test
