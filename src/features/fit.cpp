#include "features/fit.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "features/fit_column.h"

namespace bivy::features {
namespace {

constexpr size_t kMostReasons = 5;

void require_column(std::span<const std::string> names, const std::string& name, std::string_view use) {
  if (std::ranges::find(names, name) != names.end()) return;
  throw InputError("There is no column {} {}.{} The columns are {}. If the file has no header, pass --column-names.",
                   quote(name), use, did_you_mean(name, names), quote_list(names, 30));
}

}  // namespace

void check_column_names(std::span<const std::string> names, const Settings& settings) {
  if (!settings.label.empty()) require_column(names, settings.label, "for --label");
  if (!settings.weight.empty()) require_column(names, settings.weight, "for the sample weights");
  if (!settings.weight.empty() && settings.weight == settings.label) {
    throw InputError("Column {} cannot be both the label and the weight. Choose another for one.",
                     quote(settings.label));
  }
  for (const auto& entry : settings.columns) require_column(names, entry.first, "for the settings under columns");
}

Fitted fit(const Profile& profile, const Settings& settings, const FitOptions& options) {
  if (profile.rows() == 0) throw InputError("The data has no rows. Check that the files hold more than a header.");
  const std::vector<std::string> names = profile.names();
  if (settings.label.empty()) {
    throw InputError("Name the column to predict with --label. The columns are {}.", quote_list(names, 30));
  }
  check_column_names(names, settings);

  const Judge judge(profile, settings);
  Fitted fitted;
  std::vector<std::string> reasons;
  for (const ColumnProfile& column : profile.columns()) {
    ColumnFit one = fit_column(column, judge, settings, options);
    if (!one.verdict.problem.empty()) throw InputError("{}", one.verdict.problem);
    if (one.feature) fitted.preprocessing.features.push_back(std::move(*one.feature));
    if (one.label) fitted.preprocessing.label = std::move(*one.label);
    if (one.weight) fitted.preprocessing.weight = std::move(one.weight);
    if (!one.verdict.reason.empty()) {
      one.notes.push_back(fmt::format("Column {} is ignored: {}.", quote(column.name), one.verdict.reason));
      if (reasons.size() < kMostReasons) reasons.push_back(one.notes.back());
    }
    fitted.notes.insert(fitted.notes.end(), one.notes.begin(), one.notes.end());
  }
  if (fitted.preprocessing.features.empty()) {
    reasons.emplace_back("Add a column whose values vary and repeat, or set a column's kind.");
    throw InputError("There is no usable feature beside the label. {}", fmt::join(reasons, " "));
  }
  return fitted;
}

}  // namespace bivy::features
