// The subcommands of `troupe`; docs/command-line.md describes them.
#ifndef TROUPE_TOOLS_COMMANDS_H_
#define TROUPE_TOOLS_COMMANDS_H_

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "tools/random_inputs.h"
#include "troupe/generator.h"
#include "troupe/load.h"
#include "troupe/precision.h"

namespace troupe::tools {

// For `inspect --after`: the graph as it was read, before any pass.
inline constexpr char kBeforeAllPasses[] = "import";

struct Arguments {
  std::string model;
  LoadOptions load;
  std::vector<std::string> inputs;  // Each is [NAME=]FILE.
  int threads = 0;                  // As in EngineOptions.
  Precision precision = Precision::k32;
  bool resize = false;
  bool skip_padding = false;  // As in PrepareOptions.

  // For run.
  std::string output_folder;
  std::string trace_file;
  bool reference = false;
  bool check = false;
  bool dequantize = false;

  // For bench.
  std::vector<NamedShape> shapes;
  int in_flight = 1;
  double seconds = 2;
  bool json = false;
  bool profile = false;
  int64_t shortest_prompt = 0;  // With these three, it times a generator.
  int64_t longest_prompt = 0;
  int64_t new_tokens = 0;

  // For generate.
  Prompt prompt = {.max_tokens = 256};
  std::string features;  // A file.
  int64_t context = 0;   // As GeneratorOptions::max_context.

  // For inspect.
  bool dot = false;
  bool list_passes = false;
  std::string after_pass;  // Empty unless the graph is to be shown after a pass.

  // For convert.
  std::string converted;
};

absl::Status RunCommand(const Arguments& arguments);
absl::Status BenchCommand(const Arguments& arguments);
absl::Status BenchGenerateCommand(const Arguments& arguments);
absl::Status GenerateCommand(const Arguments& arguments);
absl::Status InspectCommand(const Arguments& arguments);
absl::Status ConvertCommand(const Arguments& arguments);

}  // namespace troupe::tools

#endif  // TROUPE_TOOLS_COMMANDS_H_
