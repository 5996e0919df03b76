#include "test/fuzz/part.h"

#include <algorithm>

namespace troupe::fuzz {

Part* Part::Find(std::string_view name) {
  const auto found = std::ranges::find(parts, name, &Part::field);
  return found != parts.end() ? &*found : nullptr;
}

void Part::Flatten(std::vector<Part*>& all) {
  all.push_back(this);
  for (Part& part : parts) part.Flatten(all);
}

void FitData(DType dtype, const Shape& shape, std::string& data) {
  constexpr double kMaxFittedBytes = 48 << 10;
  auto bytes = static_cast<double>(SizeOf(dtype));
  for (const int64_t dim : shape) bytes *= static_cast<double>(dim);
  if (dtype == DType::kString || !(bytes >= 0 && bytes <= kMaxFittedBytes)) return;
  const auto size = static_cast<size_t>(bytes);
  while (!data.empty() && data.size() < size) data += data;
  data.resize(size);
}

}  // namespace troupe::fuzz
