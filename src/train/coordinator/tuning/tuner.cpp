#include "train/coordinator/tuning/tuner.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <set>

#include "base/text.h"
#include "train/coordinator/pool_runner.h"
#include "train/coordinator/tuning/blending.h"
#include "train/coordinator/tuning/search.h"
#include "train/coordinator/tuning/settings.h"
#include "train/options/job_file.h"
#include "train/run/checkpoints.h"
#include "train/run/model_store.h"

namespace bivy::train {
namespace {

/// As a piece's size, it has each thread dealt one training at a time.
constexpr int64_t kTrainingBytes = int64_t{16} << 20;
constexpr size_t kMostCandidates = 10;

std::string name_of(const Search::Training& training) {
  return fmt::format("{}-{}", training.trial + 1, training.fold + 1);
}

double unix_seconds() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

std::string search_path(const RunPaths& paths) { return data::join_path(paths.trials(), "search.json"); }

/// They are kept in the run folder, since a resumed job may have other workers, and has its defaults filled in.
Search::Settings search_settings(const Job& asked, const Job& job, const models::Model& model, const WorkerPool& pool,
                                 const RunPaths& paths) {
  const TuningSettings tuning(job);
  Search::Settings settings{.space = kind_of(job).search_space(job, model),
                            .seed = tuning.seed,
                            .folds = tuning.folds,
                            .metric = tuning.metric};
  const std::string path = search_path(paths);
  if (!data::exists(path)) {
    int64_t threads = 0;
    for (const int worker : pool.ids()) threads += pool.threads_of(worker);
    Texts varied;
    for (const auto& [key, values] : settings.space) {
      if (!asked.is_given(key) && job.uses(*find_option(key))) varied.push_back(key);
    }
    const int64_t size = std::max(threads, settings.trials_in_round);
    data::write_file(path, Json{{"varied", varied}, {"trials_in_round", size}, {"rounds", Json::array()}}.dump());
  }
  const Json kept = Json::parse(data::read_file(path));
  const Texts varied = kept.at("varied");
  std::erase_if(settings.space, [&](const auto& dimension) { return std::ranges::count(varied, dimension.key) == 0; });
  settings.trials_in_round = kept.at("trials_in_round");
  return settings;
}

class Tuner {
 public:
  Tuner(WorkerPool& pool, const Job& asked, Train order, RunFolder& folder, const Observer& observer, Outcome& outcome)
      : pool_(pool),
        order_(std::move(order)),
        job_(job_from_string(order_.plan.job)),
        kind_(kind_of(job_)),
        folder_(folder),
        paths_(folder.paths()),
        observer_(observer),
        outcome_(outcome),
        search_(search_settings(asked, job_, model_of(order_.plan), pool, paths_)),
        settings_(job_) {
    if (settings_.budget_seconds) deadline_ = unix_seconds() + *settings_.budget_seconds - outcome.seconds;
    if (search_.settings().space.empty())
      observer.note("Every option that could be tuned is given, so there is one trial.");
    // A checkpoint of no step, from which --resume takes the preprocessing and the split.
    const Checkpoints checkpoints(paths_.checkpoints());
    checkpoints.commit(0, checkpoints.write_shards(0, {}, 0), state_json({order_.plan, {}}));
  }

  void run() {
    // The rounds' sizes follow from the clock and from --trials, so a resumed tuning needs them to take the same path.
    Json kept = Json::parse(data::read_file(search_path(paths_)));
    for (const int64_t size : kept.at("rounds")) train_round(search_.next_round(size));
    while (true) {
      drop_weights_of_losers();
      const size_t before = search_.trials().size();
      const std::vector<Search::Training> round = search_.next_round(new_trials_allowed());
      if (round.empty()) break;
      kept["rounds"].push_back(search_.trials().size() - before);
      folder_.confirm_held();
      data::write_file(search_path(paths_), kept.dump());
      train_round(round);
    }
    publish();
  }

 private:
  std::string result_path(const Search::Training& training) const {
    return data::join_path(paths_.trials(), name_of(training) + ".cbor");
  }
  std::string file_path(const Search::Training& training) const {
    return TrialFile::path_of(paths_, name_of(training));
  }

  /// Under a budget, as many as leave time for the best of them to go on to the other folds.
  int64_t new_trials_allowed() const {
    const int64_t wanted = settings_.trials.value_or(INT64_MAX) - std::ssize(search_.trials());
    if (deadline_ == 0 || trainings_timed_ == 0) return wanted;
    const double trainings_left = (deadline_ - unix_seconds()) * static_cast<double>(trainings_timed_) / seconds_timed_;
    const auto other_folds = static_cast<double>(search_.settings().folds - 1);
    const double at_the_end = settings_.holds_out_latest ? kMostBlended : 0;
    const double due = (static_cast<double>(search_.settings().trials_in_round) / 4 * other_folds) + at_the_end;
    const double affordable = (trainings_left - due) / (1 + (other_folds / 4));
    return std::min(wanted, static_cast<int64_t>(std::clamp(affordable, 0.0, 1e6)));
  }

  void train_round(std::vector<Search::Training> round) {
    // So that few workers wait for the round to end, the last to start are those that are known to be short. Under a
    // budget the last may never start, and so must be the new trials.
    const auto seconds_of = [&](const Search::Training& training) {
      const std::optional<Trained>& first = search_.trials()[training.trial].results[0];
      return first ? first->seconds : std::numeric_limits<double>::infinity();
    };
    if (deadline_ == 0) std::ranges::stable_sort(round, std::greater(), seconds_of);
    Trials order{.base = order_, .bar = search_.bar(), .deadline = deadline_};
    std::vector<Search::Training> to_do;
    for (const Search::Training& training : round) {
      if (data::exists(result_path(training))) {
        search_.record(training, trained_from(data::read_file(result_path(training))));
        continue;
      }
      to_do.push_back(training);
      order.trainings.push_back({.job = to_string(search_.job_of(job_, training.trial)),
                                 .fold = training.fold,
                                 .name = name_of(training),
                                 .is_needed = training.trial == 0 && training.fold == 0,
                                 .may_be_cut = training.trial > 0 && training.fold == 0});
    }
    if (to_do.empty()) return;
    Observer watcher = observer_;
    watcher.progress = [&](const Status& status) {
      observer_.progress(status.phase == "tuning" ? progress() : status);
    };
    const double start = unix_seconds();
    auto training = to_do.begin();
    PoolRunner(pool_, watcher)
        .run(order, std::vector(to_do.size(), kTrainingBytes), "tuning", [&](const PieceResult& result) {
          if (!result.findings.empty()) {
            Trained trained = trained_from(result.findings);
            // One that the budget has ended serves this command, and a resumed tuning does it again.
            const bool is_final = !trained.was_cut || deadline_ == 0 || unix_seconds() < deadline_;
            folder_.confirm_held();
            if (is_final) data::write_file(result_path(*training), result.findings);
            search_.record(*training, std::move(trained));
          }
          ++training;
        });
    trainings_timed_ += std::ssize(to_do);
    seconds_timed_ += unix_seconds() - start;
  }

  Status progress() const {
    const auto has_result = [](const Search::Trial& trial) { return trial.results[0].has_value(); };
    Status status{
        .phase = "tuning", .done = std::ranges::count_if(search_.trials(), has_result), .total = settings_.trials};
    if (const std::vector<size_t> best = search_.ranked(1); !best.empty()) {
      status.valid = search_.trials()[best[0]].results[0]->progress.valid->brief(outcome_.metric);
    }
    return status;
  }

  /// The most folds that any trial has, and the best trials that have them.
  std::pair<int64_t, std::vector<size_t>> candidates() const {
    int64_t folds = kind_.can_blend() ? search_.settings().folds : 1;
    std::vector<size_t> best = search_.ranked(search_.settings().folds);
    while (best.empty() && folds > 1) best = search_.ranked(--folds);
    if (best.empty()) best = search_.ranked(1);
    best.resize(std::min(best.size(), kind_.can_blend() ? kMostCandidates : 1));
    return {folds, best};
  }

  // A trial that is not among the best on the first fold is never promoted, and never blended.
  void drop_weights_of_losers() {
    const std::vector<size_t> ranked = search_.ranked(1);
    const size_t kept =
        search_.settings().folds > 1 ? std::max(kMostCandidates, (ranked.size() + 2) / 3) : kMostCandidates;
    for (size_t i = kept; i < ranked.size(); ++i) {
      const bool is_needed = search_.settings().folds > 1 && search_.trials()[ranked[i]].is_promoted;
      if (!is_needed && dropped_.insert(ranked[i]).second) data::remove_tree(file_path({ranked[i], 0}));
    }
  }

  /// The latest rows are those most like the ones to come, so the model must not go without them. Each trial trains
  /// again on every row, for as many epochs as it was best at. Gives the files of those that did not diverge.
  std::map<size_t, std::string> train_on_all(const std::vector<size_t>& trials) {
    const int64_t rows = data::rows_in(order_.rows);
    const int64_t all_rows = rows + data::rows_in(order_.valid_rows);
    Trials order{.base = order_};
    for (const size_t trial : trials) {
      const auto best_step = static_cast<double>(search_.trials()[trial].results[0]->progress.valid_step);
      order.trainings.push_back(
          {.job = to_string(search_.job_of(job_, trial)),
           .name = fmt::format("{}-all", trial + 1),
           .steps_on_all = std::llround(best_step * static_cast<double>(all_rows) / static_cast<double>(rows))});
    }
    std::map<size_t, std::string> files;
    size_t next = 0;
    PoolRunner(pool_, observer_)
        .run(order, std::vector(trials.size(), kTrainingBytes), "training on all rows", [&](const PieceResult& result) {
          if (trained_from(result.findings).progress.step > 0)
            files[trials[next]] = TrialFile::path_of(paths_, order.trainings[next].name);
          ++next;
        });
    return files;
  }

  void publish() {
    auto [folds, best] = candidates();
    std::erase_if(best, [&](size_t trial) { return !data::exists(file_path({trial, 0})); });
    if (best.empty()) throw Divergence("the loss became NaN in every trial. Check the data, or give a lower --lr.");
    Blend blend{{{0, 1}}, *search_.trials()[best[0]].results[0]->progress.valid};
    if (kind_.can_blend()) {
      std::vector<std::vector<TrialFile>> files(best.size());
      for (size_t i = 0; i < best.size(); ++i) {
        for (int64_t fold = 0; fold < folds; ++fold) files[i].push_back(TrialFile::read(file_path({best[i], fold})));
      }
      blend = choose_blend(model_of(order_.plan), files, outcome_.metric);
    }
    summarize();
    std::vector<size_t> chosen;
    for (const auto& [index, share] : blend.shares) outcome_.trials[chosen.emplace_back(best[index])].share = share;
    const std::map<size_t, std::string> retrained =
        settings_.holds_out_latest ? train_on_all(chosen) : std::map<size_t, std::string>();
    std::vector<ModelKind::Member> members;
    for (const size_t trial : chosen) {
      const models::Model model =
          kind_.trial_model(model_of(order_.plan), search_.job_of(job_, trial), data::rows_in(order_.rows));
      for (int64_t fold = 0; fold < folds; ++fold) {
        const std::string path = retrained.contains(trial) ? retrained.at(trial) : file_path({trial, fold});
        members.push_back(
            {{model, TrialFile::weights_in(path)}, outcome_.trials[trial].share / static_cast<double>(folds)});
      }
    }
    const models::StoredModel blended = kind_.blend(members);
    folder_.confirm_held();
    models::save_model(paths_.model_draft(0), blended.model, blended.weights);
    Progress& progress = outcome_.progress;
    const ModelStore store(paths_);
    outcome_.kept_earlier_model = !store.publish(
        paths_.model_draft(0), {.step = progress.step, .first_step = trainings_timed_ == 0 ? progress.step : 0});
    outcome_.model_version = store.version();
    progress.valid = std::move(blend.metrics);
    progress.valid_step = progress.step;
    outcome_.ending = ending(std::ssize(blend.shares), folds, !retrained.empty());
  }

  void summarize() {
    const auto shown = [&](std::optional<double> cost) {
      return cost ? std::optional(-models::metric_named(outcome_.metric).direction * *cost) : std::nullopt;
    };
    for (size_t i = 0; i < search_.trials().size(); ++i) {
      const Search::Trial& trial = search_.trials()[i];
      TrialSummary& summary = outcome_.trials.emplace_back();
      const Job job = search_.job_of(job_, i);
      for (const auto& [key, values] : search_.settings().space) summary.options[key] = to_toml(job.value(key));
      summary.first_fold = shown(trial.cost(1, outcome_.metric));
      summary.all_folds = shown(trial.cost(search_.settings().folds, outcome_.metric));
      for (const std::optional<Trained>& result : trial.results) {
        if (!result) continue;
        summary.was_cut = summary.was_cut || result->was_cut;
        summary.seconds += result->seconds;
        outcome_.progress.step += result->progress.step;
        outcome_.progress.rows += result->progress.rows;
      }
    }
    // Those for which the time ran out.
    while (!search_.trials()[outcome_.trials.size() - 1].results[0]) outcome_.trials.pop_back();
  }

  std::string ending(int64_t blended, int64_t folds, bool is_retrained) const {
    const int64_t trials = std::ssize(outcome_.trials);
    const char* const cause = trials >= settings_.trials.value_or(INT64_MAX) ? "the trials that were asked for"
                              : deadline_ > 0                                ? "what the budget allowed"
                                                                             : "all the settings that there are";
    const std::string how = folds > 1      ? fmt::format(", with a network for each of {} folds", folds)
                            : is_retrained ? ", trained again with the latest rows"
                                           : "";
    return fmt::format("The model {} {} of {}{}. Tuning stopped after {}.", blended > 1 ? "blends" : "is",
                       blended > 1 ? std::to_string(blended) : "the best", counted(trials, "trial"), how, cause);
  }

  WorkerPool& pool_;
  Train order_;
  const Job job_;
  const ModelKind& kind_;
  RunFolder& folder_;
  const RunPaths& paths_;
  const Observer& observer_;
  Outcome& outcome_;
  Search search_;
  TuningSettings settings_;
  /// See Trials.
  double deadline_ = 0;
  /// By this command, and not by an earlier one.
  int64_t trainings_timed_ = 0;
  double seconds_timed_ = 0;
  std::set<size_t> dropped_;
};

}  // namespace

void tune(WorkerPool& pool, const Job& asked, Train order, RunFolder& folder, const Observer& observer,
          Outcome& outcome) try {
  if (order.folds.empty() && order.valid_rows.empty())
    throw InputError("this model has no validation, so it cannot be tuned.");
  Tuner(pool, asked, std::move(order), folder, observer, outcome).run();
} catch (const Interrupted&) {
  throw Interrupted("stopped. The trials that have ended are kept: run the same command with --resume to go on.");
}

}  // namespace bivy::train
