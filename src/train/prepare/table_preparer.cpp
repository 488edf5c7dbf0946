#include "train/prepare/table_preparer.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/text.h"
#include "data/storage/safetensors.h"
#include "train/options/choices.h"
#include "train/options/groups.h"
#include "train/prepare/table_passes.h"
#include "train/prepare/validation_rows.h"
#include "train/rows/bad_rows.h"

namespace bivy::train {
namespace {

std::string describe_task(const Job& job, const models::Model& model, const Train& order) {
  const features::Preprocessing& preprocessing = model.preprocessing;
  Texts labels;
  for (const features::Label* label : preprocessing.labels()) {
    const features::Loss loss = label->objective.loss;
    const std::string task = !label->classes.empty()            ? fmt::format(" ({} classes)", label->classes.size())
                             : job.has_own_model()              ? ""
                             : loss == features::Loss::Squared  ? " (regression)"
                             : loss == features::Loss::Listwise ? " (ranking)"
                                                                : fmt::format(" ({} regression)", name_of(loss));
    labels.push_back(quote(label->column) + task);
  }
  if (const Texts targets = preprocessing.label_columns(); targets.size() != labels.size()) {
    labels = {quote_list(targets)};
  }
  const auto is_text_to_match = [](const features::Raw& raw) { return raw.is_label() && raw.is_text; };
  const char* const verb = std::ranges::any_of(preprocessing.raw, is_text_to_match) ? "Learning to find" : "Predicting";
  const std::string aim =
      preprocessing.label_columns().empty() ? "Learning" : fmt::format("{} {}", verb, fmt::join(labels, " and "));
  const int64_t columns =
      std::ssize(preprocessing.features) + std::ranges::count(preprocessing.raw, false, &features::Raw::is_label);
  const int64_t valid_rows = data::rows_in(order.valid_rows);
  const std::string validation = !order.folds.empty() ? fmt::format(", in {} folds", order.folds.size())
                                 : valid_rows > 0     ? ", validating on " + with_commas(valid_rows)
                                                      : "";
  return fmt::format("{} from {}, with {}. Training on {}{}.", aim, counted(columns, "column"),
                     counted(model.parameters(), "parameter"), counted(data::rows_in(order.rows), "row"), validation);
}

/// How many of the first pieces hold a whole batch, and so are enough for a dry run.
int64_t pieces_for_one_batch(const Job& job, const std::vector<int64_t>& first_rows) {
  return std::ranges::lower_bound(first_rows.begin(), first_rows.end() - 1, *job.integer("batch")) - first_rows.begin();
}

class TablePreparer final : public Preparer {
 public:
  TablePreparer(const Setting& setting, std::unique_ptr<Design> design)
      : job_(setting.job),
        observer_(setting.observer),
        paths_(setting.paths),
        reword_(setting.reword),
        design_(std::move(design)),
        reading_(design_->reading(job_)),
        table_(open("data", setting.adapt(reading_))) {
    design_->match(job_, table_, observer_);
    // Each of three passes would fetch those columns.
    if (3 * design_->columns_to_scan().size() >= table_.columns().size())
      table_ = table_.with_copies(paths_.data_copies());
  }

  const data::Table& table() const override { return table_; }
  std::string origin() const override { return design_->fingerprint(); }

  std::string prepare(PieceRunner& runner, Train& order) override {
    const bool resumes = !order.plan.model.empty();
    std::optional<data::Table> valid;
    if (!job_.texts("valid").empty()) valid = open("valid", table_.reading_alike(reading_));
    if (valid && resumes) check_unchanged(*valid, order.plan.valid_data);
    order.plan.valid_data = valid ? valid->fingerprint() : "";
    if (valid && !resumes) check_no_shared_files(job_, table_, *valid);

    BadRows bad_rows(job_);
    const auto skip = [&](const std::string& fault) { bad_rows.add(reword_(fault)); };

    const TablePasses passes{runner, job_, paths_.lasting_cache, observer_};
    const Scanned scanned = passes.scan(table_, design_->columns_to_scan(), design_->known_categories());
    if (!resumes) design_model(passes, scanned, order);
    // A tuning's checkpoint has no weights, since each trial starts anew.
    if (resumes && job_.tunes()) start_from(design_->given_weights(), order);
    if (job_.number("threshold")) {
      models::Model model = model_of(order.plan);
      set_threshold(model.preprocessing, job_);
      order.plan.model = to_string(model);
    }

    UseTable use = {.model = order.plan.model, .name = "rows", .first_rows = scanned.first_rows};
    if (job_.flag("dry_run")) {
      order.rows = passes.encode(table_, use, pieces_for_one_batch(job_, scanned.first_rows), skip).kept;
      return "";
    }
    const models::Model model = model_of(order.plan);
    use.counts_cells = !resumes && !job_.streams() && job_.text("init_from");
    if (valid) {
      const bool seeks_copies =
          !resumes && !job_.streams() && rows_are_distinctive(model.preprocessing, scanned.profile);
      encode_with_validation(passes, use, *valid, seeks_copies, skip, order);
    } else if (job_.integer("folds") > 1) {
      encode_folds(passes, use, skip, order);
    } else {
      use.split = order.plan.split;
      if (resumes && use.split.held_out.empty()) use.holdout = job_.number("valid").value_or(0);
      order.valid_rows = encode_training(passes, use, skip, order).held_out;
    }
    bad_rows.finish(data::rows_in(order.rows), observer_);
    if (order.valid_rows.empty() && order.folds.empty() && job_.number("valid") > 0) {
      throw InputError(
          "no rows can be held out for validation: too few are good, or too many must stay together. Pass --valid 0.");
    }
    return describe_task(job_, model, order);
  }

 private:
  using Skip = std::function<void(const std::string&)>;

  data::Table open(std::string_view key, const data::ReadOptions& options) const {
    data::Table table = data::Table::open(job_.texts(key), options);
    for (const std::string& note : table.notes()) observer_.note(note);
    return table;
  }

  void design_model(const TablePasses& passes, const Scanned& scanned, Train& order) {
    models::StoredModel trained = design_->finish(job_, table_, scanned.profile, observer_);
    parameter_settings(job_, trained.model.graph);  // to refuse a wrong group before the data is encoded
    if (job_.number("valid") > 0 && !job_.flag("dry_run")) {
      HeldOut held_out = hold_out(passes, table_, scanned, trained.model, design_->groups());
      order.plan.split = std::move(held_out.split);
      design_->refit_label(trained.model, job_, held_out.training);
      if (const std::optional<features::Period>& period = order.plan.split.period) {
        observer_.note(
            fmt::format("The rows whose {} is {} or later are held out.", quote(period->column), period->start()));
      }
      if (design_->groups()) {
        observer_.note(fmt::format("Rows that have the same {} stay together, in training or in validation.",
                                   quote(design_->groups()->column)));
      }
    }
    order.plan.model = to_string(trained.model);
    start_from(trained.weights, order);
  }

  void start_from(const TensorSources& weights, Train& order) const {
    if (weights.empty()) return;
    order.first_weights = "first-weights.safetensors";
    data::write_safetensors(data::join_path(paths_.cache(), order.first_weights), weights);
  }

  Encoded encode_training(const TablePasses& passes, const UseTable& use, const Skip& skip, Train& order) const {
    Encoded encoded = passes.encode(table_, use, std::ssize(table_.pieces()), skip);
    if (encoded.rows_read != use.first_rows.back()) {
      throw InputError("the data changed while it was being read. Start again once it is fully written.");
    }
    if (use.counts_cells) {
      features::check_for_mismatch(models::model_from_string(use.model, "the job's model").preprocessing,
                                   encoded.counts);
    }
    order.rows = std::move(encoded.kept);
    return encoded;
  }

  void encode_folds(const TablePasses& passes, UseTable use, const Skip& skip, Train& order) const {
    use.split = order.plan.split;
    use.folds = *job_.integer("folds");
    order.folds = encode_training(passes, use, skip, order).folds;
    for (const std::vector<data::CacheFile>& fold : order.folds) {
      if (fold.empty())
        throw InputError("there are too few rows, or groups of them, for {} folds. Pass fewer --folds.", use.folds);
      order.rows.insert(order.rows.end(), fold.begin(), fold.end());
    }
  }

  /// The validation rows go first, so that the training rows can be searched for their copies as they are encoded.
  void encode_with_validation(const TablePasses& passes, UseTable training, const data::Table& valid, bool seeks_copies,
                              const Skip& skip, Train& order) const {
    const UseTable::Finds finds = seeks_copies ? UseTable::Finds::Contents : UseTable::Finds::Nothing;
    UseTable use = {.model = training.model, .name = "validation", .split = order.plan.split, .finds = finds};
    const Encoded all = passes.encode(valid, use, std::ssize(valid.pieces()), skip);
    order.valid_rows = all.kept;
    if (order.valid_rows.empty()) {
      throw InputError("--valid: the data has no rows. Give other files, or a share such as 0.1.");
    }
    training.finds = finds;
    training.sought = all.contents;
    std::ranges::sort(training.sought);
    Encoded encoded = encode_training(passes, training, skip, order);
    if (!seeks_copies) return;

    use.split = order.plan.split = without_copies(job_, all, std::move(encoded), observer_);
    if (use.split.held_out.empty()) return;
    order.valid_rows = passes.encode(valid, use, std::ssize(valid.pieces()), [](const std::string&) {}).kept;
  }

  Job& job_;
  const Observer& observer_;
  const RunPaths& paths_;
  std::function<std::string(const std::string&)> reword_;
  std::unique_ptr<Design> design_;
  data::ReadOptions reading_;
  data::Table table_;
};

}  // namespace

std::unique_ptr<Preparer> table_preparer(const Preparer::Setting& setting, std::unique_ptr<Design> design) {
  return std::make_unique<TablePreparer>(setting, std::move(design));
}

}  // namespace bivy::train
