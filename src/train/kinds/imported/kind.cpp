#include "train/kinds/imported/kind.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/text.h"
#include "models/classes.h"
#include "models/feeding.h"
#include "models/keyed_inputs.h"
#include "models/text/export.h"
#include "train/kinds/imported/text_design.h"
#include "train/options/choices.h"
#include "train/prepare/table_preparer.h"
#include "train/rows/model_source.h"

namespace bivy::train {
namespace {

models::FittedInputs fitted_inputs(const Job& job, const data::Table& table) {
  models::FittedInputs inputs;
  for (const auto& [name, columns] : job.named(kInputs)) {
    for (const std::string& given : std::get<Texts>(columns)) {
      const std::string& column = table.column_named(given, "inputs." + name);
      if (std::ranges::count(job.labels(), column) > 0) {
        throw InputError("inputs.{} lists the label {}. Leave it out of the list.", name, quote(column));
      }
      inputs[name].push_back(column);
    }
  }
  return inputs;
}

std::set<std::string> keyed_inputs(const models::FittedInputs& inputs, const features::Settings& settings) {
  const auto is_keyed = [&](const std::string& name) {
    return settings.of(name).encoding == features::Encoding::Keyed;
  };
  std::set<std::string> names;
  for (const auto& [name, columns] : inputs) {
    if (std::ranges::none_of(columns, is_keyed)) continue;
    if (const auto other = std::ranges::find_if_not(columns, is_keyed); other != columns.end()) {
      throw InputError("inputs.{} has keyed columns, so {} must be keyed too. Pass {}, or give it an input of its own.",
                       name, quote(*other), features::set_option(*other, "encoding", "keyed"));
    }
    names.insert(name);
  }
  return names;
}

class ImportedDesign final : public Design {
 public:
  using Design::Design;

 private:
  void settle(models::Model& model, Job& job, const data::Table& table) override {
    follow_text_options(model, job);
    if (job.number("model.dropout")) throw InputError("model.dropout is not for your own network. Leave it out.");
    const Texts targets = model.preprocessing.label_columns();
    const auto is_there = [&](const std::string& name) { return table.has_column(name); };
    if (!job.text("label") && targets.size() > 1 && std::ranges::all_of(targets, is_there)) job.set("label", targets);
  }

  Texts match_new(models::Model& model, const Job& job, const data::Table& table, const Observer& observer) override {
    features::Preprocessing& preprocessing = model.preprocessing;
    if (const Texts classes = job.texts("model.classes"); !classes.empty()) {
      preprocessing.label = models::named_classes(classes);
    }
    preprocessing.label.column = job.text("label").value_or("");
    const models::FittedInputs inputs = fitted_inputs(job, table);
    Texts to_scan = job.labels();
    if (job.text("weight")) to_scan.push_back(*job.text("weight"));
    Texts others = table.columns();
    std::erase_if(others, [&](const std::string& name) {
      return name != preprocessing.label.column && std::ranges::count(to_scan, name) > 0;
    });
    if (inputs.empty()) std::ranges::for_each(models::match_columns(model, others), observer.note);
    models::check_feeds(model, inputs, table);
    if (const std::set<std::string> keyed = keyed_inputs(inputs, column_settings(job)); !keyed.empty()) {
      model.graph = models::with_keyed_inputs(model.graph, keyed, given_weights());
    }

    for (const auto& [name, columns] : inputs) {
      for (const std::string& column : columns) {
        if (std::ranges::count(to_scan, column) == 0) to_scan.push_back(column);
      }
    }
    for (const features::Raw& raw : preprocessing.raw) {
      const bool has_settings = job.columns().contains(raw.column);
      if (has_settings && !inputs.contains(raw.input) && std::ranges::count(to_scan, raw.column) == 0) {
        throw InputError(
            "column {} goes to the model as it is, so its settings would do nothing. List it in inputs.{}.",
            quote(raw.column), raw.input);
      }
    }
    return to_scan;
  }

  void build(models::Model& model, Job& job, const Survey& survey, const Observer& observer) override {
    // Its own loss needs nothing fitted, and a column has been scanned only to count the rows.
    if (!job.text("label") && !job.text("weight") && job.named(kInputs).empty()) {
      model.preprocessing.label = {};
      return;
    }
    features::Settings settings = survey.settings;
    std::erase_if(settings.columns,
                  [&](const auto& entry) { return std::ranges::count(columns_to_scan(), entry.first) == 0; });
    std::ranges::for_each(models::connect(model, fitted_inputs(job, survey.table), survey.profile, settings,
                                          job.text("model.loss").value_or("")),
                          observer.note);
  }
};

class Imported final : public ModelKind {
 public:
  std::string_view name() const override { return kOwnModel; }

  std::vector<Option> options() const override {
    using enum OptionType;
    return {{"max_length",
             Integer,
             "",
             "The most tokens to keep of a text. Without it, as many as the model says.",
             {.range = {4, 1e6}}},
            {"model.dropout", Number, kAuto, "For a model of text, 0 turns its own off.", {.range = kBelowOne}},
            {"model.loss",
             Text,
             kAuto,
             "The loss of a model that has none. `auto` follows its output and the label.",
             {.choices = "cross_entropy binary_cross_entropy mse mae huber"}},
            {"model.classes", Texts, "",
             "The label's classes, in the order of the model's scores. Otherwise they are those that the model was "
             "imported with, or else the label's, sorted."},
            {"model.batch_norm",
             Text,
             "global",
             "Whose rows batch norm sees: the whole batch, or each worker's own of each part.",
             {.choices = "global worker"}}};
  }

  std::unique_ptr<Preparer> open(const Preparer::Setting& setting) const override {
    const Job& job = setting.job;
    const bool reads_text = !job.text("init_from") && has_tokenizer(model_path(job));
    return table_preparer(setting, reads_text ? text_design(job) : std::make_unique<ImportedDesign>(job));
  }

  std::vector<std::string> export_formats() const override { return {"transformers"}; }

  std::string export_model(const std::string& path, const std::string& /*format*/,
                           const std::string& out) const override {
    return fmt::format("Wrote {}, for {} to load.", out,
                       models::text::export_to_transformers(open_model(path, {}), out));
  }
};

}  // namespace

const ModelKind& imported_kind() {
  static const Imported kKind;
  return kKind;
}

}  // namespace bivy::train
