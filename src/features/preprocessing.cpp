#include "features/preprocessing.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "features/column_kind.h"

namespace bivy::features {
namespace {

void refuse_keys_for_training(const std::string& column, const Json& keys) {
  for (const ColumnKey& key : column_keys()) {
    if (key.is_for_reading || !keys.contains(key.name)) continue;
    throw InputError("The key {} of column {} is settled in training, and the model keeps it. Leave it out.", key.name,
                     quote(column));
  }
}

}  // namespace

void NumberFormat::follow(const ColumnSettings& given) {
  if (given.decimal) decimal = given.decimal;
  if (given.plain_number) plain_number = given.plain_number;
}

Kind Feature::kind() const { return how->kind(); }

void Layout::add(const Feature& feature) { feature.how->lay_out(feature.column, *this); }

int64_t Layout::value_of(const std::string& column) const {
  const auto found = std::ranges::find(values, column, &Value::column);
  if (found == values.end()) throw InputError("the model is damaged: it has no number column {}.", quote(column));
  return found - values.begin();
}

int64_t Layout::width() const {
  int64_t floats = std::ssize(values);
  for (const Id& id : ids) floats += id.role == IdRole::FrequentValue ? 0 : id.size;
  return floats;
}

Layout Preprocessing::layout() const {
  Layout layout;
  for (const Feature& feature : features) layout.add(feature);
  return layout;
}

std::vector<const Label*> Preprocessing::labels() const {
  std::vector<const Label*> all = {&label};
  for (const Label& extra : extra_labels) all.push_back(&extra);
  return all;
}

std::vector<Label*> Preprocessing::labels() {
  std::vector<Label*> all = {&label};
  for (Label& extra : extra_labels) all.push_back(&extra);
  return all;
}

std::vector<std::string> Preprocessing::label_columns() const {
  std::vector<std::string> names;
  for (const Raw& one : raw) {
    if (one.is_label()) names.push_back(one.column);
  }
  if (!names.empty()) return names;
  std::ranges::transform(labels(), std::back_inserter(names), &Label::column);
  std::erase(names, "");
  return names;
}

void Preprocessing::require_fixed_shapes(std::string_view format) const {
  if (!tokenizer.empty()) throw InputError("{} cannot hold the model's tokenizer. Pass --format transformers.", format);
  for (const Raw& one : raw) {
    if (one.dimension.empty() || one.is_label()) continue;
    throw InputError(
        "the rows of column {} differ in length, which Bivy cannot write in {}. Use `bivy serve`, or put the weights "
        "back in your module with load_into.",
        quote(one.column), format);
  }
}

std::vector<std::string> Preprocessing::columns(std::span<const std::string> available, bool with_label) const {
  // Readers match a name in any letter case.
  absl::flat_hash_set<std::string> folded;
  for (const std::string& name : available) folded.insert(absl::AsciiStrToLower(name));
  const auto has = [&](const std::string& name) { return folded.contains(absl::AsciiStrToLower(name)); };

  std::vector<std::string> needed;
  absl::flat_hash_set<std::string_view> listed;
  const auto need = [&](const std::string& name, std::string_view use) {
    if (!has(name)) {
      throw InputError(
          "The data has no column {}, which {}.{} Its columns are {}. If it has no header, pass --column-names.",
          quote(name), use, did_you_mean(name, available), quote_list(available, 30));
    }
    if (listed.insert(name).second) needed.push_back(name);
  };
  for (const Feature& feature : features) need(feature.column, "the model was trained on");
  for (const Raw& one : raw) {
    if (one.is_label() && !with_label) continue;
    const char* const use = one.is_text ? "the model reads unless --text names another" : "the model takes";
    need(one.column, one.is_label() ? "is the model's label" : use);
    if (!one.second_column.empty()) need(one.second_column, use);
  }
  for (const Label* one : labels()) {
    if (with_label && !one->column.empty()) need(one->column, "is the model's label");
  }
  if (with_label && !label.objective.group.empty()) need(label.objective.group, "says which rows are ranked together");
  if (with_label && weight && has(weight->column)) needed.push_back(weight->column);
  return needed;
}

void Preprocessing::read_as(const Json& columns, bool refuses_others) {
  const std::vector<Label*> all = labels();
  std::vector<std::string> used(all.size());
  std::ranges::transform(all, used.begin(), &Label::column);
  for (const Feature& feature : features) used.push_back(feature.column);
  for (const auto& [name, given] : Settings::parse(columns).columns) {
    if (refuses_others) refuse_keys_for_training(name, columns.at(name));
    if (const auto feature = std::ranges::find(features, name, &Feature::column); feature != features.end()) {
      if (given.mismatch && feature->expectation) feature->expectation->mismatch = *given.mismatch;
      if (auto changed = feature->how->read_as(given)) feature->how = std::move(changed);
    } else if (const auto one = std::ranges::find(all, name, &Label::column); one != all.end()) {
      (*one)->format.follow(given);
    } else if (refuses_others) {
      throw InputError("The settings name column {}, which the model does not preprocess.{} Leave them out.",
                       quote(name), did_you_mean(name, used));
    }
  }
}

}  // namespace bivy::features
