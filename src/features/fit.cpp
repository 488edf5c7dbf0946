#include "features/fit.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "features/fit_column.h"
#include "features/ids.h"
#include "features/spelling.h"

namespace bivy::features {
namespace {

constexpr size_t kMostReasons = 5;

void require_column(std::span<const std::string> names, const std::string& name, std::string_view use) {
  if (std::ranges::find(names, name) != names.end()) return;
  throw InputError("There is no column {} {}.{} The columns are {}. If the file has no header, pass --column-names.",
                   quote(name), use, did_you_mean(name, names), quote_list(names, 30));
}

void check_can_fit(const Profile& profile, const Settings& settings) {
  if (profile.rows() == 0) throw InputError("The data has no rows. Check that the files hold more than a header.");
  check_column_names(profile.names(), settings);
}

/// Throws the column's problem, or adds to `notes` what the user should know of it.
ColumnFit accepted(ColumnFit fit, const std::string& column, std::vector<std::string>& notes) {
  if (!fit.verdict.problem.empty()) throw InputError("{}", fit.verdict.problem);
  notes.insert(notes.end(), fit.notes.begin(), fit.notes.end());
  if (!fit.verdict.reason.empty()) {
    notes.push_back(fmt::format("Column {} is ignored: {}.", quote(column), fit.verdict.reason));
  }
  return fit;
}

/// Whether values that the tally dropped or undercounted may hold a good part of the rows that the vocabulary should.
bool vocabulary_is_in_doubt(const ColumnProfile& column, const ColumnSettings& given) {
  const int64_t places =
      given.max_vocabulary.value_or(given.encoding == Encoding::Hash ? 0 : FitOptions().max_vocabulary);
  if (is_nearly_unique(column) && !given.kind) return false;
  const int64_t error = column.values.error();
  int64_t certain = 0;
  column.values.for_each([&](std::string_view /*value*/, int64_t count) { certain += count > error ? 1 : 0; });
  return (places - certain) * error * 20 > column.present();
}

}  // namespace

void check_column_names(std::span<const std::string> names, const Settings& settings) {
  if (!settings.label.empty()) require_column(names, settings.label, "for --label");
  if (!settings.weight.empty()) require_column(names, settings.weight, "for the sample weights");
  if (settings.is_label(settings.weight)) {
    throw InputError("Column {} cannot be both the label and the weight. Choose another for one.",
                     quote(settings.weight));
  }
  const std::string exposure = settings.objective ? settings.objective->exposure : "";
  if (!exposure.empty() && (settings.is_label(exposure) || exposure == settings.weight)) {
    throw InputError("Column {} is the exposure, and cannot be a label or the weight too. Leave one out.",
                     quote(exposure));
  }
  for (const std::string& extra : settings.extra_labels) {
    if (extra == settings.label || std::ranges::count(settings.extra_labels, extra) > 1) {
      throw InputError("Column {} is given twice as a label. Give it once.", quote(extra));
    }
  }
  for (const auto& entry : settings.columns) require_column(names, entry.first, "for the settings under columns");
}

Fitted fit(const Profile& profile, const Settings& settings, const FitOptions& options,
           const Associations& associations) {
  check_can_fit(profile, settings);
  if (settings.label.empty()) {
    throw InputError("Name the column to predict with --label. The columns are {}.", quote_list(profile.names(), 30));
  }
  std::vector<ColumnFit> fits = fit_columns(profile, Judge(profile, settings, associations), settings, options);
  Fitted fitted;
  std::vector<std::string> reasons;
  std::map<std::string, Label> labels;
  for (size_t i = 0; i < fits.size(); ++i) {
    ColumnFit one = accepted(std::move(fits[i]), profile.columns()[i].name, fitted.notes);
    if (one.feature) fitted.preprocessing.features.push_back(std::move(*one.feature));
    if (one.label) labels[one.label->column] = *one.label;
    if (one.weight) fitted.preprocessing.weight = std::move(one.weight);
    if (!one.verdict.reason.empty() && reasons.size() < kMostReasons) reasons.push_back(fitted.notes.back());
  }
  fitted.preprocessing.label = labels[settings.label];
  for (const std::string& extra : settings.extra_labels) fitted.preprocessing.extra_labels.push_back(labels[extra]);
  if (fitted.preprocessing.features.empty()) {
    reasons.emplace_back("Add a column whose values vary and repeat, or set a column's kind.");
    throw InputError("There is no usable feature beside the label. {}", fmt::join(reasons, " "));
  }
  return fitted;
}

Categories undercounted_categories(const Profile& profile, const Settings& settings) {
  constexpr int64_t kMostValuesCounted = int64_t{1} << 22;
  const Judge judge(profile, settings);
  Categories categories;
  for (const ColumnProfile& column : profile.columns()) {
    const ColumnSettings given = settings.of(column.name);
    if (column.values.exact() || given.encoding == Encoding::Keyed) continue;
    const bool is_in_doubt = vocabulary_is_in_doubt(column, given);
    if ((!column.lost_room && !is_in_doubt) || judge.judge(column, given.kind).kind != kCategory) continue;
    // With room to spare, since the number of values is an estimate.
    categories[column.name] = is_in_doubt ? column.values.distinct() * 5 / 4 : 0;
  }
  for (auto& [name, room] : categories) room = std::min(room, kMostValuesCounted / std::ssize(categories));
  return categories;
}

std::optional<RowGroups> row_groups(const Profile& profile, const Settings& settings, const Associations& associations,
                                    const Preprocessing& model) {
  const Judge judge(profile, settings, associations);
  std::optional<RowGroups> groups;
  double best_agreement = 0;
  for (const ColumnProfile& column : profile.columns()) {
    const ColumnSettings given = settings.of(column.name);
    const bool is_to_be_learnt = given.encoding || given.min_count || given.max_vocabulary || given.buckets ||
                                 (model.features.size() == 1 && model.features[0].column == column.name);
    if (is_to_be_learnt || settings.is_label(column.name) || is_nearly_unique(column)) continue;
    const int64_t enough_rows = judge.judge(column, given.kind).rare.enough_rows;
    const Association association = judge.association_of(column);
    const bool rows_are_unrelated = association.same + (2 * association.error) < 0.1;
    if (enough_rows == 0 || rows_are_unrelated || (groups && association.same <= best_agreement)) continue;
    best_agreement = association.same;
    groups = {column.name};
    for (auto& [value, count] : column.values.commonest(enough_rows)) groups->common.push_back(std::move(value));
  }
  return groups;
}

FittedForNetwork fit_for_network(const Profile& profile, const Settings& settings, bool knows_classes) {
  check_can_fit(profile, settings);
  const Judge judge(profile, settings);
  FittedForNetwork fitted;
  for (const ColumnProfile& column : profile.columns()) {
    ColumnFit one = fit_column(column, judge, settings, kForNetwork);
    if (settings.is_label(column.name) && !settings.extra_labels.empty()) {
      fitted.are_all_binary = fitted.are_all_binary && one.label && one.label->task == Task::Binary;
      continue;
    }
    if (column.name == settings.label) {
      fitted.label = one.label;
      fitted.numbers_classes = one.verdict.kind == kCategory;
      if (!fitted.numbers_classes || knows_classes) continue;
    }
    one = accepted(std::move(one), column.name, fitted.notes);
    if (one.feature) fitted.features.push_back(std::move(*one.feature));
    if (one.weight) fitted.weight = std::move(one.weight);
  }
  return fitted;
}

}  // namespace bivy::features
