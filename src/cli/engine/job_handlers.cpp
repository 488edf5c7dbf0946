#include <fmt/format.h>

#include <sstream>
#include <utility>

#include "base/text.h"
#include "cli/commands.h"
#include "cli/comparing.h"
#include "cli/engine/handlers.h"
#include "cli/progress.h"
#include "cli/table_work.h"
#include "cli/train_flags.h"
#include "launch/this_program.h"
#include "train/jobs/detached.h"
#include "train/jobs/recommending.h"
#include "train/jobs/site_check.h"
#include "train/jobs/training.h"

namespace bivy::cli::engine {
namespace {

train::Value value_of(const Json& json) {
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (std::ranges::all_of(json, &Json::is_number_integer)) return json.get<train::Integers>();
  return json.get<train::Texts>();
}

train::Job table_job_in(const Message& request) {
  train::Job job = options_in(request);
  job.set("data", request.body.at("data").get<train::Texts>(), "the data");
  return job;
}

Note notes_to(const Engine& engine) {
  return [&engine](std::string_view text) { engine.note(text); };
}

/// Sends Python what a terminal would be sent, at each flush.
class Screen : public std::stringbuf {
 public:
  explicit Screen(const Channel& channel) : channel_(&channel) {}

 protected:
  int sync() override {
    channel_->send({.body = {{"shown", str()}}});
    str("");
    return 0;
  }

 private:
  const Channel* channel_;
};

/// Python answers with an empty file, whose name says what to do.
struct Reviewer {
  std::optional<bool> operator()(int64_t step, std::string_view line) {
    if (std::exchange(asked_step, step) != step) channel->send({.body = {{"validated", line}}});
    for (const bool ends : {true, false}) {
      if (data::exists(fmt::format("{}-{}-{}", answers, step, ends ? "stop" : "go"))) return ends;
    }
    return std::nullopt;
  }

  const Channel* channel;
  std::string answers;
  int64_t asked_step = -1;
};

/// Follows a job for Python.
struct Watcher {
  Watcher(const Engine& engine, const Message& request)
      : screen(engine.channel),
        progress(stream, [columns = request.body.at("columns").get<int>()] { return columns; }),
        observer{.note = [this](std::string_view text) { progress.message(text); },
                 .progress =
                     [this, &engine](const train::Status& status) {
                       // Python reads nothing while it waits for a generator.
                       if (engine.channel.is_clear()) progress.update(status);
                     },
                 .wants_stop = engine.wants_stop,
                 .pull =
                     [&engine](const train::Pull& pull) {
                       engine.channel.send({.body = {{"pull", {pull.path, pull.first, pull.count, pull.unit}}}});
                     }} {
    if (request.body.contains("answers")) observer.review = Reviewer{&engine.channel, request.body.at("answers")};
    if (!request.body.value("reads_again", false)) return;
    observer.read_again = [&engine](const std::string& path) { engine.channel.send({.body = {{"read_again", path}}}); };
  }

  Screen screen;
  std::ostream stream{&screen};
  Progress progress;
  train::Observer observer;
};

train::Applied apply_for_python(Engine& engine, const Message& request, const train::Apply& order) {
  Watcher watcher(engine, request);
  const auto open_engine = [&](const train::Job& job) { return engine_for(engine, request, job); };
  return apply_to_table(request.body.at("model"), table_job_in(request), order, open_engine, watcher.observer);
}

Json to_json(const train::Estimate& estimate) {
  return {{"parameters", estimate.parameters},     {"batch", estimate.batch},
          {"workers", estimate.workers},           {"state_bytes", estimate.state_bytes},
          {"step_bytes", estimate.step_bytes},     {"sent_bytes", estimate.sent_bytes},
          {"step_seconds", estimate.step_seconds}, {"text", estimate.text()}};
}

}  // namespace

train::Job options_in(const Message& request) {
  const std::string place = request.body.at("do");
  train::Job job;
  for (const Json& option : request.body.at("options")) {
    job.set(option.at(0).get<std::string>(), value_of(option.at(1)), place);
  }
  return job;
}

Message train_model(Engine& engine, const Message& request) {
  train::Job job = assemble_job(request.body.at("data"), options_in(request));
  if (!job.text("out")) {
    if (job.flag("resume")) throw InputError("resume needs the folder of the run to continue. Pass it as out.");
    if (job.flag("detach")) throw InputError("detach needs a run folder that the cluster sees. Pass it as out.");
    job.set("out", request.body.at("spare_folder").get<std::string>());
  }
  if (request.body.at("tunes")) make_tuning(job);
  if (request.body.contains("answers")) {
    if (job.flag("detach") || job.tunes() || job.number("valid") == 0) {
      throw InputError("on_validation needs a job that validates, and that is neither detached nor tuned.");
    }
    if (!job.streams()) job.fill("valid", 0.1);
  }
  job.check();

  Watcher watcher(engine, request);
  Progress& progress = watcher.progress;
  const train::Observer& observer = watcher.observer;
  if (job.flag("detach")) {
    progress.message(submitted_text(job, train::submit_job(job, launch::this_program(), observer)));
    return {.body = {{"out", *job.text("out")}}};
  }
  const train::Outcome outcome = train::run_job(job, *engine_for(engine, request, job), observer);
  progress.finish();
  if (outcome.estimate) return {.body = {{"estimate", to_json(*outcome.estimate)}}};
  progress.message(outcome_text(outcome, *job.text("out")));
  if (outcome.stopped) {
    throw Error("the job was told to stop, and did after {}. Train again with out={} and resume=True to continue.",
                counted(outcome.progress.step, "step"), Json(*job.text("out")).dump());
  }
  return {.body = {{"out", *job.text("out")}}};
}

Message predict(Engine& engine, const Message& request) {
  apply_for_python(
      engine, request,
      {.task = train::Apply::Task::Predict, .keep = request.body.at("keep"), .out = request.body.at("out")});
  return {};
}

Message evaluate(Engine& engine, const Message& request) {
  return {.body = apply_for_python(engine, request, {.task = train::Apply::Task::Evaluate, .by = request.body.at("by")})
                      .metrics->in_full()};
}

Message explain(Engine& engine, const Message& request) {
  const train::Apply order{
      .task = train::Apply::Task::Explain, .keep = request.body.at("keep"), .out = request.body.at("out")};
  return {.body = models::importance_json(apply_for_python(engine, request, order).importance)};
}

Message recommend(Engine& engine, const Message& request) {
  Watcher watcher(engine, request);
  const auto open_engine = [&](const train::Job& job) { return engine_for(engine, request, job); };
  const Json& body = request.body;
  train::recommend(body.at("model"), body.at("data").empty() ? options_in(request) : table_job_in(request),
                   {body.at("top"), body.at("exact"), body.at("out")}, open_engine, watcher.observer);
  return {};
}

Message drift(Engine& engine, const Message& request) {
  Watcher watcher(engine, request);
  return {.body = drift_of(request.body.at("model"), table_job_in(request), watcher.observer)};
}

Message compare(Engine& engine, const Message& request) {
  Watcher watcher(engine, request);
  const auto open_engine = [&](const train::Job& job) { return engine_for(engine, request, job); };
  const train::Job job = request.body.at("data").empty() ? options_in(request) : table_job_in(request);
  return {.body =
              compare_runs(request.body.at("runs"), job, request.body.at("publish"), open_engine, watcher.observer)};
}

Message check_cluster(Engine& engine, const Message& request) {
  Watcher watcher(engine, request);
  const auto open_engine = [&](const train::Job& job) { return engine_for(engine, request, job); };
  const train::SiteReport report =
      train::check_site(request.body.at("data"), options_in(request), open_engine, watcher.observer);
  watcher.progress.message(report.text());
  return {.body = report.to_json()};
}

Message inspect(Engine& engine, const Message& request) {
  return {.body = inspect_table(table_job_in(request), notes_to(engine))};
}

}  // namespace bivy::cli::engine
