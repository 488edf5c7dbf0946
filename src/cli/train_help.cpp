#include "cli/train_help.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <sstream>

#include "features/settings.h"
#include "train/options/reference.h"

namespace bivy::cli {
namespace {

constexpr std::string_view kHelpOpening = R"(Train a model.

Usage: bivy train [JOB.toml] [DATA...] --out RUN [OPTIONS]

DATA is files, folders or globs, or kafka://BROKERS/TOPIC. RUN is the folder for the model, its
checkpoints and its report. JOB.toml is a file of options, such as the job.toml of an earlier run.

Examples:
  bivy train sales.csv --label sold --out run                          predict a column of a table
  bivy train sales.csv --label sold --out run --workers 8 --on slurm   do the same on a cluster
  bivy train rows.parquet --label y --out run --model net.onnx         train your own model
  bivy train run/job.toml --resume                                     go on after an interruption
)";

constexpr std::string_view kTuneOpening =
    R"(Search for the options that validate best, and blend the best trials into one model.

Usage: bivy tune [JOB.toml] [DATA...] --label COLUMN --out RUN [--trials N | --budget DURATION] [OPTIONS]

It takes the options of `bivy train`. Those that you give stay as they are, and the others are tuned.
Without --trials or --budget, there are 32 trials. RUN becomes an ordinary run folder.

Examples:
  bivy tune sales.csv --label sold --out run --budget 10m
  bivy tune sales.csv --label sold --out run --trials 200 --workers 32 --on slurm
)";

constexpr std::string_view kHelpClosing = R"(
A switch such as --resume is turned off by --no-resume. `auto` leaves the choice to Bivy.
)";

constexpr size_t kHelpWidth = 100;
constexpr size_t kHelpIndent = 34;

struct HelpSection {
  std::string_view heading;
  /// Keys of options that have a flag, and names of tables, whose keys only --set reaches.
  std::string_view contents;
};

constexpr HelpSection kCommonOptions = {"Common options",
                                        "out label model.name epochs batch lr workers on resume overwrite"};

// An option that is named nowhere here is listed under "Other options".
constexpr auto kHelpSections = std::to_array<HelpSection>({
    {"Reading the data", "ignore column_names bad_rows cache shuffle csv libsvm"},
    {"Text", "text max_length group_by_length"},
    {"What to predict", "extra_labels loss exposure weight class_weights threshold group"},
    {"What to recommend, with --model retrieval", "user item time users items"},
    {"Validation, and when to stop", "valid valid_group valid_time valid_every metric steps patience keep_best"},
    {"Tuning, as `bivy tune` does", "trials budget folds"},
    {"The model", "init_from seed model inputs groups"},
    {"The optimizer and its learning rate", "optimizer.name optimizer schedule.name schedule"},
    {"Speed and memory", "threads memory accumulate precision device profile dry_run"},
    {"Checkpoints and logs", "checkpoint_every log_every mlflow"},
    {"Clusters", "min_workers balance wait detach cluster"},
    {"How workers combine their results", "strategy.name servers strategy"},
    {"The network", "transport encrypt listen advertise ports"},
    {"Streams", "stream"},
    {"Images", "image"},
});

std::string placeholder_of(const train::Option& option) {
  using enum train::OptionType;
  if (!option.rules.choices.empty()) return option.type == Path ? "NAME|PATH" : "NAME";
  switch (option.type) {
    case Integer:
      return "N";
    case Number:
      return "X";
    case Texts:
      return "A,B,...";
    case Path:
      return "PATH";
    case Holdout:
      return "DATA|FRACTION";
    case Interval:
      return "N|DURATION";
    case Duration:
      return "DURATION";
    case Size:
      return "SIZE";
    default:
      return "TEXT";
  }
}

std::string usage_of(const train::Option& option) {
  const std::string flag = option.flag();
  if (flag.empty()) return fmt::format("--set {}=", option.key);
  if (option.type != train::OptionType::Flag) return fmt::format("{} {}", flag, placeholder_of(option));
  return option.fallback == "true" || option.fallback == train::kAuto ? fmt::format("{}, --no-{}", flag, flag.substr(2))
                                                                      : flag;
}

/// `usage`, with `meaning` wrapped in a column beside it.
std::string help_entry(std::string_view usage, std::string_view meaning) {
  std::string entry;
  std::string line = fmt::format("  {} ", usage);
  const auto end_line = [&] {
    entry += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
    line.clear();
  };
  if (line.size() >= kHelpIndent) end_line();
  std::istringstream words{std::string(meaning)};
  for (std::string word; words >> word;) {
    if (line.size() + word.size() > kHelpWidth) end_line();
    line.resize(std::max(line.size(), kHelpIndent), ' ');
    line += word + ' ';
  }
  end_line();
  return entry;
}

/// The section's heading and entries. Its options are taken out of `unlisted`.
std::string take_section(const HelpSection& section, std::vector<const train::Option*>& unlisted) {
  std::string text = fmt::format("\n{}:\n", section.heading);
  for (const std::string& name : train::words_of(section.contents)) {
    const auto is_named = [&](const train::Option* option) {
      return name == (option->flag().empty() ? option->table() : option->key);
    };
    for (const train::Option* option : unlisted) {
      if (is_named(option)) text += help_entry(usage_of(*option), train::help_of(*option));
    }
    std::erase_if(unlisted, is_named);
  }
  return text;
}

}  // namespace

std::string tune_help() {
  std::vector<const train::Option*> unlisted;
  for (const train::Option& option : train::options()) unlisted.push_back(&option);
  return std::string(kTuneOpening) +
         take_section({"Options", "trials budget folds metric workers on resume"}, unlisted) +
         "\n`bivy train --help` lists the rest.\n";
}

std::string train_help() {
  std::vector<const train::Option*> unlisted;
  for (const train::Option& option : train::options()) {
    if (option.key != "data") unlisted.push_back(&option);
  }

  std::string help(kHelpOpening);
  help += take_section(kCommonOptions, unlisted);
  help += help_entry("--set KEY=VALUE", "Set any key of a job file, such as those below. May be repeated.");
  help += help_entry("-h, --help", "Print this help.");

  help += "\nHow the column NAME is treated:\n";
  for (const features::ColumnKey& key : features::column_keys()) {
    help += help_entry(fmt::format("--set columns.NAME.{}=", key.name), key.values);
  }
  for (const HelpSection& section : kHelpSections) help += take_section(section, unlisted);

  if (!unlisted.empty()) help += "\nOther options:\n";
  for (const train::Option* option : unlisted) help += help_entry(usage_of(*option), train::help_of(*option));
  help += kHelpClosing;
  return help;
}

}  // namespace bivy::cli
