#pragma once

#include <optional>
#include <string>
#include <vector>

#include "features/verdict.h"

// Fitting one column in its role. A problem is reported, not thrown, so that `inspect` can go on.
namespace bivy::features {

struct ColumnFit {
  Verdict verdict;
  /// At most one of these is set, and none when the column is ignored or has a problem.
  std::optional<Feature> feature;
  std::optional<Label> label;
  std::optional<Weight> weight;
  std::vector<std::string> notes;
};

/// Fits it as the label, the weight or a feature, whichever the settings make it.
ColumnFit fit_column(const ColumnProfile& column, const Judge& judge, const Settings& settings,
                     const FitOptions& options);

ColumnFit fit_label(const ColumnProfile& column, const Judge& judge, const ColumnSettings& given);
ColumnFit fit_weight(const ColumnProfile& column, const Judge& judge);

/// Whether the values are true and false in various spellings. Letters such as N, F and T may be codes instead.
bool are_booleans(const std::vector<Tally::Entry>& entries);
std::vector<Tally::Entry> with_booleans_folded(const std::vector<Tally::Entry>& entries);

}  // namespace bivy::features
