#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "train/options/defaults.h"
#include "train/report/story.h"

namespace bivy::train {
namespace {

std::optional<Remark> against_constant(const Story& story) {
  const std::optional<double> gain = story.progress.valid ? story.progress.valid->gain_over_constant() : std::nullopt;
  if (!gain) return std::nullopt;
  if (*gain < models::kLeastGainOverConstant) {
    return Remark{"constant", Remark::Tone::Bad,
                  "The model is no better than a constant. Check that the columns can tell the label, and that each "
                  "row has its own label."};
  }
  return Remark{"constant", Remark::Tone::Good,
                fmt::format("The model is better than a constant: its validation loss is {:.0f}% lower.", 100 * *gain)};
}

std::optional<Remark> overfitting(const Story& story) {
  const auto curve = story.validation.find("loss");
  if (curve == story.validation.end() || curve->second.points().size() < 2) return std::nullopt;
  const std::vector<Point>& points = curve->second.points();
  const Point best = *std::ranges::min_element(points, {}, [](const Point& point) { return point[1]; });
  const double rise = (points.back()[1] / best[1]) - 1;
  if (best[1] <= 0 || rise < 0.1) return std::nullopt;
  const bool has_earlier_weights = story.progress.valid_step < story.progress.step && keeps_best(story.job);
  return Remark{"overfitting", has_earlier_weights ? Remark::Tone::Doubtful : Remark::Tone::Bad,
                fmt::format("Training overfitted: the validation loss has risen by {:.0f}% since step {}. {}",
                            100 * rise, with_commas(std::llround(best[0])),
                            has_earlier_weights
                                ? "The model has the weights from before that. More rows, or `bivy tune`, may help."
                                : "The model has the last weights. Pass --keep-best, to keep the best.")};
}

/// One column that does nearly all the work of a model that is nearly perfect.
std::optional<Remark> leak(const Story& story) {
  const std::optional<double> gain = story.progress.valid ? story.progress.valid->gain_over_constant() : std::nullopt;
  if (story.importance.size() < 2 || gain.value_or(0) < 0.95) return std::nullopt;
  const auto& [column, importance] = story.importance[0];
  if (importance < 5 * story.importance[1].second) return std::nullopt;
  return Remark{"leak", Remark::Tone::Doubtful,
                fmt::format("Column {} may leak the label: it alone makes the model nearly perfect. If it is not known "
                            "until the label is, train again with --ignore for it.",
                            quote(column))};
}

}  // namespace

std::vector<Remark> remarks(const Story& story) {
  std::vector<Remark> all;
  for (const auto judge : {against_constant, leak, overfitting}) {
    if (std::optional<Remark> remark = judge(story)) all.push_back(std::move(*remark));
  }
  return all;
}

}  // namespace bivy::train
