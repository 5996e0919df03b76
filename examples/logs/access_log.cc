#include "examples/logs/access_log.h"

#include <fstream>
#include <random>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace example {
namespace {

constexpr char kTimeFormat[] = "%d/%b/%Y:%H:%M:%S %z";

// Removes the text up to and including `end`, and returns what came before that.
absl::string_view Consume(absl::string_view& rest, absl::string_view end) {
  const absl::string_view field = rest.substr(0, rest.find(end));
  rest.remove_prefix(std::min(rest.size(), field.size() + end.size()));
  return field;
}

}  // namespace

absl::StatusOr<Hit> ParseHit(const std::string& line) {
  absl::string_view rest = line;
  Hit hit = {.client = std::string(Consume(rest, " "))};
  Consume(rest, "[");
  const absl::string_view time = Consume(rest, "] \"");
  absl::string_view request = Consume(rest, "\" ");
  Consume(request, " ");
  hit.path = std::string(Consume(request, " "));
  if (!absl::SimpleAtoi(Consume(rest, " "), &hit.status) ||
      !absl::ParseTime(kTimeFormat, time, &hit.time, nullptr))
    return absl::InvalidArgumentError("it is not in the common log format");
  return hit;
}

absl::Status WriteSampleLog(const std::string& path, int64_t lines) {
  constexpr int64_t kLinesPerSecond = 200;
  constexpr int64_t kAttackEvery = 150'000;
  constexpr int64_t kAttackLength = 9'000;
  constexpr int64_t kTearEvery = 400'000;
  constexpr size_t kTornLength = 30;
  std::mt19937 random(1);
  const auto below = [&](int bound) { return static_cast<int>(random() % bound); };
  std::ofstream file(path);
  std::string times[2];  // This second, and the one before.
  for (int64_t line = 0; line < lines; ++line) {
    if (line % kLinesPerSecond == 0) {
      const absl::Time now = absl::FromUnixSeconds(1'704'186'000 + line / kLinesPerSecond);
      times[1] = std::exchange(times[0], absl::FormatTime(kTimeFormat, now, absl::UTCTimeZone()));
    }
    const int visitor = below(3000);
    std::string client = absl::StrCat("10.0.", visitor / 250, ".", visitor % 250);
    std::string request = absl::StrCat("GET /page/", below(500), below(3) == 0 ? ".png" : "");
    int status = below(50) == 0 ? 404 : 200;
    if (line % kAttackEvery >= kAttackEvery - kAttackLength && below(40) == 0) {
      const int64_t attack = line / kAttackEvery;
      client = absl::StrCat("203.0.113.", attack + 1);
      request = attack % 2 == 0 ? absl::StrCat("GET /admin/", below(10'000)) : "POST /login";
      status = attack % 2 == 0 ? 404 : 401;
    }
    const std::string& time = times[line >= kLinesPerSecond && below(10) == 0 ? 1 : 0];
    const std::string text = absl::StrFormat(R"(%s - - [%s] "%s HTTP/1.1" %d %d)", client, time,
                                             request, status, below(20'000));
    const bool is_torn = (line + 1) % kTearEvery == 0;
    file << (is_torn ? text.substr(0, kTornLength) : text) << '\n';
  }
  return file.flush() ? absl::OkStatus() : absl::UnavailableError("cannot write " + path);
}

}  // namespace example
