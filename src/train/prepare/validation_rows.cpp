#include "train/prepare/validation_rows.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>

#include "base/text.h"
#include "train/options/choices.h"
#include "train/options/defaults.h"

namespace bivy::train {
namespace {

/// Beyond this, keys are shortened so that the census stays small.
constexpr int64_t kMostRowsWithOwnKeys = 1'000'000;
/// Rows that each have more copies than this are just what the table is like.
constexpr int64_t kMostCopies = 10;

/// How many classes the encoded label has, or 0 if it is not a class.
int64_t class_count(const features::Preprocessing& preprocessing, const features::Profile& profile) {
  const auto raw = std::ranges::find_if(preprocessing.raw, &features::Raw::is_label);
  if (raw == preprocessing.raw.end()) return std::ssize(preprocessing.label.classes);
  const int64_t distinct = element_count(raw->shape) == 1 ? profile.distinct(raw->column).value_or(0) : 0;
  return distinct <= (raw->dtype == DType::Float32 ? 2 : 10'000) ? distinct : 0;
}

int key_bits(int64_t rows, int64_t classes) {
  if (rows <= kMostRowsWithOwnKeys) return 64;
  return std::clamp<int>(21 - std::bit_width(static_cast<uint64_t>(classes)), 8, 13);
}

void sort_and_unique(std::vector<uint64_t>& keys) {
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
}

}  // namespace

void check_no_shared_files(const Job& job, const data::Table& training, const data::Table& validation) {
  const std::vector<std::string> files = training.files();
  if (has_length(job) && !keeps_best(job) && files == validation.files()) return;
  const std::set<std::string> trained_on(files.begin(), files.end());
  for (const std::string& file : validation.files()) {
    if (!trained_on.contains(file)) continue;
    throw InputError(
        "--valid: {} is among the training data too, so its score would mean nothing. Name only the other files as the "
        "data, or give --valid a share such as 0.1.",
        file);
  }
}

bool rows_are_distinctive(const features::Preprocessing& preprocessing, const features::Profile& profile) {
  if (std::ranges::count(preprocessing.raw, false, &features::Raw::is_label) > 0) return true;
  double total = 0;
  double greatest = 0;
  const double log_of_rows = std::log(static_cast<double>(profile.rows()));
  for (const features::Feature& feature : preprocessing.features) {
    const std::optional<double> entropy = profile.entropy(feature.column);
    if (!entropy || feature.kind() == features::kBag) return true;
    total += *entropy;
    greatest = std::max(greatest, *entropy);
    // Were the columns independent, one row in 20 would then meet its like by chance. Small categories seldom are, so
    // they must show far more.
    const double enough = 3 + (2 * greatest >= log_of_rows ? log_of_rows : 2 * log_of_rows);
    if (total >= enough) return true;
  }
  return false;
}

HeldOut hold_out(const TablePasses& passes, const data::Table& table, const Scanned& scanned,
                 const models::Model& model, const std::optional<features::RowGroups>& groups) {
  const int64_t rows = scanned.profile.rows();
  const int64_t classes = class_count(model.preprocessing, scanned.profile);
  UseTable use{.model = to_string(model), .first_rows = scanned.first_rows};
  use.finds = classes > 0 ? UseTable::Finds::KeysByClass : UseTable::Finds::Keys;
  features::Split& split = use.split;
  if (passes.job.text("valid_time")) {
    split.period = features::Period::latest(scanned.profile, column_settings(passes.job), *passes.job.number("valid"));
    HeldOut latest{split, passes.census(table, use).choose_key(features::Split::kInPeriod)};
    latest.split.held_out = {features::Split::kInPeriod};
    return latest;
  }
  split.seed = static_cast<uint64_t>(*passes.job.integer("seed"));
  split.by_contents = rows_are_distinctive(model.preprocessing, scanned.profile);
  split.bits = key_bits(rows, classes);
  if (groups) {
    split.group = groups->column;
    for (const std::string& value : groups->common) split.ungrouped.push_back(features::Split::hash_of(value));
    sort_and_unique(split.ungrouped);
  }

  features::SplitCensus census = passes.census(table, use);
  const int64_t most_keys = split.bits == 64 ? rows : int64_t{1} << split.bits;
  if (split.by_contents && !groups && census.keys() * kMostCopies < most_keys) {
    split.by_contents = false;
    census = passes.census(table, use);
  }
  HeldOut held_out{std::move(split), census.choose(*passes.job.number("valid"))};
  held_out.split.held_out = std::move(held_out.training.held_out);
  return held_out;
}

features::Split without_copies(const Job& job, const Encoded& validation, Encoded training, const Observer& observer) {
  sort_and_unique(training.contents);
  features::Split split{.by_contents = true, .held_out = std::move(training.contents)};
  std::vector<uint64_t> keys = validation.contents;
  const int64_t rows = std::ssize(keys);
  const int64_t copies = std::ranges::count_if(keys, [&](uint64_t key) { return split.holds_out(key); });
  sort_and_unique(keys);
  if (copies * 100 <= rows || std::ssize(keys) * kMostCopies < rows) return {};
  if (has_length(job) && !keeps_best(job) && copies == rows && validation.rows_read == training.rows_read) {
    observer.note("--valid is the training data, so its score says nothing of new rows.");
    return {};
  }
  const std::string found =
      fmt::format("{} of {} are in the training data too", with_commas(copies), counted(rows, "row"));
  if (copies * 10 > rows * 9) {
    throw InputError("--valid: {}, so their score would mean nothing. Give other rows, or a share such as 0.1.", found);
  }
  observer.note(fmt::format("--valid: {}, and are left out of validation.", found));
  return split;
}

}  // namespace bivy::train
