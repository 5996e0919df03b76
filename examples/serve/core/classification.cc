#include "examples/serve/core/classification.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "examples/serve/core/errors.h"
#include "examples/serve/core/tensors.h"

namespace example {
namespace {

// Strings take many times the memory of their scores.
constexpr int64_t kMaxClasses = 1 << 20;

template <class T>
void AppendBest(absl::Span<const T> row, int64_t count, std::vector<std::string>& classes) {
  const auto rank = [&](int64_t i) {
    const bool is_number = !std::isnan(row[i]);
    return std::tuple(is_number, is_number ? row[i] : T{}, -i);
  };
  std::vector<int64_t> order(row.size());
  std::iota(order.begin(), order.end(), 0);
  std::partial_sort(order.begin(), order.begin() + count, order.end(),
                    [&](int64_t a, int64_t b) { return rank(a) > rank(b); });
  for (const int64_t i : absl::MakeSpan(order).first(count)) {
    char score[32];
    char* const end = std::to_chars(score, std::end(score), row[i]).ptr;
    classes.push_back(absl::StrCat(std::string(score, end), ":", i));
  }
}

}  // namespace

absl::StatusOr<troupe::Tensor> Classify(const troupe::Tensor& scores, int64_t count) {
  troupe::Shape shape = scores.rank() > 0 ? scores.shape() : troupe::Shape{1};
  const int64_t width = shape.back();
  const int64_t rows = width > 0 ? scores.size() / width : 0;
  shape.back() = std::min(count, width);
  if (rows * shape.back() > kMaxClasses) {
    return Invalid(rows * shape.back(), " classes are past the limit of ", kMaxClasses);
  }
  const auto classify = [&]<class T>(T) {
    std::vector<std::string> classes;
    for (int64_t row = 0; row < rows; ++row) {
      AppendBest(scores.values<T>().subspan(row * width, width), shape.back(), classes);
    }
    return troupe::Tensor::FromVector(shape, std::move(classes));
  };
  return VisitNumberType(scores.dtype(), classify, [&] {
    return Invalid(std::string(DatatypeOf(scores.dtype())), " cannot be classified");
  });
}

}  // namespace example
