#include "cli/comparing.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "cli/table_work.h"
#include "models/retrieval/design.h"
#include "train/jobs/control.h"
#include "train/run/model_store.h"

namespace bivy::cli {
namespace {

models::Metrics own_validation(const std::string& run) {
  const train::RunPaths paths{run};
  const bool is_of_model = data::exists(paths.summary()) && !train::ModelStore(paths).earlier_version();
  const Json summary = is_of_model ? Json::parse(data::read_file(paths.summary()), nullptr, false) : Json();
  const Json::json_pointer loss("/valid/loss");
  if (!summary.is_object() || !summary.contains(loss) || !summary[loss].is_number()) {
    throw InputError("{} has no validation of its model. Pass --data with rows to score it on.", run);
  }
  return models::Metrics::from_json(summary["valid"]);
}

/// What a model predicts, and how its rows count.
struct Task {
  explicit Task(const std::string& run) {
    const models::StoredModel stored = models::open_model(run);
    version = stored.version;
    if (stored.model.kind == models::retrieval::kKindName) {
      const auto design = models::retrieval::Design::of(stored.model);
      description = fmt::format("the next {} of each {}", quote(design.item.name), quote(design.user.name));
      if (!design.time.empty()) description += " by " + quote(design.time);
      return;
    }
    for (const features::Label* label : stored.model.preprocessing.labels()) {
      description += fmt::format("{}{} of {}", objectives.empty() ? "" : " and ",
                                 label->classes.empty() ? "amounts" : "classes", quote(label->column));
      objectives.push_back(label->objective);
      if (label->threshold) threshold = *label->threshold;
    }
    if (const auto& weight = stored.model.preprocessing.weight) description += ", weighed by " + quote(weight->column);
  }

  std::string description;
  std::vector<features::Objective> objectives;
  double threshold = 0.5;
  int64_t version = 0;
};

/// Some metrics follow from how a model was trained, and mean the same only for models that agree in that.
bool is_comparable(std::string_view metric, const std::vector<Task>& tasks) {
  const auto agree = [&](const features::Objective& one, const features::Objective& other) {
    if (metric == "pinball") return one.quantiles == other.quantiles;
    if (metric == "deviance") return one.deviance_power() == other.deviance_power();
    return metric != "loss" || one.class_weights == other.class_weights;
  };
  return std::ranges::all_of(
      tasks, [&](const Task& task) { return std::ranges::equal(task.objectives, tasks[0].objectives, agree); });
}

/// Each model's loss is of the label as it has scaled it, so amounts go by a metric in the label's own units.
/// Nor can recommenders go by their losses, since each is over the items that it knows.
std::string metric_for(const std::vector<models::Metrics>& all, const std::vector<Task>& tasks, const train::Job& job) {
  const bool recommend = !all[0].popularity.empty();
  if (job.is_given("metric")) {
    std::string metric = *job.text("metric");
    if (!is_comparable(metric, tasks) || (metric == "loss" && (recommend || all[0].value("rmse")))) {
      throw InputError("--metric: {} does not mean the same for each of these models. Leave it out, or name another.",
                       metric);
    }
    return metric;
  }
  if (recommend) return "ndcg@10";
  for (const char* name : {"pinball", "deviance", "rmse", "loss", "auc"}) {
    const auto has_it = [&](const models::Metrics& one) { return one.value(name).has_value(); };
    if (std::ranges::all_of(all, has_it) && is_comparable(name, tasks)) return name;
  }
  return "accuracy";
}

/// Why a model may not be published, whatever it is to replace, or empty text. On data that has been shuffled, one that
/// has learnt nothing does better than a good one.
std::string objection_to(const models::Metrics& candidate) {
  if (!candidate.popularity.empty()) {
    if (candidate.value("repeats") > 0.99) return "it has been trained on these events";
    return candidate.value("ndcg@10") > candidate.of_baseline("ndcg@10") ? "" : "it is no better than popularity";
  }
  if (candidate.gain_over_constant().value_or(1) < models::kLeastGainOverConstant)
    return "it is no better than a constant";
  // A constant is easy to beat once the labels' level has moved, as after --init-from.
  constexpr double kLeastStandardErrors = 2.5;
  if (candidate.value("correlation").value_or(1) * std::sqrt(candidate.rows) < kLeastStandardErrors)
    return "its predictions follow the labels no more than chance would";
  return "";
}

/// Why `candidate` may not replace `current`, or empty text.
std::string objection_to(const models::Metrics& candidate, const models::Metrics& current,
                         const std::vector<Task>& tasks, const train::Job& job) {
  for (const auto& [label, own] : candidate.labels) {
    const auto theirs = std::ranges::find(current.labels, label, &models::Metrics::Named::name);
    if (theirs == current.labels.end() || (job.is_given("metric") && !own.value(*job.text("metric")))) continue;
    if (const std::string objection = objection_to(own, theirs->metrics, tasks, job); !objection.empty()) {
      return fmt::format("for {}, {}", quote(label), objection);
    }
  }
  if (!candidate.labels.empty()) return "";
  if (std::string objection = objection_to(candidate); !objection.empty()) return objection;
  const std::string metric = metric_for({candidate, current}, tasks, job);
  if (candidate.cost(metric) <= current.cost(metric)) return "";
  return fmt::format("its {} is {:.6g}, against {:.6g}", metric, *candidate.value(metric), *current.value(metric));
}

std::vector<Task> tasks_of(const std::vector<std::string>& runs) {
  std::vector<Task> tasks;
  for (const std::string& run : runs) {
    const Task& task = tasks.emplace_back(run);
    if (task.description != tasks[0].description) {
      throw InputError("{} predicts {}, and {} predicts {}. Compare models of one label.", runs[0],
                       tasks[0].description, run, task.description);
    }
  }
  return tasks;
}

}  // namespace

Json compare_runs(const std::vector<std::string>& runs, const train::Job& job, bool publishes,
                  const train::EngineOpener& open_engine, const train::Observer& observer) {
  const bool has_data = !job.texts("data").empty();
  if (runs.size() < 2) throw InputError("there is nothing to compare with. Name two runs or more.");
  if (publishes && (runs.size() != 2 || !has_data)) {
    throw InputError("--publish needs the run in use, the new one, and --data with rows that neither was trained on.");
  }
  const std::vector<Task> tasks = tasks_of(runs);
  if (publishes && !is_comparable("pinball", tasks)) {
    throw InputError(
        "--publish: {} and {} predict different quantiles, so neither can stand in for the other. "
        "Train the new model with the same --loss and model.quantiles.",
        runs[0], runs[1]);
  }
  std::vector<models::Metrics> all;
  all.reserve(runs.size());
  for (const std::string& run : runs) {
    train::Observer naming = observer;
    naming.note = [&](std::string_view text) { observer.note(fmt::format("{}: {}", run, text)); };
    all.push_back(has_data
                      ? *apply_to_table(run, job, {.task = train::Apply::Task::Evaluate}, open_engine, naming).metrics
                      : own_validation(run));
  }
  const std::string metric = metric_for(all, tasks, job);
  const auto best = std::ranges::min_element(all, {}, [&](const models::Metrics& one) { return one.cost(metric); });
  Json result = {{"metric", metric}, {"best", runs[best - all.begin()]}};
  for (size_t i = 0; i < runs.size(); ++i) {
    result["runs"].push_back(all[i].to_json());
    result["runs"].back()["run"] = runs[i];
  }
  if (!publishes) return result;
  const std::string objection = objection_to(all[1], all[0], tasks, job);
  result["published"] = objection.empty();
  if (!objection.empty()) {
    result["verdict"] =
        fmt::format("{} keeps its model. That of {} is not published: {}.", runs[0], runs[1], objection);
    return result;
  }
  std::string verdict = fmt::format("The model of {} is no worse, and is now version {} of {}.", runs[1],
                                    train::publish_into(runs[0], runs[1], tasks[1].version), runs[0]);
  if (tasks[0].threshold != tasks[1].threshold)
    verdict += fmt::format(" Its threshold is {}, and the old one's was {}.", tasks[1].threshold, tasks[0].threshold);
  result["verdict"] = verdict;
  return result;
}

}  // namespace bivy::cli
