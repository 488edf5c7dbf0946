#include "train/report/page.h"

#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <cmath>

#include "base/text.h"
#include "data/storage/storage.h"
#include "train/options/defaults.h"
#include "train/report/html.h"
#include "train/report/model_sections.h"
#include "train/report/plot.h"
#include "train/report/style.h"

namespace bivy::train {
namespace {

using enum Plot::Series::Style;
using html::figures;
using html::row;
using html::section;
using html::table;

constexpr size_t kMostColumns = 500;
constexpr int kWide = 570;

std::string duration_text(double seconds) {
  return seconds < 120    ? fmt::format("{:.1f} s", seconds)
         : seconds < 7200 ? fmt::format("{:.0f} min", seconds / 60)
                          : fmt::format("{:.1f} h", seconds / 3600);
}

std::string title_of(std::string_view metric) { return std::string(models::metric_named(metric).title); }

std::string verdict_lines(const Story& story) {
  constexpr std::array kClasses = {"done", "stopped", "failed"};
  std::string lines =
      story.error.empty() ? "" : fmt::format(R"(<p class="verdict failed">{}</p>)", escaped(story.error));
  for (const auto& [id, tone, text] : remarks(story)) {
    lines += fmt::format(R"(<p class="verdict {}" id="{}">{}</p>)", kClasses.at(static_cast<size_t>(tone)), id,
                         escaped(text));
  }
  return lines;
}

std::string headline(const Story& story) {
  std::string tiles;
  const auto tile = [&](std::string_view name, std::string_view value) {
    tiles += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  const Progress& progress = story.progress;
  for (const auto& [key, name] :
       {std::pair("auc", "AUC"), {"accuracy", "accuracy"}, {"rmse", "RMSE"}, {"loss", "loss"}}) {
    const bool has_it = progress.valid && (progress.valid->values.contains(key) || std::string_view(key) == "loss");
    if (has_it) tile(fmt::format("Validation {}", name), short_number(*progress.valid->value(key)));
  }
  if (!progress.valid && !story.loss.points().empty())
    tile("Training loss", short_number(story.loss.points().back()[1]));
  const bool has_end = story.status == "running" && story.last_step > 0;
  tile(has_end ? "Steps, of " + with_commas(story.last_step) : "Steps", with_commas(progress.step));
  if (story.trials.empty()) tile("Rows a second", with_commas(std::llround(story.rows_per_second)));
  tile("Time", duration_text(story.now - story.began));
  tile("Parameters", short_number(static_cast<double>(story.parameters)));

  const Job& job = story.job;
  Texts files = job.texts("data");
  for (std::string& path : files) path = std::string(data::base_name(path.substr(0, path.find_last_not_of('/') + 1)));
  const std::chrono::sys_seconds now(std::chrono::seconds(static_cast<int64_t>(story.now)));
  return fmt::format(
      R"(<h1>{0} <span class="status {1}">{1}</span></h1><p class="soft">{2} on {3}. {4}{5}, {6}, batch {7}. Written {8:%F %T} UTC.</p><dl>{9}</dl>)"
      "{10}",
      escaped(story.name), story.status, escaped(data::base_name(job.text("model").value_or(""))),
      escaped(quote_list(files, 2)), counted(*job.integer("workers"), "worker"),
      job.servers() > 0 ? " and " + counted(job.servers(), "server") : "", *job.text("strategy"),
      with_commas(job.integer("batch").value_or(0)), now, tiles, verdict_lines(story));
}

std::string curves(const Story& story) {
  if (story.job.tunes()) return "";
  Plot loss{"Loss", "step", "", {{"training", story.loss.points()}}, {}, kWide};
  Plot others{"Validation", "step", "", {}, {}, kWide};
  for (const auto& [key, curve] : story.validation) {
    const std::string metric = *story.job.text("metric");
    const bool is_drawn = metric == "loss" ? key == "auc" || key == "accuracy" || key == "rmse" : key == metric;
    if (key == "loss") {
      loss.series.push_back({"validation", curve.points(), LineAndDots});
    } else if (is_drawn) {
      others.series.push_back({title_of(key), curve.points(), LineAndDots});
    }
  }
  if (story.progress.valid && story.progress.valid_step < story.progress.step && keeps_best(story.job)) {
    loss.marks = others.marks = {{static_cast<double>(story.progress.valid_step), "kept"}};
  }
  return figures(loss.html() + others.html());
}

std::string workers(const Story& story) {
  std::string rows;
  for (const auto& [id, worker] : story.times) {
    const auto& [name, time] = worker;
    if (time.seconds <= 0) continue;
    std::string bar;
    std::vector<std::string> shares;
    for (const double seconds : {time.compute(), time.network, time.input}) {
      const double share = std::max(0.0, 100 * seconds / time.seconds);
      bar += fmt::format(R"(<i class="c{}" style="width:{:.1f}%"></i>)", shares.size(), share);
      shares.push_back(fmt::format("{:.0f}%", share));
    }
    rows += row({escaped(name), R"(<div class="bar">)" + bar + "</div>", shares[0], shares[1], shares[2]});
  }
  if (story.job.tunes()) return "";
  std::string verdict = fmt::format(R"(<p class="verdict c0" id="bottleneck">{}</p>)", escaped(bottleneck(story)));
  if (rows.empty()) return verdict;
  return verdict +
         table("times", row({"", "", R"(<span class="key c0">Compute</span>)", R"(<span class="key c1">Network</span>)",
                             R"(<span class="key c2">Input</span>)"},
                            "th") +
                            rows);
}

std::string timeline(const Story& story) {
  const double unit = story.now - story.began > 600 ? 60 : 1;
  const auto since = [&](double time) { return std::clamp(time - story.began, 0.0, story.now - story.began) / unit; };
  std::vector<Point> line = {{0, 0}};
  for (const auto& [time, count] : story.workers)
    line.insert(line.end(), {{since(time), line.back()[1]}, {since(time), count}});
  line.push_back({since(story.now), line.back()[1]});
  Plot plot{"Workers that are training",
            unit == 1 ? "seconds" : "minutes",
            "",
            {{"", line}},
            {},
            2 * kWide,
            150,
            /*counts=*/true};
  std::string rows;
  for (const auto& [time, text] : story.events) {
    plot.marks.push_back({since(time), std::to_string(plot.marks.size() + 1)});
    rows += row({plot.marks.back().label, duration_text(since(time) * unit), escaped(text)});
  }
  return plot.html() + table("events", rows);
}

std::string columns(const Story& story) {
  std::string rows;
  for (const auto& [name, kind, treatment] :
       std::span(story.columns).first(std::min(story.columns.size(), kMostColumns))) {
    rows += row({escaped(name), escaped(kind), escaped(treatment)});
  }
  if (story.columns.size() > kMostColumns)
    rows += row({fmt::format("and {} more", story.columns.size() - kMostColumns), "", ""});
  return rows.empty() ? "" : table("columns", row({"Column", "Kind", "Treatment"}, "th") + rows);
}

}  // namespace

std::string report_page(const Story& story) {
  return fmt::format(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
{}<title>{}: {}</title><style>{}</style></head><body>
{}
{}{}{}{}{}</body></html>
)",
      story.status == "running" ? R"(<meta http-equiv="refresh" content="5">)" : "", escaped(story.name), story.status,
      kReportStyle, headline(story), model_sections(story), section("Training", curves(story)),
      section("Where each worker's time went", workers(story)), section("Timeline", timeline(story)),
      section("Columns", columns(story)));
}

}  // namespace bivy::train
