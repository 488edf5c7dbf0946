#include "cli/tables_text.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/text.h"

namespace bivy::cli {
namespace {

using Cells = std::vector<std::string>;

/// The first column is flush left, and the rest right.
std::string in_columns(const std::vector<Cells>& lines) {
  std::vector<size_t> widths(lines.at(0).size());
  for (const Cells& cells : lines) {
    for (size_t i = 0; i < cells.size(); ++i) widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string text;
  for (const Cells& cells : lines) {
    text += fmt::format("{:<{}}", cells[0], widths[0]);
    for (size_t i = 1; i < cells.size(); ++i) text += fmt::format("  {:>{}}", cells[i], widths[i]);
    text += '\n';
  }
  return text;
}

std::string cell_of(std::optional<double> figure) {
  if (!figure) return "";
  return std::abs(*figure) < 1000 ? fmt::format("{:.4f}", *figure) : fmt::format("{:.6g}", *figure);
}

/// Only a name that quoting would change needs it.
std::string plainly(const std::string& name) {
  return !name.empty() && quote(name) == '"' + name + '"' ? name : quote(name);
}

std::string label_text(const models::Metrics& metrics) {
  const char* const baseline = !metrics.popularity.empty() ? "popularity" : !metrics.constant.empty() ? "constant" : "";
  std::vector<Cells> lines = {{"", "model", baseline}};
  for (const auto& [name, title, direction] : models::known_metrics()) {
    if (metrics.value(name))
      lines.push_back({std::string(name), cell_of(metrics.value(name)), cell_of(metrics.of_baseline(name))});
  }
  std::string text = "\n" + in_columns(lines);
  const Cells keys = {"threshold", "flagged", "precision", "recall", "f1"};
  lines = {keys};
  for (const Json& line : metrics.in_full().value("thresholds", Json::array())) {
    Cells& cells = lines.emplace_back();
    for (const std::string& key : keys) cells.push_back(cell_of(line.at(key).get<double>()));
  }
  return lines.size() > 1 ? text + "\n" + in_columns(lines) : text;
}

}  // namespace

std::string metrics_text(const std::vector<models::Metrics::Named>& all) {
  std::vector<Cells> lines = {{"", "rows"}};
  for (const auto& [name, metrics] : all) lines.push_back({plainly(name), with_commas(metrics.rows)});
  for (const models::Metric& metric : models::known_metrics()) {
    if (std::ranges::none_of(all, [&](const auto& one) { return one.metrics.value(metric.name).has_value(); }))
      continue;
    lines[0].emplace_back(metric.name);
    for (size_t i = 0; i < all.size(); ++i) lines[i + 1].push_back(cell_of(all[i].metrics.value(metric.name)));
  }
  return in_columns(lines);
}

std::string evaluation_text(const models::Metrics& metrics) {
  std::string text = fmt::format("{}: {}\n", counted(metrics.rows, "row"), metrics.text());
  if (metrics.labels.empty() && !metrics.values.empty()) text += label_text(metrics);
  if (metrics.labels.empty()) return metrics.groups.empty() ? text : text + "\n" + metrics_text(metrics.groups);
  for (const auto& [name, one] : metrics.labels) {
    text += fmt::format("\nLabel {}:\n{}", quote(name), label_text(one));
    std::vector<models::Metrics::Named> groups;
    for (const auto& [value, of_group] : metrics.groups) {
      const auto own = std::ranges::find(of_group.labels, name, &models::Metrics::Named::name);
      if (own != of_group.labels.end()) groups.push_back({value, own->metrics});
    }
    if (!groups.empty()) text += "\n" + metrics_text(groups);
  }
  return text;
}

std::string importance_text(const models::Importance& importance) {
  std::vector<Cells> lines = {{"column", "importance"}};
  for (const auto& [column, size] : importance) lines.push_back({plainly(column), cell_of(size)});
  return in_columns(lines);
}

}  // namespace bivy::cli
