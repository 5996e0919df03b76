#include "test/tools/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>

#include "graph/base/status.h"

namespace troupe::test {

ProgramResult Troupe(std::vector<std::string> arguments, const char* out_path) {
  arguments.insert(arguments.begin(), TROUPE_PROGRAM);
  std::vector<char*> argv(arguments.size() + 1);
  std::ranges::transform(arguments, argv.begin(), [](std::string& text) { return text.data(); });

  const TemporaryFolder folder;
  const std::string out = folder.Write("out", "");
  const std::string err = folder.Write("err", "");
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO,
                                   out_path != nullptr ? out_path : out.c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, err.c_str(), O_WRONLY, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, argv[0], &actions, nullptr, argv.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  REQUIRE(error == 0);

  int status = 0;
  REQUIRE(waitpid(child, &status, 0) == child);
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status), ReadFile(out),
          ReadFile(err)};
}

std::string NotExit(const ProgramResult& result, int status,
                    std::initializer_list<std::string_view> words) {
  const std::string shown = Cat(":\n", result.out, result.err);
  if (result.status != status) return Cat("exit status ", result.status, ", not ", status, shown);
  if (status != 0 && std::ranges::count(result.err, '\n') != 1) return Cat("not one line", shown);
  const std::string& text = status == 0 ? result.out : result.err;
  for (const std::string_view word : words) {
    if (text.find(word) == std::string::npos) return Cat("no '", word, "'", shown);
  }
  return "";
}

}  // namespace troupe::test
