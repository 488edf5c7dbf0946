#include "train/kinds/retrieval/preparer.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/limits.h"
#include "base/text.h"
#include "data/storage/safetensors.h"
#include "features/fit.h"
#include "models/retrieval/hnsw.h"
#include "train/kinds/retrieval/grouping.h"
#include "train/kinds/retrieval/local_runner.h"
#include "train/options/choices.h"
#include "train/options/defaults.h"
#include "train/options/groups.h"
#include "train/prepare/table_passes.h"
#include "train/rows/bad_rows.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;
using retrieval::SnapshotStore;

/// That of --init-from. The others follow the step at which their events begin.
constexpr int64_t kFirstSnapshot = 0;
int64_t snapshot_after(int64_t step) { return step + 1; }

void keep_snapshot(const RunPaths& paths, int64_t number) {
  SnapshotStore(paths.cache()).copy(number, SnapshotStore(paths.events()));
  for (const std::string& folder : {paths.cache(), paths.events()}) SnapshotStore(folder).prune(number);
}

/// Enough events to tell good weights from bad, and no more: they are not trained on, and each is scored against every
/// item.
double share_to_hold_out(int64_t events, int64_t items) {
  constexpr int64_t kFewestEventsToSplit = 500;
  const double wanted = std::clamp(5e8 / static_cast<double>(items), 2e3, 1e4);
  return events < kFewestEventsToSplit ? 0 : std::min(0.05, wanted / static_cast<double>(events));
}

void settle_retrieval(Job& job, int64_t rows, bool validates) {
  if (!validates) job.set("valid", 0.0);
  const auto by_rows = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::sqrt(rows))));
  job.fill("batch", std::clamp<int64_t>(by_rows, 64, 1024));
  if (job.text("optimizer")->starts_with("adam"))
    job.fill("lr", job.text("init_from") && !job.streams() ? 0.002 : 0.003);
  job.fill("model.average", validates ? 0.99 : 0.0);
  settle_optimizer(job);
  if (has_length(job)) return;
  if (const std::optional<std::string> needy = what_needs_length(job)) {
    throw InputError("{} must know where training ends. Pass --epochs or --steps.", *needy);
  }
  const int64_t epoch = data::steps_per_epoch(rows, *job.integer("batch"));
  if (validates) {
    job.fill("patience", std::max<int64_t>(4, 500 / epoch));
  } else if (job.integer("patience")) {
    throw InputError("--patience needs events to validate on. Leave it out, or pass --valid.");
  } else {
    // A trained model would learn a second pass by rote.
    job.fill("epochs", job.text("init_from") ? 1 : std::max<int64_t>(8, 300 / epoch));
  }
}

class RetrievalPreparer final : public Preparer {
 public:
  explicit RetrievalPreparer(const Setting& setting)
      : setting_(setting),
        job_(setting.job),
        observer_(setting.observer),
        events_(open(job_.texts("data"), setting.adapt(read_options(job_)))) {
    if (observer_.read_again) throw InputError("--model retrieval reads its events once. Give a table, or files.");
    if (const std::optional<std::string> path = job_.text("init_from")) adopt(models::open_model(*path), *path);
    match_columns();
  }

  const data::Table& table() const override { return events_; }

  std::string prepare(PieceRunner& runner, Train& order) override {
    const bool resumes = !order.plan.model.empty();
    check_side_tables(order.plan, resumes);
    Grouping grouping(runner, job_, resumes ? resumed_design(order) : new_design(runner));
    const int64_t events = grouping.read_events(events_);
    // A stream's later stretches have them from the first.
    if (users_ && setting_.first_step == 0) grouping.read_users(*users_);
    if (items_ && setting_.first_step == 0) describe_items(grouping);
    BadRows bad_rows(job_);
    for (const std::string& fault : std::exchange(grouping.seen.bad_rows, {})) bad_rows.add(setting_.reword(fault));
    bad_rows.finish(events, observer_);
    if (events == 0) throw InputError("the data has no events. Check that the files hold more than a header.");

    const bool was_asked_for = job_.is_given("valid");
    const bool validates = (!has_length(job_) && !earlier_) || what_needs_validation(job_);
    job_.fill("valid", validates ? share_to_hold_out(events, grouping.items()) : 0.0);
    grouping.group(*job_.number("valid"));
    if (was_asked_for && job_.number("valid") > 0 && grouping.valid_rows.empty()) {
      throw InputError("no events can be held out: too few users have had two items. Pass --valid 0.");
    }
    order.rows = grouping.rows;
    order.valid_rows = grouping.valid_rows;
    settle_retrieval(job_, data::rows_in(order.rows), !order.valid_rows.empty());

    retrieval::Design design = grouping.design();
    design.is_indexed = settle_index(design.items);
    const models::Model model = design.model({events_.columns(), !job_.texts("column_names").empty()});
    parameter_settings(job_, model.graph);  // to refuse a wrong group
    order.plan.model = to_string(model);
    if (!resumes) start_anew(order);
    if (job_.streams()) keep_snapshot(setting_.paths, grouping.design().snapshot);
    tell_of(grouping, events);
    return describe(grouping);
  }

 private:
  data::Table open(const Texts& patterns, const data::ReadOptions& options) const {
    data::Table table = data::Table::open(patterns, options);
    std::ranges::for_each(table.notes(), observer_.note);
    return table;
  }

  /// Takes the columns and the towers' shape from the model to start from.
  void adopt(models::StoredModel stored, const std::string& path) {
    const retrieval::Design design = retrieval::Design::of(stored.model, path);
    job_.fill("user", design.user.name);
    job_.fill("item", design.item.name);
    if (!design.time.empty() && !job_.text("time")) {
      if (!events_.has_column(design.time)) {
        throw InputError(
            "--init-from: the model puts events in order by {}, which the data lacks. Add that column, or name its new "
            "one with --time.",
            quote(design.time));
      }
      job_.fill("time", design.time);
    }
    for (const auto& [key, value] : {std::pair("model.dim", design.dim), {"model.history", design.history}}) {
      job_.fill(key, value);
      if (job_.integer(key) != value)
        throw InputError("--init-from: the model has a {} of {}. Leave that out.", key, value);
    }
    job_.fill("model.dropout", design.dropout);
    job_.fill("model.logq", design.corrects_sampling);
    earlier_ = std::move(stored);
  }

  void match_columns() {
    Texts named;
    for (const std::string key : {"user", "item", "time"}) {
      if (!job_.text(key)) continue;
      const std::string& column = events_.column_named(*job_.text(key), "--" + key);
      if (std::ranges::count(named, column) > 0) {
        throw InputError("--{} names {}, which already has another role. Give each its own column.", key,
                         quote(column));
      }
      if (key != "time" && (column == "rank" || column == "score" || column == "vector")) {
        throw InputError("--{}: the results have a column {} of their own. Rename yours.", key, quote(column));
      }
      job_.set(key, named.emplace_back(column));
    }
    // What chooses among the events, or names their columns, says nothing of these tables.
    const data::ReadOptions given = read_options(job_);
    const data::ReadOptions options{
        .encoding = given.encoding, .skips_bad_rows = given.skips_bad_rows, .resolve_lake = given.resolve_lake};
    for (const auto& [key, id, table] : {std::tuple("users", "user", &users_), {"items", "item", &items_}}) {
      if (job_.texts(key).empty()) continue;
      *table = open(job_.texts(key), options);
      (*table)->column_named(*job_.text(id), fmt::format("--{}", id));
      std::ranges::copy((*table)->columns(), std::back_inserter(named));
    }
    std::ranges::copy(events_.columns(), std::back_inserter(named));
    features::check_column_names(named, column_settings(job_));
  }

  /// The plan keeps their fingerprints where a table for validation would have its own.
  void check_side_tables(RunPlan& plan, bool resumes) const {
    const Texts before = split(plan.valid_data, '\n');
    Texts now;
    for (const std::optional<data::Table>& table : {users_, items_}) {
      if (table && resumes && !job_.streams()) check_unchanged(*table, before.at(now.size()));
      now.push_back(table ? table->fingerprint() : "");
    }
    plan.valid_data = now[0] + '\n' + now[1];
  }

  retrieval::SideColumns fit_side(PieceRunner& runner, const data::Table& table, const std::string& id) const {
    Texts columns = table.columns();
    std::erase(columns, table.column_named(id, "the ids"));
    if (columns.empty()) return {};
    const features::Profile profile =
        TablePasses{runner, job_, setting_.paths.lasting_cache, observer_}.scan(table, columns, {}).profile;
    if (profile.rows() == 0) return {};
    return retrieval::SideColumns::fit(profile, column_settings(job_), observer_.note);
  }

  retrieval::Design new_design(PieceRunner& runner) const {
    job_.fill("model.dim", int64_t{64});
    job_.fill("model.history", int64_t{50});
    job_.fill("model.dropout", 0.2);
    job_.fill("model.logq", true);
    retrieval::Design design;
    if (earlier_) {
      design = retrieval::Design::of(earlier_->model);
      SnapshotStore(runner.cache()).adopt({design, earlier_->weights}, kFirstSnapshot);
      design.base = kFirstSnapshot;
      for (const auto& [table, side] : {std::pair(&users_, &design.user_side), {&items_, &design.item_side}}) {
        if (!*table || (*table)->columns().size() <= side->names().size() + 1) continue;
        observer_.note("The model keeps the side columns that it was first trained with, and uses no others.");
      }
    } else {
      if (users_) design.user_side = fit_side(runner, *users_, *job_.text("user"));
      if (items_) design.item_side = fit_side(runner, *items_, *job_.text("item"));
    }
    // The earlier model's spelling stays, so that the two can be compared.
    for (const auto& [name, key] :
         {std::pair(&design.user.name, "user"), {&design.item.name, "item"}, {&design.time, "time"}}) {
      const bool is_same =
          !name->empty() && events_.has_column(*name) && events_.column_named(*name, key) == job_.text(key);
      if (!is_same) *name = job_.text(key).value_or("");
    }
    design.dim = *job_.integer("model.dim");
    design.history = *job_.integer("model.history");
    design.dropout = *job_.number("model.dropout");
    design.corrects_sampling = job_.flag("model.logq");
    design.evict_after = eviction().value_or(job_.streams() ? design.evict_after : 0);
    design.snapshot = snapshot_after(setting_.first_step);
    return design;
  }

  std::optional<int64_t> eviction() const {
    const features::Settings settings = column_settings(job_);
    for (const char* role : {"user", "item"}) {
      const std::string column = *job_.text(role);
      const features::ColumnSettings given = settings.of(column);
      if (given.admit_after || given.max_megabytes || (given.evict_after && column != job_.text("item"))) {
        throw InputError(
            "--model retrieval cannot limit {} in that way. To forget old items, and their users, pass {}.",
            quote(column), features::set_option(*job_.text("item"), "evict_after", "STEPS"));
      }
    }
    const std::optional<int64_t> steps = settings.of(*job_.text("item")).evict_after;
    if (steps && !job_.streams()) {
      throw InputError(
          "--model retrieval forgets items only on a stream. Leave evict_after out, and train on the recent events.");
    }
    return steps;
  }

  /// A stream goes on with the checkpoint's stretch, or with the next.
  retrieval::Design resumed_design(const Train& order) const {
    retrieval::Design design = retrieval::Design::of(model_of(order.plan));
    if (const int64_t number = snapshot_after(setting_.first_step); number != design.snapshot) {
      design.base = std::exchange(design.snapshot, number);
    }
    if (design.base < 0) return design;
    const SnapshotStore kept(setting_.paths.events());
    if (!kept.has(design.base)) {
      throw InputError(
          "cannot resume, because {} lacks the users and items that the job began from. Restore it, or go on with "
          "--init-from in a new run.",
          setting_.paths.events());
    }
    kept.copy(design.base, SnapshotStore(setting_.paths.cache()));
    return design;
  }

  void describe_items(Grouping& grouping) const {
    const int64_t known = grouping.items();
    const int64_t lacking = grouping.read_items(*items_);
    // A later job need list only the new items.
    if (lacking == 0 || earlier_) return;
    if (lacking == known && !job_.streams()) {
      throw InputError("--items has none of the events' {}. Check that its column {} spells the ids as they do.",
                       counted(known, "item"), quote(*job_.text("item")));
    }
    observer_.note(fmt::format("--items has no row for {} of the events' {}, so those have no side columns.",
                               with_commas(lacking), counted(known, "item")));
  }

  bool settle_index(int64_t items) const {
    constexpr int64_t kFewestItemsToIndex = 200'000;
    const bool was_asked_for = job_.is_given("model.index");
    if (was_asked_for ? !job_.flag("model.index") : items < kFewestItemsToIndex || job_.streams()) return false;
    try {
      retrieval::Hnsw::check_available();
    } catch (const Error& error) {
      if (was_asked_for) throw;
      observer_.note(fmt::format("The model will have no index, and so search all its items: {}", error.what()));
      return false;
    }
    observer_.note("After the last step, the first worker builds an index of the items.");
    return true;
  }

  void start_anew(Train& order) const {
    data::remove_tree(setting_.paths.events());
    if (!earlier_) return;
    SnapshotStore(setting_.paths.cache()).copy(kFirstSnapshot, SnapshotStore(setting_.paths.events()));
    order.first_weights = "first-weights.safetensors";
    data::write_safetensors(data::join_path(setting_.paths.cache(), order.first_weights),
                            retrieval::towers_among(earlier_->weights));
  }

  void tell_of(const Grouping& grouping, int64_t events) const {
    std::ranges::for_each(grouping.notes(), observer_.note);
    if (earlier_ && !job_.streams() && !grouping.has_met_earlier_item()) {
      observer_.note("The model knows none of these events' items. Unless all are new, check how their ids are spelt.");
    }
    if (const int64_t repeats = events - new_rows(grouping) - data::rows_in(grouping.valid_rows); repeats > 0) {
      observer_.note(fmt::format("In {}, a user has an item again. That makes it recent, and is not learnt twice.",
                                 counted(repeats, "event")));
    }
  }

  static int64_t new_rows(const Grouping& grouping) { return data::rows_in(grouping.rows) - grouping.replayed; }

  static std::string describe(const Grouping& grouping) {
    std::string line =
        fmt::format("Learning to recommend {} to {}. Training on {}", counted(grouping.design().items, "item"),
                    counted(grouping.design().users, "user"), counted(new_rows(grouping), "event"));
    if (grouping.replayed > 0)
      line += fmt::format(" and {} of the model's earlier ones", with_commas(grouping.replayed));
    if (const int64_t held_out = data::rows_in(grouping.valid_rows); held_out > 0) {
      line += fmt::format(", validating on {} that came later", with_commas(held_out));
    }
    return line + ".";
  }

  Setting setting_;
  Job& job_;
  const Observer& observer_;
  data::Table events_;
  std::optional<data::Table> users_;
  std::optional<data::Table> items_;
  std::optional<models::StoredModel> earlier_;
};

}  // namespace

std::unique_ptr<Preparer> retrieval_preparer(const Preparer::Setting& setting) {
  return std::make_unique<RetrievalPreparer>(setting);
}

EncodedStretch group_stretch(const Job& job, const RunPaths& paths, const models::Model& model,
                             const data::Table& stretch, int64_t step) {
  const auto make_work = [&](const KindTask& task) { return event_work(task, &stretch, paths.cache()); };
  // On half of the cores, since the workers are training meanwhile.
  LocalRunner runner(paths.cache(), std::max(usable_cores() / 2, 1), make_work, [] {});
  retrieval::Design design = retrieval::Design::of(model);
  design.base = std::exchange(design.snapshot, snapshot_after(step));
  Grouping grouping(runner, job, design);
  if (grouping.read_events(stretch) == 0) return {.seen = grouping.seen};
  grouping.group(0);
  keep_snapshot(paths, design.snapshot);
  return {grouping.rows, to_string(grouping.design().model(model.header)), grouping.seen};
}

}  // namespace bivy::train
