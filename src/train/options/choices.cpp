#include "train/options/choices.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "base/random.h"
#include "base/text.h"
#include "data/storage/privacy.h"
#include "data/storage/storage.h"
#include "data/table/lake.h"
#include "features/fit.h"
#include "graph/model_names.h"
#include "launch/hugging_face.h"
#include "launch/lake_client.h"

namespace bivy::train {
namespace {

decltype(optim::Optimizer::method) method_of(const Job& job) {
  const std::string name = *job.text("optimizer");
  const auto number = [&](const std::string& key) { return *job.number("optimizer." + key); };
  if (name == "sgd") return optim::Sgd{number("momentum"), job.flag("optimizer.nesterov")};
  if (name == "adagrad") return optim::Adagrad{number("eps"), number("initial_sum")};
  if (name == "rmsprop")
    return optim::RmsProp{number("alpha"), number("eps"), number("momentum"), job.flag("optimizer.centered")};
  return optim::Adam{number("beta1"), number("beta2"), number("eps"), name == "adamw", job.flag("optimizer.amsgrad")};
}

/// The steps of the warm-up, which need not be whole.
double warmup_of(const Job& job, int64_t last_step) {
  constexpr double kRisingShareOfCycle = 0.3;
  if (const int64_t steps = *job.integer("schedule.warmup_steps"); steps > 0) return static_cast<double>(steps);
  const double usual = job.text("schedule") == "one_cycle" ? kRisingShareOfCycle : 0;
  return job.number("schedule.warmup").value_or(usual) * static_cast<double>(last_step);
}

optim::Schedule schedule_of(const Job& job, const Graph& model, int64_t last_step) {
  const double warmup = warmup_of(job, last_step);
  if (job.text("schedule") == "one_cycle") {
    const double first = 1 / *job.number("schedule.div_factor");
    return {optim::Schedule::OneCycle{last_step, warmup, first, first / *job.number("schedule.final_div_factor")}};
  }
  optim::Schedule schedule{.warmup_steps = static_cast<int64_t>(std::ceil(warmup))};
  if (job.text("schedule") == "linear") {
    schedule.decay = optim::Schedule::Linear{last_step, *job.number("schedule.final_ratio")};
  } else if (job.text("schedule") == "cosine") {
    schedule.decay = optim::Schedule::Cosine{last_step, *job.number("schedule.final_ratio")};
  } else if (job.text("schedule") == "step") {
    schedule.decay = optim::Schedule::Stepwise{*job.integer("schedule.every"), *job.number("schedule.gamma")};
  } else if (job.text("schedule") == "model") {
    if (!model.outputs().contains(kSchedule))
      throw InputError("--schedule: the model has none of its own. Choose another.");
    schedule.decay = optim::Schedule::Custom{model.output(kSchedule)};
  }
  return schedule;
}

std::vector<double> quantiles_of(const Job& job) {
  constexpr size_t kMostQuantiles = 99;
  if (!job.is_given("model.quantiles")) return {0.1, 0.5, 0.9};
  std::set<double> levels;
  for (const std::string& text : job.texts("model.quantiles")) {
    const double level = number_in(text).value_or(0);
    if (level <= 0 || level >= 1 || levels.size() == kMostQuantiles) {
      throw InputError("model.quantiles cannot have {}. Give up to {} numbers between 0 and 1, as in 0.1,0.5,0.9.",
                       quote(text), kMostQuantiles);
    }
    levels.insert(level);
  }
  // An interval has its median as the prediction.
  if (*levels.begin() < 0.5 && *levels.rbegin() > 0.5) levels.insert(0.5);
  return {levels.begin(), levels.end()};
}

/// A table's files may lie anywhere, and so be more private than the path that names it.
void keep_files_private(const std::string& snapshot, const data::LakeTable& table, const Texts& outputs) {
  Texts elsewhere;
  for (const data::LakeSnapshot::File& file : data::LakeSnapshot::parse(snapshot, table.folder).files) {
    if (!file.path.starts_with(table.folder + "/")) elsewhere.push_back(file.path);
  }
  data::keep_private(elsewhere, outputs);
}

// A run keeps each snapshot, so that it resumes on the same rows, and so that a detached one needs no Python.
std::string snapshot_of(const std::optional<std::string>& run, bool resumes, const Texts& outputs,
                        const data::LakeTable& table) {
  const std::string name = fmt::format("{:016x}.json", named_stream(table.version.value_or(-1), table.folder));
  const auto in = [&](const char* folder) { return data::join_path(data::join_path(*run, folder), name); };
  const bool is_kept = run && resumes && data::exists(in(kLakeSnapshots));
  const bool is_known = is_kept || (run && data::exists(in(kNewLakeSnapshots)));
  std::string snapshot =
      is_known ? data::read_file(in(is_kept ? kLakeSnapshots : kNewLakeSnapshots)) : launch::resolve_lake(table);
  keep_files_private(snapshot, table, outputs);
  if (run && !is_known) data::write_file(in(kNewLakeSnapshots), snapshot);
  return snapshot;
}

}  // namespace

Texts outputs_of(const Job& job, const std::string& out) {
  Texts outputs = {out, job.text("cache").value_or(""), job.text("bad_rows").value_or("")};
  std::erase(outputs, "");
  return outputs;
}

data::ReadOptions read_options(const Job& job, const std::string& out) {
  const Texts outputs = outputs_of(job, job.text("out").value_or(out));
  return {.delimiter = job.text("csv.delimiter").value_or(""),
          .encoding = job.text("csv.encoding").value_or(""),
          .skip_lines = job.integer("csv.skip_lines"),
          .column_names = job.texts("column_names"),
          .first_index = job.integer("libsvm.first_index"),
          .skips_bad_rows = job.text("bad_rows").has_value(),
          .filter = job.texts("table.filter"),
          .version = job.integer("table.version"),
          .resolve_lake = std::bind_front(snapshot_of, job.text("out"), job.flag("resume"), outputs)};
}

features::Settings column_settings(const Job& job) {
  auto settings =
      features::Settings::parse(job.columns(), job.text("label").value_or(""), job.text("weight").value_or(""));
  for (const std::string& column : job.has_own_model() ? Texts() : job.texts("text")) {
    settings.columns[column].kind = features::kBag;
  }
  // What all of a group's rows share cannot tell them apart.
  if (const std::optional<std::string> group = job.text("group")) settings.columns[*group].kind = features::kIgnore;
  settings.extra_labels = job.texts("extra_labels");
  settings.objective = objective_of(job);
  settings.time = job.text("valid_time").value_or("");
  settings.skips_bad_rows = job.text("bad_rows").has_value();
  return settings;
}

std::optional<features::Objective> objective_of(const Job& job) {
  std::optional<std::string> loss = job.text("loss");
  for (const auto& [key, its_loss] :
       {std::pair("model.quantiles", "quantile"), {"model.tweedie_power", "tweedie"}, {"model.huber_delta", "huber"}}) {
    if (!job.is_given(key)) continue;
    if (loss && loss != its_loss)
      throw InputError("{} is for the loss {}, and not {}. Leave it out.", key, its_loss, *loss);
    loss = its_loss;
  }
  if (!loss && job.text("exposure")) loss = "poisson";
  if (!loss && job.text("group")) loss = "listwise";
  if ((loss == "listwise") != job.text("group").has_value()) {
    throw InputError("--group and the loss listwise go together. Pass --group COLUMN, and no other loss.");
  }
  if (!loss) return std::nullopt;
  features::Objective objective{
      .loss =
          static_cast<features::Loss>(std::ranges::find(features::kLossNames, *loss) - features::kLossNames.begin()),
      .delta = job.number("model.huber_delta").value_or(0),
      .tweedie_power = job.number("model.tweedie_power").value_or(features::Objective().tweedie_power),
      .quantiles = loss == "quantile" ? quantiles_of(job) : std::vector<double>(),
      .exposure = job.text("exposure").value_or(""),
      .group = job.text("group").value_or("")};
  if (!objective.exposure.empty() && !objective.deviance_power()) {
    throw InputError("--exposure needs the loss poisson, gamma or tweedie, and not {}. Choose one of those.", *loss);
  }
  return objective;
}

void set_threshold(features::Preprocessing& preprocessing, const Job& job) {
  if (!job.number("threshold")) return;
  std::vector<features::Label*> labels = preprocessing.labels();
  std::erase_if(labels, [](const features::Label* label) { return label->classes.size() != 2; });
  if (labels.empty()) throw InputError("--threshold is for a label of two classes. Leave it out.");
  for (features::Label* label : labels) label->threshold = job.number("threshold");
}

void match_column_names(Job& job, const data::Table& table) {
  for (const std::string key : {"label", "weight", "exposure", "group", "valid_group", "valid_time"}) {
    const std::optional<std::string> name = job.text(key);
    if (name) job.set(key, table.column_named(*name, find_option(key)->flag()));
  }
  for (const auto& [key, flag] : {std::pair("extra_labels", "--label"), {"ignore", "--ignore"}, {"text", "--text"}}) {
    Texts names = job.texts(key);
    for (std::string& name : names) name = table.column_named(name, flag);
    if (!names.empty()) job.set(key, names);
  }
  for (const std::string& label : job.labels()) {
    if (std::ranges::count(job.texts("ignore"), label) > 0)
      throw InputError("--ignore names the label {}. Leave it out.", quote(label));
  }
  features::check_column_names(table.columns(), column_settings(job));
}

std::string model_path(const Job& job, const std::function<void(std::string_view)>& note) {
  return launch::imported_model(*job.text("model"), note ? note : [](std::string_view) {});
}

data::OrderSettings order_settings(const Job& job) {
  return {.seed = static_cast<uint64_t>(*job.integer("seed")),
          .batch = *job.integer("batch"),
          .shuffle = job.flag("shuffle")};
}

params::Pacing pacing_of(const Job& job) {
  using enum params::Pacing::Mode;
  if (job.text("strategy") == "ps-sync") return {.mode = Sync, .backups = *job.integer("strategy.backups")};
  if (job.text("strategy") == "ps-async") return {.mode = Async, .staleness = job.integer("strategy.staleness")};
  return {.mode = Lockstep};
}

optim::Optimizer optimizer_of(const Job& job, const Graph& model, int64_t last_step) {
  return {.method = method_of(job),
          .rate = *job.number("lr"),
          .schedule = schedule_of(job, model, last_step),
          .weight_decay = *job.number("optimizer.weight_decay"),
          .clip_value = job.number("optimizer.clip_value"),
          .clip_each_norm = job.number("optimizer.clip_each_norm"),
          .clip_norm = job.number("optimizer.clip_norm"),
          .average = *job.number("model.average"),
          .formulas = job.text("optimizer.formulas") == "keras" ? optim::Formulas::Keras : optim::Formulas::PyTorch};
}

}  // namespace bivy::train
