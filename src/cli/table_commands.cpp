#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <csignal>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/comparing.h"
#include "cli/progress.h"
#include "cli/stop_signals.h"
#include "cli/table_work.h"
#include "cli/tables_text.h"
#include "features/inspect.h"
#include "launch/this_program.h"
#include "train/jobs/site_check.h"
#include "train/options/needs.h"

namespace bivy::cli {
namespace {

/// Gives what `work(open_engine, observer)` does, with its progress on the terminal.
template <typename Work>
auto watched_in_shell(const Work& work) {
  StopSignals signals({SIGINT, SIGTERM, SIGHUP});
  Progress progress;
  const auto open_engine = [](const train::Job& of_workers) {
    return launch::open_engine(train::needs_of(of_workers, launch::this_program()));
  };
  return work(open_engine, train::Observer{.note = [&](std::string_view text) { progress.message(text); },
                                           .progress = [&](const train::Status& status) { progress.update(status); },
                                           .wants_stop = [&] { return signals.received(); }});
}

train::Applied apply_from_shell(const std::string& run, const train::Job& job, const train::Apply& order) {
  return watched_in_shell(std::bind_front(apply_to_table, run, job, order));
}

std::string line_of(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n"; }

void write_table(const std::string& run, const train::Job& job, const train::Apply& order) {
  fmt::println(stderr, "Wrote {} to {}.", counted(apply_from_shell(run, job, order).rows, "row"), order.out);
}

}  // namespace

void predict_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                     const std::string& out) {
  write_table(run, job, {.task = train::Apply::Task::Predict, .keep = keep, .out = out});
}

void transform_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                       const std::string& out) {
  write_table(run, job, {.task = train::Apply::Task::Transform, .keep = keep, .out = out});
}

void evaluate_command(const std::string& run, const train::Job& job, const std::string& by, bool as_json) {
  const models::Metrics metrics = *apply_from_shell(run, job, {.task = train::Apply::Task::Evaluate, .by = by}).metrics;
  fmt::print("{}", as_json ? line_of(metrics.in_full()) : evaluation_text(metrics));
}

void explain_command(const std::string& run, const train::Job& job, const std::vector<std::string>& keep,
                     const std::string& out, bool as_json) {
  if (out.empty() && !keep.empty()) throw InputError("--keep copies columns into a file. Pass --out too.");
  const train::Applied applied =
      apply_from_shell(run, job, {.task = train::Apply::Task::Explain, .keep = keep, .out = out});
  if (!out.empty()) fmt::println(stderr, "Wrote {} to {}.", counted(applied.rows, "row"), out);
  fmt::print("{}",
             as_json ? line_of(models::importance_json(applied.importance)) : importance_text(applied.importance));
}

void recommend_command(const std::string& run, const train::Job& job, const train::Recommending& wanted) {
  fmt::println(stderr, "{}", watched_in_shell(std::bind_front(train::recommend, run, job, wanted)));
}

void drift_command(const std::string& run, const train::Job& job, bool as_json) {
  const Json drift = watched_in_shell(
      [&](const auto& /*open_engine*/, const train::Observer& observer) { return drift_of(run, job, observer); });
  if (as_json) {
    fmt::print("{}", line_of(drift));
    return;
  }
  for (const Json& column : drift["drifted"]) fmt::println("{}", column["finding"].get<std::string>());
  if (drift["drifted"].empty()) fmt::println("Nothing has drifted in {}.", counted(drift["rows"], "row"));
}

int compare_command(const std::vector<std::string>& runs, const train::Job& job, bool publishes, bool as_json) {
  const Json comparison = watched_in_shell(std::bind_front(compare_runs, runs, job, publishes));
  std::vector<models::Metrics::Named> all;
  for (const Json& run : comparison["runs"]) all.push_back({run["run"], models::Metrics::from_json(run)});
  const std::string best = fmt::format(
      "By {}, the best is {}.{}", comparison["metric"].get<std::string>(), comparison["best"].get<std::string>(),
      job.texts("data").empty() ? " Each was validated on its own rows: pass --data to score all on the same." : "");
  fmt::print("{}", as_json ? line_of(comparison)
                           : fmt::format("{}\n{}\n", metrics_text(all), comparison.value("verdict", best)));
  return comparison.value("published", true) ? 0 : 1;
}

int check_command(const train::Texts& data, const train::Job& job, bool as_json) {
  const train::SiteReport report = watched_in_shell(std::bind_front(train::check_site, data, job));
  fmt::print("{}", as_json ? line_of(report.to_json()) : report.text() + "\n");
  return report.passed() ? 0 : 1;
}

void inspect_command(train::Job job, bool as_json) {
  const Json inspection = inspect_table(std::move(job), tell);
  fmt::print("{}", as_json ? inspection.dump() + "\n" : features::inspection_text(inspection));
}

}  // namespace bivy::cli
