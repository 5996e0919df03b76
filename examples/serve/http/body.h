#ifndef TROUPE_EXAMPLES_SERVE_HTTP_BODY_H_
#define TROUPE_EXAMPLES_SERVE_HTTP_BODY_H_

#include <atomic>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "examples/serve/http/response.h"

namespace example {

// A request's body as it arrives: JSON, and perhaps binary data after it. The methods that check it
// return the refusal, if there is one.
class Body {
 public:
  // The bytes of all bodies that a server holds, which is bounded too.
  using Total = std::shared_ptr<std::atomic<size_t>>;

  explicit Body(Total total) : total_(std::move(total)) {}
  Body(const Body&) = delete;
  Body& operator=(const Body&) = delete;
  ~Body() { Clear(); }

  // From the values of three headers, each of which is null if it is absent.
  std::optional<Response> Expect(const char* length, const char* json_length, const char* encoding);
  std::optional<Response> Append(std::string_view bytes);
  std::optional<Response> Finish() const;
  void Clear();

  std::string& json() { return json_; }
  std::string_view binary() const { return binary_; }

 private:
  std::optional<Response> CheckSize(size_t size) const;

  const Total total_;
  std::optional<size_t> json_size_;  // Without it, all is JSON.
  // The two are apart so that the first tensor is aligned, however long the JSON is.
  std::string json_;
  std::string binary_;
  size_t size_ = 0;
};

}  // namespace example

#endif  // TROUPE_EXAMPLES_SERVE_HTTP_BODY_H_
