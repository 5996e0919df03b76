#include "test/support/tensors.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "graph/base/dtype.h"
#include "graph/base/tensor_access.h"

namespace troupe::test {
namespace {

template <class Visit>
void VisitPlain(DType dtype, Visit visit) {
  REQUIRE_OK(IsInteger(dtype) ? VisitInteger(dtype, visit)
                              : VisitAmong<bool, Float16, BFloat16, float, double>(dtype, visit));
}

template <class T>
double ElementAsDouble(T value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<double>(value);
  } else {
    return ToFloat(value);
  }
}

}  // namespace

Tensor Ints(std::vector<int64_t> values) { return Tensor::FromVector(std::move(values)); }

std::vector<double> ToDoubles(const Tensor& tensor) {
  std::vector<double> values(tensor.size());
  VisitPlain(tensor.dtype(), [&]<class T>(T) {
    std::ranges::transform(tensor.values<T>(), values.begin(), ElementAsDouble<T>);
    return absl::OkStatus();
  });
  return values;
}

std::string Difference(const Tensor& actual, const Tensor& expected, double tolerance) {
  if (actual.type() != expected.type())
    return Cat("got ", actual.type(), ", expected ", expected.type());
  if (SameBits(actual, expected)) return "";
  if (actual.dtype() == DType::kString) return "the strings differ";
  const std::vector<double> got = ToDoubles(actual);
  const std::vector<double> wanted = ToDoubles(expected);
  for (size_t i = 0; i < got.size(); ++i) {
    if (got[i] == wanted[i] || (std::isnan(got[i]) && std::isnan(wanted[i]))) continue;
    const double unit = SizeOf(actual.dtype()) == 1 ? 1 : std::max(1.0, std::abs(wanted[i]));
    if (std::isinf(wanted[i]) || !(std::abs(got[i] - wanted[i]) <= tolerance * unit)) {
      return Cat("element ", i, " of ", actual.type(), " is ", got[i], ", expected ", wanted[i],
                 " (off by ", got[i] - wanted[i], ")");
    }
  }
  return IsInteger(actual.dtype()) && tolerance == 0 ? "the integers differ in their low bits" : "";
}

bool SameBits(const Tensor& a, const Tensor& b) {
  if (a.type() != b.type()) return false;
  if (a.dtype() == DType::kString) return a.values<std::string>() == b.values<std::string>();
  return a.size() == 0 || std::memcmp(a.data(), b.data(), a.size_bytes()) == 0;
}

Tensor OnGuardedPages(const Tensor& tensor, bool writable) {
  if (tensor.dtype() == DType::kString) return Must(tensor.Clone());
  const auto page = static_cast<size_t>(getpagesize());
  const size_t usable = (tensor.size_bytes() + page - 1) / page * page;
  const size_t mapped = usable + 2 * page;
  void* const base = mmap(nullptr, mapped, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(base != MAP_FAILED);
  std::byte* const first = static_cast<std::byte*>(base) + page;
  mprotect(first, usable, PROT_READ | PROT_WRITE);
  Tensor copy =
      Tensor::Wrap(tensor.dtype(), tensor.shape(), first + usable - tensor.size_bytes(),
                   std::shared_ptr<void>(base, [mapped](void* pages) { munmap(pages, mapped); }));
  CopyElements(tensor, copy);
  if (!writable) mprotect(first, usable, PROT_READ);
  return copy;
}

// SplitMix64.
uint64_t Random::Next() {
  uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

int64_t Random::Int(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(Next() % static_cast<uint64_t>(high - low + 1));
}

double Random::Real(double low, double high) {
  return low + (high - low) * static_cast<double>(Next() >> 11) * 0x1p-53;
}

Shape Random::RandomShape(int rank, int64_t max_dim) {
  Shape shape(rank);
  for (int64_t& dim : shape) dim = Int(1, max_dim);
  return shape;
}

Tensor Random::Floats(Shape shape, double low, double high) {
  return Values(DType::kFloat32, std::move(shape), low, high);
}

Tensor Random::Values(DType dtype, Shape shape, double low, double high) {
  Tensor tensor = Must(Tensor::Zeros(dtype, std::move(shape)));
  VisitPlain(dtype, [&]<class T>(T) {
    for (T& value : tensor.mutable_values<T>()) {
      if constexpr (std::is_same_v<T, bool>) {
        value = OneIn(2);
      } else if constexpr (std::is_integral_v<T>) {
        value = static_cast<T>(Int(static_cast<int64_t>(low), static_cast<int64_t>(high)));
      } else if constexpr (std::is_same_v<T, Float16>) {
        value = ToFloat16(static_cast<float>(Real(low, high)));
      } else if constexpr (std::is_same_v<T, BFloat16>) {
        value = ToBFloat16(static_cast<float>(Real(low, high)));
      } else {
        value = static_cast<T>(Real(low, high));
      }
    }
    return absl::OkStatus();
  });
  return tensor;
}

}  // namespace troupe::test
