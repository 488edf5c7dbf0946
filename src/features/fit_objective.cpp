#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "features/fit_column.h"

namespace bivy::features {
namespace {

constexpr int64_t kLabelIntervals = 1000;

/// The deviation of a normal distribution that has the same quartiles. Outliers do not move it.
double robust_deviation(const std::vector<double>& quantiles, double deviation) {
  constexpr double kQuartilesOfNormal = 1.349;
  const double between = quantiles[kLabelIntervals * 3 / 4] - quantiles[kLabelIntervals / 4];
  return between > 0 ? between / kQuartilesOfNormal : deviation;
}

}  // namespace

void fit_objective(const ColumnProfile& column, const Settings& settings, ColumnFit& fit) {
  Label& label = *fit.label;
  const Moments moments = fit.verdict.values.moments();
  const std::vector<double> quantiles = fit.verdict.values.quantiles(kLabelIntervals);
  const double median = quantiles[kLabelIntervals / 2];
  label.is_never_negative = moments.min >= 0;
  Objective& objective = label.objective = settings.objective.value_or(Objective());
  if (objective.loss == Loss::Squared) return;

  if (objective.deviance_power() || objective.loss == Loss::Listwise) {
    if (column.negative && !settings.skips_bad_rows) {
      fit.verdict.problem =
          objective.loss == Loss::Listwise
              ? fmt::format("{}, but a relevance must be 0 or more. Make the lowest 0.", holds(column, column.negative))
              : fmt::format("{}, but the loss {} is for amounts that are not negative. Choose another --loss.",
                            holds(column, column.negative), name_of(objective.loss));
    }
    // It is only scaled, so that 0 stays 0.
    label.scale = moments.mean > 0 ? moments.mean : label.scale;
    label.mean = 0;
    // A score only puts rows in order, and may be any number.
    if (objective.loss == Loss::Listwise) std::tie(label.scale, label.is_never_negative) = std::pair(1, false);
    return;
  }
  label.mean = median;
  label.scale = robust_deviation(quantiles, label.scale);
  constexpr double kUsualDelta = 0.25;
  objective.delta = objective.delta > 0 ? objective.delta / label.scale : kUsualDelta;
  for (const double level : objective.quantiles) {
    objective.overall_quantiles.push_back((quantiles[std::llround(level * kLabelIntervals)] - median) / label.scale);
  }
}

}  // namespace bivy::features
