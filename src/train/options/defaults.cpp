#include "train/options/defaults.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "data/loader/order.h"
#include "train/options/options.h"

namespace bivy::train {
namespace {

constexpr double kHoldout = 0.1;
// With fewer, the rows held out would say nothing about when to stop.
constexpr int64_t kFewestRowsToSplit = 50;

/// Gives the rows that are left to train on.
int64_t settle_validation(Job& job, int64_t rows) {
  const bool is_asked_for = job.text("valid_group") || job.text("valid_time");
  const std::optional<std::string> needy = what_needs_validation(job);
  const bool is_wanted = is_asked_for || needy || job.tunes() || (!has_length(job) && rows >= kFewestRowsToSplit);
  job.fill("valid", is_wanted ? kHoldout : 0.0);
  if (needy && job.number("valid") == 0)
    throw InputError("{} needs rows to validate on. Leave it out, or pass --valid.", *needy);
  const double share = job.number("valid").value_or(0);
  if (share == 0 && is_asked_for) {
    throw InputError("--valid-{} says how to hold rows out. Leave it out, or give --valid a share such as 0.1.",
                     job.text("valid_group") ? "group" : "time");
  }
  const int64_t held_out = std::llround(share * static_cast<double>(rows));
  if (share > 0 && (held_out == 0 || held_out == rows)) {
    throw InputError("--valid {} of {} leaves none to {}. Pass another share, or --valid 0.", share,
                     counted(rows, "row"), held_out == 0 ? "validate on" : "train on");
  }
  return rows - held_out;
}

void settle_length(Job& job, int64_t rows) {
  const int64_t epoch = data::steps_per_epoch(rows, *job.integer("batch"));
  const auto epochs_for = [&](int64_t steps) { return (steps + epoch - 1) / epoch; };
  if (has_length(job)) return;
  if (const std::optional<std::string> needy = what_needs_length(job))
    throw InputError("{} must know where training ends. Pass --epochs or --steps.", *needy);
  if (job.number("valid") == 0) {
    if (job.integer("patience"))
      throw InputError("--patience needs rows to validate on. Leave it out, or pass --valid.");
    job.fill("epochs", std::max<int64_t>(3, epochs_for(600)));
  } else {
    const int64_t interval = job.integer("valid_every").value_or(epoch);
    job.fill("patience", std::max<int64_t>(5, (700 + interval - 1) / interval));
  }
}

// A model file may come from anywhere, and must not choose where or how a job runs.
bool is_of_optimizer(std::string_view key) {
  return key == "lr" || key == "model.average" || key.starts_with("optimizer.") || key.starts_with("schedule.") ||
         key.starts_with("groups.");
}

void settle_fixed_batch(Job& job, int64_t rows, int64_t batch) {
  job.fill("batch", batch);
  if (job.integer("batch") != batch || job.integer("workers") != 1 || job.integer("accumulate") != 1 ||
      rows % batch != 0) {
    throw InputError(
        "the model takes exactly {} at a time. Train it on a multiple of that ({} is given), on one worker, "
        "without --batch or --accumulate. Or make it again with a batch of any size.",
        counted(batch, "row"), with_commas(rows));
  }
}

}  // namespace

bool has_length(const Job& job) { return job.integer("epochs") || job.integer("steps"); }

bool keeps_best(const Job& job) { return job.is_given("keep_best") ? job.flag("keep_best") : !has_length(job); }

std::optional<std::string> what_needs_length(const Job& job) {
  const std::string name = *job.text("schedule");
  if (name == "linear" || name == "cosine" || name == "one_cycle") return fmt::format("the {} schedule", name);
  if (job.number("schedule.warmup") > 0) return "schedule.warmup";
  return std::nullopt;
}

std::optional<std::string> what_needs_validation(const Job& job) {
  if (job.flag("keep_best")) return "--keep-best";
  if (job.integer("valid_every")) return "--valid-every";
  return std::nullopt;
}

void adopt_optimizer(Job& job, const models::OwnOptimizer& own) {
  if (job.is_given("optimizer")) return;
  for (const auto& [key, what] : own.unsupported) {
    if (job.is_given(key)) continue;
    throw InputError("the model was compiled with {}, which Bivy cannot reproduce. Give --{} in its place.", what, key);
  }
  // In its framework, the schedule is the rate.
  if (job.is_given("lr") && !job.is_given("schedule")) job.set("schedule", std::string("constant"));
  for (const auto& [key, value] : own.options) {
    if (!is_of_optimizer(key)) throw InputError("the model is damaged: {} is no setting of an optimizer.", quote(key));
    if (!job.is_given(key)) job.set(key, value, "the model's optimizer");
  }
  if (!job.is_given("optimizer")) job.set("optimizer", job.value("optimizer"));
  job.check();
}

void settle_folds(Job& job, int64_t rows) {
  constexpr int64_t kUsualFolds = 5;
  if (!job.tunes()) return;
  const bool cross_validates =
      !job.has_own_model() && rows < 200'000 && !job.is_given("valid") && !job.text("valid_time");
  job.fill("folds", cross_validates ? kUsualFolds : 1);
}

void settle_optimizer(Job& job) {
  const std::string name = *job.text("optimizer");
  // A user's own model gets PyTorch's rates.
  if (job.has_own_model()) job.fill("lr", name == "adagrad" || name == "rmsprop" ? 0.01 : 0.001);
  job.fill("lr", name == "sgd" ? 0.1 : name == "adagrad" ? 0.02 : 0.002);
  job.fill("optimizer.weight_decay", name == "adamw" ? 0.01 : 0.0);
  if (name.starts_with("adam")) job.fill("optimizer.beta2", 0.999);
  if (name != "sgd") job.fill("optimizer.eps", name == "adagrad" ? 1e-10 : 1e-8);
}

void settle_training(Job& job, int64_t rows, std::optional<int64_t> fixed_batch) {
  // Rows held out at random would not make whole batches.
  if (fixed_batch > 1) job.fill("valid", 0.0);
  const int64_t train_rows = settle_validation(job, rows);
  if (fixed_batch) settle_fixed_batch(job, train_rows, *fixed_batch);
  // A row may cost a user's own model much more memory.
  const int64_t largest = job.has_own_model() ? 128 : 4096;
  job.fill("batch", std::clamp<int64_t>(std::bit_floor(static_cast<uint64_t>(2 * std::sqrt(train_rows))), 32, largest));
  job.fill("model.average", 0.0);
  settle_optimizer(job);
  settle_length(job, train_rows);
}

void settle_from(Job& job, const Job& earlier) {
  const bool own_length = has_length(job);
  for (const Option& option : options()) {
    const Effect effect = option.rules.effect;
    const bool inherited = effect == Effect::Trajectory || (effect == Effect::Length && !own_length);
    const Value before = earlier.value(option.key);
    if (inherited && option.fallback == kAuto && job.uses(option) && before != Value()) job.fill(option.key, before);
  }
}

}  // namespace bivy::train
