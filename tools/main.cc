#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <optional>
#include <string>
#include <vector>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "graph/base/guarded.h"
#include "graph/base/size_limits.h"
#include "graph/base/status.h"
#include "graph/passes/passes.h"
#include "tools/commands.h"
#include "tools/output.h"

namespace troupe::tools {
namespace {

enum ExitStatus : uint8_t { kSucceeded = 0, kFailed = 1, kMisused = 2 };

constexpr int kMostThreads = 1024;
constexpr int kMostInFlight = 65536;
constexpr double kMostSeconds = 1e6;

// An empty path usually comes from an unset variable in a script. Refuse it, so that it is not
// mistaken for an option that was left out.
std::string CheckPath(const std::string& path) { return path.empty() ? "the path is empty" : ""; }

std::string CheckFolder(const std::string& path) {
  return path.ends_with(".npy") ? "it takes a folder, not a .npy file" : CheckPath(path);
}

// A whole number, perhaps with a unit such as k, GB or GiB.
template <class T>
bool ParseCount(std::string text, T& count) {
  try {
    return CLI::AsSizeValue(/*kb_is_1000=*/true)(text).empty() && absl::SimpleAtoi(text, &count);
  } catch (const CLI::ValidationError&) {
    return false;
  }
}

// Sets one limit from text such as "max_tensor_bytes=8GiB".
void SetLimit(const std::string& text, Limits& limits) {
  std::string names;
  const auto set = [&]<class T>(const std::string& name, T& limit) {
    names += (names.empty() ? "" : ", ") + name;
    if (!text.starts_with(name + "=")) return false;
    if (!ParseCount(text.substr(name.size() + 1), limit)) {
      throw CLI::ValidationError("--limit",
                                 text + " needs a whole number in range, such as 8 or 8GiB");
    }
    return true;
  };
  if (!set("max_tensor_bytes", limits.max_tensor_bytes) &&
      !set("max_folded_bytes", limits.max_folded_bytes) && !set("max_nodes", limits.max_nodes) &&
      !set("max_nesting", limits.max_nesting) && !set("max_rank", limits.max_rank)) {
    throw CLI::ValidationError("--limit", Cat(text, " is not NAME=N for one of ", names));
  }
  if (const absl::Status valid = ValidateLimits(limits); !valid.ok())
    throw CLI::ValidationError("--limit", Cat(valid));
}

CLI::App& AddCommand(CLI::App& app, const std::string& name, const std::string& description,
                     Arguments& arguments) {
  CLI::App& command = *app.add_subcommand(name, description);
  command
      .add_option("MODEL", arguments.model,
                  "A TFLite, circle, ONNX, GGUF or .troupe file, or an nnpackage")
      ->option_text(" ")
      ->required()
      ->check(CheckPath);
  command.add_option("--signature", arguments.load.signature, "The TFLite signature to use")
      ->option_text("KEY");
  const auto set_limits = [&arguments](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) SetLimit(text, arguments.load.limits);
  };
  command
      .add_option_function<std::vector<std::string>>(
          "--limit", set_limits, "Raise or lower a limit, as in max_tensor_bytes=8GiB")
      ->option_text("NAME=N")
      ->allow_extra_args(false);
  return command;
}

void AddEngineOptions(CLI::App& command, Arguments& arguments) {
  command.add_option("--threads", arguments.threads, "Threads in all; by default one for each CPU")
      ->option_text("N")
      ->check(CLI::Range(1, kMostThreads));
  command
      .add_option_function<int>(
          "--precision",
          [&arguments](int bits) { arguments.precision = static_cast<Precision>(bits); },
          "The bits that float products keep; by default 32")
      ->option_text("32|16|8")
      ->check(CLI::IsMember({32, 16, 8}));
}

CLI::Option* AddFeatures(CLI::App& command, Arguments& arguments) {
  return command.add_option("--features", arguments.features, "The input of an encoder of speech")
      ->option_text("FILE.npy")
      ->check(CheckPath);
}

CLI::Option* AddContext(CLI::App& command, Arguments& arguments) {
  return command
      .add_option("--context", arguments.context,
                  "The most tokens of a sequence; by default the model's, up to 8192")
      ->option_text("N")
      ->check(CLI::PositiveNumber);
}

// Whole numbers with commas between them.
std::vector<int64_t> ParseNumbers(const std::string& option, const std::string& text) {
  std::vector<int64_t> numbers;
  for (const absl::string_view number : absl::StrSplit(text, ',')) {
    if (!absl::SimpleAtoi(number, &numbers.emplace_back()))
      throw CLI::ValidationError(option, text + " is not a list of whole numbers, such as 256,64");
  }
  return numbers;
}

void AddExecutionOptions(CLI::App& command, Arguments& arguments) {
  command
      .add_option("-i,--input", arguments.inputs, "An input; without a name it goes by position")
      ->option_text("[NAME=]FILE.npy")
      ->allow_extra_args(false)
      ->check(CheckPath);
  AddEngineOptions(command, arguments);
  command.add_flag("--resize", arguments.resize,
                   "Let inputs have other shapes than the model states");
  command.add_flag("--skip-padding", arguments.skip_padding,
                   "Give zeros for the tokens that an attention mask hides");
}

CLI::App& AddRun(CLI::App& app, Arguments& arguments) {
  CLI::App& run = AddCommand(app, "run", "Run a model once", arguments);
  AddExecutionOptions(run, arguments);
  run.add_option("-o,--output", arguments.output_folder, "Write DIR/output_K.npy, not a summary")
      ->option_text("DIR")
      ->check(CheckFolder);
  run.add_option("--trace", arguments.trace_file, "Write a trace that ui.perfetto.dev opens")
      ->option_text("FILE")
      ->check(CheckPath);
  run.add_flag("--dequantize", arguments.dequantize, "Give quantised outputs as float32");
  run.add_flag("--reference", arguments.reference, "Use the reference interpreter, on one thread")
      ->excludes("--trace", "--precision", "--skip-padding");
  run.add_flag("--check", arguments.check, "Print each output's error against the reference")
      ->excludes("--reference", "--skip-padding");
  return run;
}

CLI::App& AddBench(CLI::App& app, Arguments& arguments) {
  const auto set_shapes = [&arguments](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::optional<NamedShape> shape = NamedShape::Parse(text);
      if (!shape) throw CLI::ValidationError("--shape", text + " is not like NAME=1x128");
      arguments.shapes.push_back(*shape);
    }
  };
  const auto set_seconds = [&arguments](double seconds) {
    if (!(seconds > 0 && seconds <= kMostSeconds)) {
      throw CLI::ValidationError("--seconds", Cat("must be above 0 and at most ", kMostSeconds));
    }
    arguments.seconds = seconds;
  };
  CLI::App& bench = AddCommand(app, "bench", "Time a model; missing inputs are random", arguments);
  AddExecutionOptions(bench, arguments);
  bench
      .add_option_function<std::vector<std::string>>(
          "--shape", set_shapes, "A random input's shape, or a named dimension's size; else 1")
      ->option_text("NAME=1x128")
      ->allow_extra_args(false);
  bench.add_option("--in-flight", arguments.in_flight, "Requests at once; by default 1")
      ->option_text("N")
      ->check(CLI::Range(1, kMostInFlight));
  bench.add_option_function<double>("--seconds", set_seconds, "How long to measure; by default 2")
      ->option_text("S");
  bench.add_flag("--json", arguments.json, "Print the figures as a JSON object");
  bench.add_flag("--profile", arguments.profile, "Print the time of each node and operator");
  const auto set_lengths = [&arguments](const std::string& text) {
    std::string list = text;
    const size_t dash = text.find_first_of(",-");
    const bool is_range = dash != text.npos && text[dash] == '-';
    if (is_range) list[dash] = ',';
    const std::vector<int64_t> lengths = ParseNumbers("--generate", list);
    if (lengths.size() != (is_range ? 3 : 2) || std::ranges::min(lengths) < 1 ||
        std::ranges::max(lengths) > INT32_MAX || lengths[0] > lengths[lengths.size() - 2]) {
      throw CLI::ValidationError("--generate",
                                 text + " is not positive lengths, such as 256,64 or 128-384,64");
    }
    arguments.shortest_prompt = lengths[0];
    arguments.longest_prompt = lengths[lengths.size() - 2];
    arguments.new_tokens = lengths.back();
  };
  bench
      .add_option_function<std::string>("--generate", set_lengths,
                                        "Time a language model, on random prompts")
      ->option_text("PROMPT[-LONGEST],NEW")
      ->excludes("--input", "--shape", "--resize", "--skip-padding");
  AddFeatures(bench, arguments)->needs("--generate");
  AddContext(bench, arguments)->needs("--generate");
  return bench;
}

CLI::App& AddGenerate(CLI::App& app, Arguments& arguments) {
  Prompt& prompt = arguments.prompt;
  CLI::App& generate = AddCommand(app, "generate", "Continue a prompt", arguments);
  generate.get_option("MODEL")->description("A language model's folder or file");
  generate.add_option("--prompt", prompt.text, "The prompt")->option_text("TEXT");
  generate
      .add_option_function<std::string>(
          "--tokens",
          [&prompt](const std::string& text) { prompt.tokens = ParseNumbers("--tokens", text); },
          "The prompt as tokens")
      ->option_text("1,2,3")
      ->excludes("--prompt");
  generate.add_flag("--special", prompt.has_special_tokens, "Let the prompt spell special tokens")
      ->needs("--prompt");
  AddFeatures(generate, arguments);
  generate.add_option("--max-tokens", prompt.max_tokens, "The most new tokens; by default 256")
      ->option_text("N")
      ->check(CLI::PositiveNumber);
  generate
      .add_option("--temperature", prompt.sampling.temperature, "By default 0, which is greedy")
      ->option_text("T")
      ->check(CLI::NonNegativeNumber);
  generate.add_option("--top-k", prompt.sampling.top_k, "Draw among so many likeliest tokens")
      ->option_text("K")
      ->check(CLI::NonNegativeNumber);
  generate
      .add_option("--top-p", prompt.sampling.top_p, "Draw among those with so much probability")
      ->option_text("P")
      ->check(CLI::Range(0.0, 1.0));
  generate.add_option("--seed", prompt.sampling.seed, "Repeat the draws")->option_text("N");
  generate
      .add_option("--stop", prompt.stop_strings, "End the text before this; repeat it for more")
      ->option_text("TEXT")
      ->allow_extra_args(false);
  AddContext(generate, arguments);
  AddEngineOptions(generate, arguments);
  generate.add_flag("--json", arguments.json, "Print the new tokens and their text as JSON");
  generate.callback([&generate] {
    if (generate.count("--prompt") + generate.count("--tokens") + generate.count("--features") == 0)
      throw CLI::RequiredError("--prompt or --tokens");
  });
  return generate;
}

std::string CheckPassName(const std::string& name) {
  const bool exists = name == kBeforeAllPasses || std::ranges::count(PassNames(), name) > 0;
  return exists ? "" : Cat("there is no pass '", name, "'; --passes lists them");
}

void AddInspect(CLI::App& app, Arguments& arguments) {
  CLI::App& inspect =
      AddCommand(app, "inspect", "List a model's inputs, outputs and operators", arguments);
  inspect.add_flag("--dot", arguments.dot, "Print the graph for Graphviz instead");
  inspect.add_option("--after", arguments.after_pass, "Print the graph as it is after this pass")
      ->option_text("PASS")
      ->check(CheckPassName);
  inspect
      .add_flag("--passes", arguments.list_passes, "List the passes, and the nodes left by each")
      ->excludes("--dot", "--after");
}

ExitStatus Main(int argc, char** argv) {
  Arguments arguments;
  CLI::App app("Runs, times, inspects and converts models.", "troupe");
  app.set_version_flag("--version", "troupe " TROUPE_VERSION);
  app.require_subcommand(0, 1);
  const CLI::App& run = AddRun(app, arguments);
  const CLI::App& bench = AddBench(app, arguments);
  const CLI::App& generate = AddGenerate(app, arguments);
  AddInspect(app, arguments);
  CLI::App& convert = AddCommand(app, "convert", "Save a model as a .troupe file", arguments);
  convert.add_option("OUT", arguments.converted, "The .troupe file to write")
      ->option_text(" ")
      ->required()
      ->check(CheckPath);
  try {
    app.parse(argc, argv);
    if (app.get_subcommands().empty())
      throw CLI::RequiredError("One of run, bench, generate, inspect or convert");
  } catch (const CLI::Success& request) {
    app.exit(request);
    return kSucceeded;
  } catch (const CLI::ParseError& error) {
    Tell(Cat(error.what(), " (see --help)"));
    return kMisused;
  }

  const auto command = run.parsed()               ? RunCommand
                       : generate.parsed()        ? GenerateCommand
                       : arguments.new_tokens > 0 ? BenchGenerateCommand
                       : bench.parsed()           ? BenchCommand
                       : convert.parsed()         ? ConvertCommand
                                                  : InspectCommand;
  absl::Status status = Guarded([&] { return command(arguments); });
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    status.Update(Invalid("cannot write to standard output"));
  if (status.ok()) return kSucceeded;
  Tell(Cat(status));
  return kFailed;
}

}  // namespace
}  // namespace troupe::tools

int main(int argc, char** argv) { return troupe::tools::Main(argc, argv); }
