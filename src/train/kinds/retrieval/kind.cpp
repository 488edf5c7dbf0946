#include "train/kinds/retrieval/kind.h"

#include <fmt/format.h>

#include "base/text.h"
#include "models/retrieval/snapshot_store.h"
#include "models/retrieval/towers.h"
#include "models/table_files.h"
#include "serve/servable.h"
#include "train/kinds/retrieval/event_work.h"
#include "train/kinds/retrieval/lists.h"
#include "train/kinds/retrieval/preparer.h"
#include "train/kinds/retrieval/scorer.h"
#include "train/kinds/retrieval/serving.h"

namespace bivy::train {
namespace {

namespace retrieval = models::retrieval;

/// What completes a worker's batches.
struct BatchCompleter {
  BatchCompleter(const models::Model& model, const std::string& cache)
      : design(retrieval::Design::of(model)),
        catalogue(retrieval::SnapshotStore(cache).open(design).catalogue()),
        inputs(design, catalogue, /*with_held_out=*/false) {}

  retrieval::Design design;
  retrieval::Catalogue catalogue;
  retrieval::TowerInputs inputs;
};

class Retrieval final : public ModelKind {
 public:
  std::string_view name() const override { return retrieval::kKindName; }

  std::vector<Option> options() const override {
    using enum OptionType;
    return {
        {"user", Text, "", "The column that says whose each event is."},
        {"item", Text, "", "The column that says which item each event is about."},
        {"time", Text, "",
         "The column of dates or numbers that puts events in order. Without it, the rows' order does."},
        {"users", Paths, "", "A table with the `user` column, whose other columns describe each user."},
        {"items", Paths, "", "A table with the `item` column, whose other columns describe each item."},
        {"model.dim", Integer, kAuto, "The width of users' and items' vectors.", {.range = {1, 4096}}},
        {"model.history", Integer, kAuto, "How many of a user's latest items the model sees.", {.range = {1, 4096}}},
        {"model.dropout", Number, kAuto, "The share dropped in the user's tower.", {.range = kBelowOne}},
        {"model.replay",
         Number,
         "1",
         "With --init-from and on a stream, the most earlier events to train on again for each new one.",
         {.range = {0, 100}}},
        {"model.index",
         Flag,
         kAuto,
         "Save an index of the items, which is quicker to search than all of them. `auto` does from 200,000 items, "
         "unless the data is a stream.",
         {.effect = Effect::Operation}},
        {"model.logq", Flag, kAuto, "Correct each negative for its chance of being in the batch. `auto` does."}};
  }

  void check(const Job& job) const override {
    const auto refuse_if = [](bool is_wrong, std::string_view remedy) {
      if (is_wrong) throw InputError("--model retrieval {}", remedy);
    };
    refuse_if(!job.text("init_from") && (!job.text("user") || !job.text("item")),
              "needs to know the columns of each event. Pass --user COLUMN --item COLUMN.");
    refuse_if(job.text("label") || job.text("weight") || job.number("threshold"),
              "takes each row as one event, and all alike. Leave out --label, --weight and --threshold.");
    refuse_if(!job.texts("valid").empty(),
              "validates on each user's latest events. Give --valid a share, such as 0.1.");
    refuse_if(job.text("valid_group") || job.text("valid_time"),
              "validates on each user's latest events. Leave out --valid-group and --valid-time.");
    refuse_if(job.text("cache") || job.tunes(), "has neither --cache nor tuning. Leave that out.");
    refuse_if(job.integer("accumulate") > 1, "takes its negatives from the whole batch. Leave out --accumulate.");
    refuse_if(job.text("strategy") == "average",
              "has keyed tables, which cannot be averaged. Choose another --strategy.");
  }

  std::unique_ptr<Preparer> open(const Preparer::Setting& setting) const override {
    return retrieval_preparer(setting);
  }

  Work piece_work(const Job& /*job*/, const KindTask& task, const data::Table* table,
                  const std::string& cache) const override {
    return retrieval_work(task, table, cache, [&] { return models::open_model(model_for_lists_in(cache)); });
  }

  MakeInputs inputs_maker(const Job& /*job*/, const models::Model& model, const std::string& cache) const override {
    return [completer = std::make_shared<const BatchCompleter>(model, cache)](const TensorMap& rows) {
      return completer->inputs.for_training(rows);
    };
  }

  std::unique_ptr<Scorer> scorer(const models::Model& model, const std::string& cache) const override {
    return rank_scorer(model, cache);
  }

  TensorSources attachments(const models::Model& model, const TensorSources& weights, const std::string& cache,
                            ThreadPool& pool, bool is_last, const std::function<void()>& check_in) const override {
    const retrieval::Design design = retrieval::Design::of(model);
    if (!design.is_indexed || !is_last) return {};
    models::StoredModel whole{model, weights};
    whole.weights.merge(models::TableFiles().open(cache, design.files()));
    return sources_of(retrieval::Recommender(whole, "the job").build_index(pool, check_in));
  }

  std::vector<std::string> table_files(const models::Model& model) const override {
    return retrieval::Design::of(model).files();
  }

  std::optional<EncodedStretch> encode_stretch(const Job& job, const RunPaths& paths, const models::Model& model,
                                               const data::Table& stretch, int64_t step) const override {
    return group_stretch(job, paths, model, stretch, step);
  }

  void check_predicts_rows(std::string_view path) const override {
    throw InputError(
        "{} holds a model that recommends. Use `bivy recommend`, or `bivy export` with the format item-vectors or "
        "user-vectors.",
        path);
  }

  std::unique_ptr<serve::Servable> serve(models::StoredModel stored, std::string_view path,
                                         const serve::Hardware& hardware) const override {
    hardware.require_cpu("recommendations are served");
    return serve_recommendations(stored, path);
  }

  std::vector<std::string> export_formats() const override { return {"item-vectors", "user-vectors"}; }

  std::string export_model(const std::string& path, const std::string& format, const std::string& out) const override {
    const int64_t count = export_vectors(path, /*of_users=*/format == "user-vectors", out);
    return fmt::format("Wrote {} to {}.", counted(count, "vector"), out);
  }
};

}  // namespace

Work retrieval_work(const KindTask& task, const data::Table* table, const std::string& cache,
                    const std::function<models::StoredModel()>& open_model) {
  const std::optional<ListOrder> order = ListOrder::in(task);
  return order ? list_work(*order, open_model(), cache) : event_work(task, table, cache, open_model);
}

const ModelKind& retrieval_kind() {
  static const Retrieval kKind;
  return kKind;
}

}  // namespace bivy::train
