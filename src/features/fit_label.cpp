#include <absl/strings/ascii.h>
#include <absl/strings/strip.h>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "base/text.h"
#include "features/fit_column.h"
#include "features/spelling.h"

namespace bivy::features {
namespace {

constexpr int64_t kMostClasses = 10'000;
/// Whole numbers are classes when there are this few, and may well be up to the second bound.
constexpr int64_t kMostInferredClasses = 20;
constexpr int64_t kMostPlausibleClasses = 100;

using Classes = std::vector<Tally::Entry>;

template <typename Number>
std::optional<Number> spelled(std::string_view key) {
  Number value = 0;
  const auto [stop, error] = std::from_chars(key.begin(), key.end(), value);
  if (error != std::errc() || stop != key.end()) return std::nullopt;
  return value;
}

LabelType type_of(const Classes& classes) {
  const auto all = [&](auto test) { return std::ranges::all_of(classes, test, &Tally::Entry::value); };
  if (all([](const std::string& key) { return key == "true" || key == "false"; })) return LabelType::Boolean;
  if (all([](const std::string& key) { return std::to_string(spelled<int64_t>(key).value_or(0)) == key; })) {
    return LabelType::Integer;
  }
  const auto real = [](const std::string& key) { return number_key(spelled<double>(key).value_or(0)) == key; };
  return all(real) && all([](const auto& key) { return in_range(*spelled<double>(key)); }) ? LabelType::Real
                                                                                           : LabelType::Text;
}

Label classifier(const std::string& column, Classes classes) {
  Label label{column, classes.size() == 2 ? Task::Binary : Task::Multiclass, type_of(classes)};
  std::ranges::sort(classes, {}, &Tally::Entry::value);
  if (label.type == LabelType::Integer || label.type == LabelType::Real) {
    std::ranges::stable_sort(classes, {}, [](const auto& entry) { return *spelled<double>(entry.value); });
  }
  for (auto& [name, count] : classes) {
    label.classes.push_back(std::move(name));
    label.counts.push_back(count);
  }
  return label;
}

/// The first sign of a row without a usable label. With `words`, "None" and its like are classes.
const Finding* unlabelled(const ColumnProfile& column, bool words, bool marks) {
  if (column.blank) return &column.blank;
  for (const Forms::Form& form : column.spelled_missing.forms) {
    if (!(could_be_class(form.key) ? words : marks)) return &form;
  }
  return words || !column.infinite ? nullptr : &column.infinite;
}

std::string missing_cell(const ColumnProfile& column, const Finding& cell, std::string_view role) {
  return fmt::format("{}: the {} column {} {}{}. Every row needs a {}, so fill in or remove such rows.", cell.place,
                     role, quote(column.name), cell.text.empty() ? "is empty" : "holds " + quote(cell.text),
                     cell.count > 1 ? fmt::format(", as in {}", counted(cell.count - 1, "other row")) : "", role);
}

std::string one_value(const ColumnProfile& column, std::string_view value) {
  return fmt::format(
      "The label column {} holds {} in every row, and one class or value leaves nothing to learn. "
      "Check --label, or add rows with other labels.",
      quote(column.name), quote(value));
}

/// Two classes that are probably one, as "Yes" and "yes." are.
std::string twin_classes(const ColumnProfile& column, const Classes& classes) {
  std::map<std::string, const Tally::Entry*> seen;
  for (const Tally::Entry& entry : classes) {
    const auto [first, is_new] = seen.emplace(absl::AsciiStrToLower(absl::StripSuffix(entry.value, ".")), &entry);
    if (is_new) continue;
    return fmt::format(
        "The label column {} holds {} in {} and {} in {}. Spell them alike, or pass {} if they are "
        "different classes.",
        quote(column.name), quote(first->second->value), counted(first->second->count, "row"), quote(entry.value),
        counted(entry.count, "row"), set_option(column.name, "kind", "category"));
  }
  return "";
}

std::string classes_problem(const ColumnProfile& column, const Classes& classes, bool insisted) {
  const int64_t distinct = column.values.distinct();
  if (!column.values.exact() || distinct > kMostClasses || (distinct >= 20 && distinct == column.present())) {
    return fmt::format(
        "The label column {} has too many classes: {}{} in {}. There may be {} at most, and some must "
        "repeat. Check --label, or pass {} for regression.",
        quote(column.name), column.values.exact() ? "" : "about ", with_commas(distinct),
        counted(column.present(), "row"), with_commas(kMostClasses), set_option(column.name, "kind", "number"));
  }
  if (classes.size() == 1) return one_value(column, classes[0].value);
  return insisted ? "" : twin_classes(column, classes);
}

void fit_text_label(const ColumnProfile& column, bool insisted, ColumnFit& fit) {
  fit.verdict.kind = Kind::Category;
  Classes classes = column.values.commonest();
  const auto is_no_class = [&](const std::string& value) {
    return !insisted && is_missing(value) && !could_be_class(value);
  };
  std::erase_if(classes, [&](const Tally::Entry& entry) { return is_no_class(entry.value); });
  if (!insisted && classes.size() > 2 && are_booleans(classes)) {
    if (Classes folded = with_booleans_folded(classes); folded.size() == 2) classes = std::move(folded);
  }
  fit.verdict.problem = classes_problem(column, classes, insisted);
  if (!fit.verdict.problem.empty()) return;
  fit.label = classifier(column.name, std::move(classes));
  for (const Forms::Form& form : column.spelled_missing.forms) {
    if (is_no_class(form.key)) continue;
    fit.notes.push_back(fmt::format("{}, which is taken as a class and not as a missing label.", holds(column, form)));
  }
}

void fit_number_label(const ColumnProfile& column, bool insisted, ColumnFit& fit) {
  const Moments& moments = fit.verdict.values.moments();
  if (moments.min == moments.max) {
    fit.verdict.problem = one_value(column, number_key(moments.min));
    return;
  }
  Classes classes;
  for (const auto& [value, count] : fit.verdict.values.commonest()) classes.push_back({number_key(value), count});
  const int64_t distinct = fit.verdict.values.distinct();
  const bool codes =
      distinct <= kMostPlausibleClasses && distinct * 2 <= moments.count && type_of(classes) == LabelType::Integer;
  if (!insisted && (distinct == 2 || (codes && distinct <= kMostInferredClasses))) {
    fit.label = classifier(column.name, std::move(classes));
  } else {
    fit.label = {
        .column = column.name, .mean = moments.mean, .scale = moments.deviation() > 0 ? moments.deviation() : 1};
  }
  fit.label->format = fit.verdict.format;
  if (!insisted && codes && distinct > 2) {
    const bool regression = fit.label->task == Task::Regression;
    fit.notes.push_back(fmt::format("The label column {} has {} different whole numbers, taken as {}. Pass {} for {}.",
                                    quote(column.name), distinct, regression ? "amounts" : "classes",
                                    set_option(column.name, "kind", regression ? "category" : "number"),
                                    regression ? "classes" : "regression"));
  }
}

}  // namespace

ColumnFit fit_label(const ColumnProfile& column, const Judge& judge, const ColumnSettings& given) {
  // A decimal mark implies numbers, but not regression.
  const bool insisted = given.kind.has_value() && !given.decimal;
  ColumnFit fit{judge.judge(column, given.kind)};
  Verdict& verdict = fit.verdict;
  if (column.unsupported || column.lengths.total > 0 ||
      (given.kind && given.kind != Kind::Number && given.kind != Kind::Category)) {
    verdict.problem = fmt::format(
        "The label column {} must be a number or a category. Check --label and the column's kind.", quote(column.name));
  } else if (verdict.kind == Kind::Bag) {
    verdict.kind = Kind::Category;
  } else if (verdict.kind == Kind::Date) {
    verdict.problem.clear();
  }
  if (!verdict.problem.empty()) return fit;

  const bool text = verdict.kind == Kind::Category || verdict.kind == Kind::Date;
  if (const Finding* cell = unlabelled(column, text, text && insisted);
      cell != nullptr && (!judge.skips_bad_rows() || column.present() == 0)) {
    verdict.problem = missing_cell(column, *cell, "label");
  } else if (text) {
    fit_text_label(column, insisted, fit);
  } else if (verdict.kind == Kind::Number) {
    fit_number_label(column, insisted, fit);
  }
  return fit;
}

ColumnFit fit_weight(const ColumnProfile& column, const Judge& judge) {
  ColumnFit fit{judge.judge(column, Kind::Number)};
  Verdict& verdict = fit.verdict;
  if (!verdict.problem.empty()) return fit;
  if (column.skipped) {
    verdict.problem =
        fmt::format("The weight column {} is set to be ignored. Remove one of the two settings.", quote(column.name));
  } else if (const Finding* cell = unlabelled(column, false, false); cell != nullptr && !judge.skips_bad_rows()) {
    verdict.problem = missing_cell(column, *cell, "weight");
  } else if (column.negative && !judge.skips_bad_rows()) {
    verdict.problem = fmt::format("{}, but a weight cannot be negative. Fix the cell.", holds(column, column.negative));
  } else if (verdict.values.moments().max == 0) {
    verdict.problem = fmt::format(
        "The weight column {} is 0 in every row. Give some rows weight, or choose another column.", quote(column.name));
  } else {
    fit.weight = {column.name, verdict.format};
  }
  return fit;
}

}  // namespace bivy::features
