#include "cli/table_work.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <functional>
#include <utility>

#include "base/limits.h"
#include "base/text.h"
#include "base/thread_pool.h"
#include "data/storage/find_files.h"
#include "data/table/text_stream.h"
#include "features/drift.h"
#include "features/fit.h"
#include "features/inspect.h"
#include "launch/hugging_face.h"
#include "models/classes.h"
#include "models/feeding.h"
#include "models/keyed_columns.h"
#include "train/jobs/recommending.h"
#include "train/kind/model_kind.h"
#include "train/options/choices.h"
#include "train/rows/bad_rows.h"
#include "train/rows/model_source.h"
#include "train/rows/piece_work.h"
#include "train/run/outputs.h"

namespace bivy::cli {
namespace {

data::Table open_table(const train::Job& job, const data::ReadOptions& options, const Note& note) {
  data::Table table = data::Table::open(job.texts("data"), options);
  std::ranges::for_each(table.notes(), note);
  return table;
}

int threads_for(const train::Job& job) { return static_cast<int>(job.integer("threads").value_or(usable_cores())); }

// Unit by unit and merged in order, as training does it, so that the two agree.
features::Profile profile_of(const data::Table& table, const features::Profile& empty, ThreadPool& pool,
                             const Note& note, train::BadRows* bad_rows = nullptr) {
  const std::vector<std::string> columns = empty.names();
  features::Profile whole = empty;
  data::Irregularities seen;
  const int64_t units = train::scan_units(std::ssize(table.pieces()));
  for (int64_t first = 0; first < units; first += pool.size()) {
    const int64_t count = std::min<int64_t>(pool.size(), units - first);
    std::vector parts(count, std::pair(empty, data::Irregularities()));
    pool.run(count, [&](int64_t i) {
      const Range pieces = share_of(std::ssize(table.pieces()), first + i, units);
      for (int64_t piece = pieces.begin; piece < pieces.end; ++piece) {
        parts[i].second +=
            table.each_chunk(piece, columns, [&](const data::Chunk& chunk) { parts[i].first.add(chunk); });
      }
    });
    for (auto& [profile, irregularities] : parts) {
      whole.merge(profile);
      for (const std::string& fault : std::exchange(irregularities.bad_rows, {})) {
        if (bad_rows != nullptr) bad_rows->add(fault);
      }
      seen += irregularities;
    }
  }
  std::ranges::for_each(seen.notes(), note);
  return whole;
}

// A network that has only been imported may lack a loss, and has no label's column. It gets both as in training.
void connect_label(models::Model& model, train::Job job, const data::Table& table, ThreadPool& pool, const Note& note) {
  const train::Texts classes = job.texts("model.classes");
  if (model.connected()) {
    if (job.text("model.loss")) throw InputError("a trained model keeps its loss. Leave out model.loss.");
    if (!classes.empty()) throw InputError("a trained model keeps its classes. Leave out model.classes.");
    if (!job.text("label") || job.text("label") == model.preprocessing.label.column) return;
    throw InputError("the model was trained to predict {}. Leave out --label.",
                     quote(model.preprocessing.label.column));
  }
  if (!classes.empty()) model.preprocessing.label = models::named_classes(classes);
  if (!job.text("label")) {
    const bool has_loss = model.graph.outputs().contains(kLoss) && !job.text("model.loss");
    if (has_loss && model.preprocessing.label.classes.empty()) return;
    train::Texts spare = table.columns();
    for (const features::Raw& raw : model.preprocessing.raw) {
      std::erase_if(spare, [&](const std::string& name) { return name == raw.column || name == raw.second_column; });
    }
    if (spare.size() != 1 && std::ranges::count(spare, kLabel) == 0) {
      throw InputError("name the column to score against with --label. The columns are {}.",
                       quote_list(table.columns(), 30));
    }
    job.set("label", spare.size() == 1 ? spare[0] : kLabel);
  }
  train::match_column_names(job, table);
  features::Settings settings = train::column_settings(job);
  for (const std::string& text : job.texts("text")) settings.columns.erase(text);
  model.preprocessing.label.column = settings.label;
  const features::Profile profile =
      profile_of(table, features::Profile(job.labels(), settings), pool, [](std::string_view) {});
  std::ranges::for_each(models::connect(model, {}, profile, settings, job.text("model.loss").value_or("")), note);
}

/// Of the job's label among the model's, or else of the first.
size_t label_index(const models::Model& model, const train::Job& job) {
  train::Texts names;
  for (const features::Label* label : model.preprocessing.labels()) names.push_back(label->column);
  const auto found = std::ranges::find(names, job.text("label").value_or(names[0]));
  if (found == names.end())
    throw InputError("--label: the model predicts only {}. Name one of those.", quote_list(names));
  return found - names.begin();
}

}  // namespace

train::Applied apply_to_table(const std::string& name, const train::Job& job, const train::Apply& order,
                              const train::EngineOpener& open_engine, const train::Observer& observer) {
  using enum train::Apply::Task;
  const std::string model = launch::imported_model(name, observer.note);
  if (order.task == Evaluate && train::recommends(model)) {
    if (!order.by.empty()) throw InputError("a model that recommends is scored on all the events. Leave out --by.");
    return {.metrics = train::evaluate_recommender(model, job, open_engine, observer)};
  }
  if (order.task != Evaluate && (order.task != Explain || !order.out.empty())) {
    data::refuse_to_replace(job.texts("data"), order.out, "--out");
    train::refuse_to_spoil(model, order.out);
    if (order.keeps_parts()) train::refuse_parts_among_data(job, order.out);
  }
  train::keep_private(job, model, order.out);
  data::ReadOptions options = train::read_options(job, order.out);
  // Or the results after one would stand against the wrong rows.
  options.keep_empty_rows = order.task == Predict || order.task == Explain;
  models::TrainedModel trained = train::open_model(model, job, observer.note);
  if (trained.model.connected()) trained.model.preprocessing.read_as(job.columns(), /*refuses_others=*/true);
  train::set_threshold(trained.model.preprocessing, job);
  if (order.task == Explain)
    trained = train::kind_of(trained.model).explainer(trained, label_index(trained.model, job));
  const data::Table table = open_table(job, trained.model.reading(options), observer.note);
  if (order.task == Evaluate) {
    ThreadPool pool(threads_for(job));
    connect_label(trained.model, job, table, pool, observer.note);
  }
  return train::apply_model(trained, table, order, job, open_engine, observer);
}

Json drift_of(const std::string& model, const train::Job& job, const train::Observer& observer) {
  train::keep_private(job, model, "");
  models::StoredModel stored = train::open_stored_model(model, job, observer.note);
  models::Model& trained = stored.model;
  if (trained.connected()) trained.preprocessing.read_as(job.columns(), /*refuses_others=*/true);
  const data::Table table = open_table(job, trained.reading(train::read_options(job)), observer.note);
  features::DriftCheck check(trained.preprocessing, table.columns(), models::keyed_watchers(stored));
  if (check.columns().empty()) {
    throw InputError("the data has none of the model's columns. Its own are {}.", quote_list(table.columns(), 30));
  }
  ThreadPool pool(threads_for(job));
  for (size_t piece = 0; piece < table.pieces().size(); ++piece) {
    if (observer.wants_stop()) throw train::Interrupted();
    observer.progress({.phase = "reading", .done = static_cast<int64_t>(piece), .total = std::ssize(table.pieces())});
    table.each_chunk(piece, check.columns(), [&](const data::Chunk& chunk) { check.add(chunk, pool); });
  }
  if (check.rows() == 0) throw InputError("The data has no rows. Check that the files hold more than a header.");
  auto drifts = check.drifts();
  std::ranges::stable_sort(drifts, std::greater(), [](const auto& one) { return one.second.distance; });
  Json result = {{"rows", check.rows()}, {"drifted", Json::array()}};
  for (const auto& [column, drift] : drifts) {
    if (drift.finding.empty()) continue;
    result["drifted"].push_back(
        {{"column", data::as_utf8(column)},
         {"distance", drift.distance},
         {"finding", data::as_utf8(fmt::format("Column {} {}", quote(column), drift.finding))}});
  }
  return result;
}

Json inspect_table(train::Job job, const Note& note) {
  train::keep_private(job, "", "");
  const data::Table table = open_table(job, train::read_options(job), note);
  train::match_column_names(job, table);
  features::Settings settings = train::column_settings(job);
  settings.skips_bad_rows = false;  // only rows that cannot be split are skipped, so a bad value must still be told of
  ThreadPool pool(threads_for(job));
  train::BadRows bad_rows(job);
  features::Profile profile = profile_of(table, features::Profile(table.columns(), settings), pool, note, &bad_rows);
  bad_rows.finish(profile.rows(), {.note = note});
  if (const features::Categories late = features::undercounted_categories(profile, settings); !late.empty()) {
    const features::Profile empty(features::names_in(late), settings, late);
    profile.replace_columns(profile_of(table, empty, pool, [](std::string_view) {}));
  }
  return features::inspect(profile, settings,
                           train::kind_of(job).fit_options(job, profile.rows(), std::ssize(table.columns())),
                           features::associations_in(table, profile, settings.label));
}

}  // namespace bivy::cli
