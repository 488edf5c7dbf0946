#include "features/drift.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "features/column_kind.h"
#include "features/verdict.h"

namespace bivy::features {

void note_distributions(Preprocessing& preprocessing, const Profile& profile, const Settings& settings) {
  const Judge judge(profile, settings);
  std::map<std::string_view, const ColumnProfile*> columns;
  for (const ColumnProfile& column : profile.columns()) columns[column.name] = &column;
  for (Feature& feature : preprocessing.features) {
    const auto column = columns.find(feature.column);
    if (column == columns.end() || column->second->skipped || profile.rows() == 0) continue;
    const Verdict verdict = judge.judge(*column->second, feature.kind());
    if (!verdict.problem.empty()) continue;
    feature.distribution = {.rows = profile.rows(),
                            .missing = static_cast<double>(verdict.missing) / static_cast<double>(profile.rows())};
    feature.how->measure(*column->second, verdict, *feature.distribution);
  }
}

bool is_drift(double distance, int64_t rows_before, int64_t rows_now, size_t terms) {
  // With many rows, any distance is beyond chance, and a small one does a model no harm.
  constexpr double kLeastDistance = 0.1;
  if (rows_before == 0 || rows_now == 0) return false;
  const double noise = std::sqrt((1 / static_cast<double>(rows_before)) + (1 / static_cast<double>(rows_now)));
  // Kolmogorov's and Smirnov's statistic passes twice that once in 1,500 samples.
  return distance > std::max(kLeastDistance, (2 + (0.4 * std::sqrt(terms - 1))) * noise);
}

Drift graver(Drift a, Drift b) {
  return std::pair(!a.finding.empty(), a.distance) >= std::pair(!b.finding.empty(), b.distance) ? std::move(a)
                                                                                                : std::move(b);
}

Drift drift_of_new_values(const Distribution& before, int64_t now, int64_t rows, std::string_view example) {
  if (rows == 0) return {};
  const double share = static_cast<double>(now) / static_cast<double>(rows);
  Drift drift{std::max(share - before.unseen, 0.0)};
  if (is_drift(drift.distance, std::llround((1 - before.missing) * static_cast<double>(before.rows)), rows)) {
    drift.finding = fmt::format("has new values, such as {}, in {:.0f}% of the rows, where {:.0f}% was to be expected.",
                                quote(example), 100 * share, 100 * before.unseen);
  }
  return drift;
}

DriftCheck::DriftCheck(const Preprocessing& preprocessing, std::span<const std::string> available, Watchers given) {
  absl::flat_hash_set<std::string> folded;
  for (const std::string& name : available) folded.insert(absl::AsciiStrToLower(name));
  for (const Feature& feature : preprocessing.features) {
    if (!feature.distribution) continue;
    std::unique_ptr<ColumnWatcher>& own = given[feature.column];
    watched_.push_back({Encoder({.features = {feature}}), own ? std::move(own) : feature.how->watcher(feature.column),
                        !folded.contains(absl::AsciiStrToLower(feature.column))});
  }
  if (!watched_.empty()) return;
  throw InputError(
      "the model keeps no statistics of its columns. {}",
      preprocessing.features.empty() ? "Only columns that Bivy preprocesses have them." : "Train it again.");
}

std::vector<std::string> DriftCheck::columns() const {
  std::vector<std::string> names;
  for (const Watched& one : watched_) {
    if (!one.is_absent) names.push_back(one.encoder.preprocessing().features[0].column);
  }
  return names;
}

void DriftCheck::add(const data::Chunk& chunk, ThreadPool& pool) {
  rows_ += chunk.rows();
  pool.run(std::ssize(watched_), [&](int64_t index) {
    Watched& one = watched_[index];
    if (one.is_absent || !one.fault.empty()) return;
    try {
      one.encoder.encode_in_runs(chunk, false, [](const data::Chunk&, const TensorMap&) {}, nullptr, &one.counts);
      if (one.watcher) one.watcher->add(Column(chunk, one.encoder.preprocessing().features[0].column));
    } catch (const InputError& error) {
      one.fault = error.what();
    }
  });
}

Drift DriftCheck::Watched::drift() const {
  if (is_absent) return {1, "is not in the data."};
  if (!fault.empty()) return {1, "cannot be read as it was in training. " + fault};
  const Distribution& before = *encoder.preprocessing().features[0].distribution;
  const CellCounts& now = counts.at(0);
  const double missing = static_cast<double>(now.missing) / static_cast<double>(now.rows);
  Drift of_missing{std::abs(missing - before.missing)};
  if (is_drift(of_missing.distance, before.rows, now.rows)) {
    of_missing.finding = fmt::format("is missing in {:.0f}% of the rows, and in training was in {:.0f}%.",
                                     100 * missing, 100 * before.missing);
  }
  return watcher ? graver(of_missing, watcher->drift_from(before)) : of_missing;
}

std::vector<std::pair<std::string, Drift>> DriftCheck::drifts() const {
  std::vector<std::pair<std::string, Drift>> all;
  all.reserve(watched_.size());
  for (const Watched& one : watched_) all.emplace_back(one.encoder.preprocessing().features[0].column, one.drift());
  return all;
}

}  // namespace bivy::features
