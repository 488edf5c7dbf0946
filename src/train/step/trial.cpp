#include "train/step/trial.h"

#include <algorithm>
#include <cmath>

#include "cpu/backend.h"
#include "models/score.h"
#include "net/communicator.h"
#include "train/options/job_file.h"
#include "train/run/trial_file.h"
#include "train/step/settings.h"
#include "train/step/short_batches.h"
#include "train/step/validator.h"

namespace bivy::train {
namespace {

bool has_passed(double deadline) {
  const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
  return deadline > 0 && now.count() > deadline;
}

Train order_for(const Train& base, const Trials::Training& training) {
  Train order = base;
  order.plan.job = training.job;
  if (!base.folds.empty()) order.rows.clear();
  for (int64_t fold = 0; fold < std::ssize(base.folds); ++fold) {
    std::ranges::copy(base.folds[fold], std::back_inserter(fold == training.fold ? order.valid_rows : order.rows));
  }
  if (training.steps_on_all > 0) std::ranges::copy(order.valid_rows, std::back_inserter(order.rows));
  const Job job = job_from_string(training.job);
  order.plan.model = to_string(kind_of(job).trial_model(model_of(base.plan), job, data::rows_in(order.rows)));
  return order;
}

/// A training on one thread, in a group of one, with no checkpoint. If its worker is lost, another starts it anew.
class TrialLoop {
 public:
  TrialLoop(const Train& order, const RunPaths& paths, data::LocalCopies& copies)
      : assignment_(order),
        settings_(assignment_.settings),
        model_(assignment_.model),
        backend_(cpu::make_backend(pool_, settings_.wants_bfloat16 && cpu::has_bfloat16() ? cpu::Precision::BFloat16
                                                                                          : cpu::Precision::Float32)),
        valid_rows_(paths.rows(), order.valid_rows, &copies),
        feed_(settings_.feed, settings_.timetable, model_, data::Cache(paths.rows(), order.rows, &copies),
              kind_of(model_).inputs_maker(assignment_.job, model_, paths.rows()), alone_.partition()) {
    keep_statistics_on_short_batches(model_.graph, settings_.too_few_rows);
    store_.emplace(StateStore::Context{replica_, *backend_, model_.graph, settings_.timetable.keeps_best()});
    store_->restore(Start(paths, order));
    learner_.emplace(model_, settings_.learner, replica_.variables, *backend_, alone_);
    store_->find_weights();
    validator_.emplace(model_, *store_, valid_rows_.twin(), *backend_, alone_);
  }

  Trained run(const std::vector<double>& bar, double deadline, const std::function<void()>& check_in) {
    const Timetable& timetable = settings_.timetable;
    Trained trained;
    Progress& progress = trained.progress;
    while (!timetable.finished(progress) && !trained.was_cut) {
      if (!take_step(progress, check_in)) return {};
      if (!timetable.validates_after(progress.step)) continue;
      const models::Metrics metrics = validator_->run(check_in);
      if (!std::isfinite(metrics.loss)) return {};
      if (timetable.record(progress, metrics) && timetable.keeps_best()) store_->keep_best();
      // An epoch's cost is that of the first validation from its end on.
      const auto epoch = static_cast<size_t>(timetable.cursor_after(progress.step).epoch);
      const bool ends_epoch = epoch > trained.costs.size();
      trained.costs.resize(epoch, progress.valid->cost(timetable.metric()));
      const bool is_poor = ends_epoch && epoch <= bar.size() && trained.costs.back() > bar[epoch - 1];
      trained.was_cut = !timetable.finished(progress) && (is_poor || has_passed(deadline));
    }
    return trained;
  }

  /// With no validation.
  Trained run_for(int64_t steps, const std::function<void()>& check_in) {
    Trained trained;
    while (trained.progress.step < steps && !settings_.timetable.finished(trained.progress)) {
      if (!take_step(trained.progress, check_in)) return {};
    }
    return trained;
  }

  TrialFile file() {
    TrialFile file{.weights = copy_all(store_->kept_weights())};
    if (!kind_of(assignment_.job).can_blend()) return file;
    constexpr int64_t kMostRows = 20'000;
    constexpr int64_t kMostNumbers = 4'000'000;
    const int64_t width = std::ssize(model_.preprocessing.label.classes) + (valid_rows_.layout().row_bytes() / 4);
    const int64_t count = std::min({valid_rows_.rows(), kMostRows, std::max<int64_t>(kMostNumbers / width, 1)});
    data::Loader loader(valid_rows_.twin(), {.batch = count}, 0, alone_.partition());
    const TensorMap& rows = loader.next().rows;
    TensorMap weights = file.weights;
    models::Forward forward(model_.graph, models::Score(model_).outputs(), weights, *backend_);
    file.results = forward.run_all(rows, count);
    const bool has_exposure = std::ranges::any_of(
        model_.preprocessing.labels(), [](const features::Label* label) { return !label->objective.exposure.empty(); });
    for (const auto& [name, tensor] : rows) {
      if (name.ends_with(kLabel) || name == "weight" || name == features::kGroup || (has_exposure && name == "values"))
        file.rows[name] = tensor.clone();
    }
    return file;
  }

 private:
  /// False if it has diverged.
  bool take_step(Progress& progress, const std::function<void()>& check_in) {
    check_in();
    const double loss = learner_->step(feed_.next({progress.step + 1, 0, 1}, nullptr));
    progress.rows += settings_.timetable.rows_of(++progress.step);
    return std::isfinite(loss);
  }

  Assignment assignment_;
  const StepSettings& settings_;
  models::Model& model_;
  ThreadPool pool_{1};
  net::Communicator alone_;
  Replica replica_;
  std::unique_ptr<Backend> backend_;
  data::Cache valid_rows_;
  Feed feed_;
  std::optional<StateStore> store_;
  std::optional<Learner> learner_;
  std::optional<Validator> validator_;
};

}  // namespace

Work trial_work(Trials order, RunPaths paths, data::LocalCopies& copies) {
  return [order = std::move(order), paths = std::move(paths), &copies](size_t piece,
                                                                       const std::function<void()>& check_in) {
    const Trials::Training& training = order.trainings.at(piece);
    if (!training.is_needed && has_passed(order.deadline)) return PieceResult();
    const auto start = std::chrono::steady_clock::now();
    TrialLoop loop(order_for(order.base, training), paths, copies);
    const std::vector<double> bar = training.may_be_cut ? order.bar : std::vector<double>();
    Trained trained = training.steps_on_all > 0 ? loop.run_for(training.steps_on_all, check_in)
                                                : loop.run(bar, order.deadline, check_in);
    if (trained.progress.step > 0) loop.file().write(TrialFile::path_of(paths, training.name));
    trained.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    return PieceResult{.findings = to_bytes(trained)};
  };
}

}  // namespace bivy::train
