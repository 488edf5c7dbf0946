#include "train/report/model_sections.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "train/report/html.h"
#include "train/report/plot.h"

namespace bivy::train {
namespace {

constexpr size_t kMostRowsShown = 25;

std::string figure_or_blank(std::optional<double> figure) { return figure ? fmt::format("{:.5g}", *figure) : ""; }

std::string confusion(const std::vector<std::vector<double>>& counts, const std::vector<std::string>& classes) {
  const auto name = [&](size_t i) { return classes.size() == counts.size() ? escaped(classes[i]) : std::to_string(i); };
  std::string rows = "<tr><th></th>";
  for (size_t i = 0; i < counts.size(); ++i) rows += fmt::format("<th>{}</th>", name(i));
  for (size_t i = 0; i < counts.size(); ++i) {
    rows += fmt::format("</tr>\n<tr><th>{}</th>", name(i));
    const double total = std::reduce(counts[i].begin(), counts[i].end());
    for (const double count : counts[i]) {
      rows += fmt::format(R"html(<td style="background:rgb(47 126 216/{:.2f})">{}</td>)html",
                          total > 0 ? 0.6 * count / total : 0,
                          count >= 1000 && count < 1e6 ? with_commas(std::llround(count)) : short_number(count));
    }
  }
  return fmt::format(
      R"(<figure><figcaption><b>Confusion</b> <span class="soft">a row for each true class</span></figcaption>)"
      R"(<table class="confusion">{}</tr></table></figure>)",
      rows);
}

std::string metrics_table(const models::Metrics& metrics) {
  const models::MetricValues& popularity = metrics.popularity;
  const char* const baseline = !popularity.empty() ? "Popularity" : !metrics.constant.empty() ? "A constant" : "";
  std::string rows = html::row({"", "The model", baseline}, "th");
  for (const auto& [name, title, direction] : models::known_metrics()) {
    if (!metrics.value(name)) continue;
    rows += html::row(
        {std::string(title), figure_or_blank(metrics.value(name)), figure_or_blank(metrics.of_baseline(name))});
  }
  return html::table("metrics", rows);
}

std::string thresholds_table(const Json& thresholds) {
  std::string rows = html::row({"Threshold", "Flagged", "Precision", "Recall", "F1"}, "th");
  for (const Json& line : thresholds) {
    if (line["flagged"] == 0) continue;
    rows += html::row({fmt::format("{:.3g}", line["threshold"].get<double>()),
                       fmt::format("{:.1f}%", 100 * line["flagged"].get<double>()),
                       fmt::format("{:.3f}", line["precision"].get<double>()),
                       fmt::format("{:.3f}", line["recall"].get<double>()),
                       fmt::format("{:.3f}", line["f1"].get<double>())});
  }
  return html::table("thresholds", rows);
}

std::string quality_of(const models::Metrics& metrics, const std::vector<std::string>& classes) {
  using Style = Plot::Series::Style;
  const Json charts = metrics.charts.empty() ? Json::object() : Json::from_cbor(metrics.charts);
  const Plot::Series diagonal{"", {{0, 0}, {1, 1}}, Style::Guide};
  const auto points = [&](const char* key) { return charts[key].get<std::vector<Point>>(); };
  std::string parts = metrics_table(metrics);
  if (charts.contains("thresholds")) parts += thresholds_table(charts["thresholds"]);
  if (charts.contains("confusion")) parts += confusion(charts["confusion"], classes);
  if (charts.contains("precision_recall")) {
    const double of_constant = points("precision_recall").back()[1];
    parts += Plot{"Precision and recall",
                  "recall",
                  "precision",
                  {{"", {{0, of_constant}, {1, of_constant}}, Style::Guide}, {"", points("precision_recall")}}}
                 .html();
  }
  if (charts.contains("roc")) {
    parts += Plot{"ROC", "false positive rate", "true positive rate", {diagonal, {"", points("roc")}}}.html();
  }
  if (charts.contains("calibration")) {
    parts += Plot{"Calibration",
                  "predicted probability",
                  "how often it was so",
                  {diagonal, {"", points("calibration"), Style::LineAndDots}}}
                 .html();
  }
  if (charts.contains("residuals")) {
    const auto [least, most] = std::ranges::minmax(points("residuals"));
    parts += Plot{"Residuals, of a sample",
                  "predicted",
                  "actual less predicted",
                  {{"", points("residuals"), Style::Dots}, {"", {{least[0], 0}, {most[0], 0}}, Style::Guide}},
                  {},
                  570,
                  300}
                 .html();
  }
  return html::figures(parts);
}

std::string validation_sections(const Story& story) {
  if (!story.progress.valid) return "";
  const models::Metrics& valid = *story.progress.valid;
  const auto classes_of = [&](const std::string& column) {
    const auto label = std::ranges::find(story.labels, column, &features::Label::column);
    return (label == story.labels.end() ? story.labels.at(0) : *label).classes;
  };
  const std::string when = story.trials.empty() ? ", at step " + with_commas(story.progress.valid_step) : "";
  if (valid.labels.empty()) return html::section("Validation" + when, quality_of(valid, classes_of("")));
  std::string sections;
  for (const auto& [column, metrics] : valid.labels) {
    sections += html::section("Validation of " + escaped(column) + when, quality_of(metrics, classes_of(column)));
  }
  return sections;
}

std::string importance_table(const models::Importance& importance) {
  if (importance.empty() || !std::isnormal(importance[0].second)) return "";
  std::string rows;
  for (const auto& [column, size] : std::span(importance).first(std::min(importance.size(), kMostRowsShown))) {
    const std::string bar = fmt::format(R"(<div class="bar"><i class="c0" style="width:{:.1f}%"></i></div>)",
                                        100 * size / importance[0].second);
    rows += html::row({escaped(column), bar, short_number(size)});
  }
  return R"(<p class="soft">How far each column moves the raw output on average, over made-up rows whose columns are spread as in training.</p>)" +
         html::table("importance", rows);
}

std::string trials_table(const Story& story) {
  if (story.trials.empty()) return "";
  const models::Metric& metric = models::metric_named(*story.job.text("metric"));
  const auto rank = [&](size_t index) {
    const TrialSummary& trial = story.trials[index];
    const std::optional<double> score = trial.all_folds ? trial.all_folds : trial.first_fold;
    return std::tuple(-trial.share, !trial.all_folds, score ? -metric.direction * *score : INFINITY);
  };
  std::vector<size_t> order(story.trials.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, rank);
  // The first has the job's own options, which the others are to be judged against.
  const auto shown_end = order.begin() + static_cast<int64_t>(std::min(order.size(), kMostRowsShown));
  order.erase(std::remove_if(shown_end, order.end(), [](size_t index) { return index > 0; }), order.end());

  std::vector<std::string> cells = {"Trial", "In the model", fmt::format("{}, all folds", metric.title), "First fold",
                                    "Seconds"};
  for (const auto& [key, value] : story.trials[0].options) cells.push_back(key.substr(key.find('.') + 1));
  std::string rows = html::row(cells, "th");
  for (const size_t index : order) {
    const TrialSummary& trial = story.trials[index];
    cells = {index == 0 ? "1, defaults" : std::to_string(index + 1),
             trial.share > 0 ? fmt::format("{:.0f}%", 100 * trial.share) : "", figure_or_blank(trial.all_folds),
             trial.first_fold ? figure_or_blank(trial.first_fold) + (trial.was_cut ? ", cut short" : "") : "no result",
             fmt::format("{:.1f}", trial.seconds)};
    for (const auto& [key, value] : trial.options) cells.push_back(escaped(value));
    rows += html::row(cells);
  }
  return html::table("trials", rows);
}

}  // namespace

std::string model_sections(const Story& story) {
  return validation_sections(story) + html::section("What the model goes by", importance_table(story.importance)) +
         html::section(fmt::format("The best of {}", counted(std::ssize(story.trials), "trial")), trials_table(story));
}

}  // namespace bivy::train
