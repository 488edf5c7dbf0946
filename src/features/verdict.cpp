#include "features/verdict.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "features/column_kind.h"
#include "features/names.h"
#include "features/resemblance.h"

namespace bivy::features {
namespace {

bool holds_recurring_ids(const ColumnProfile& column) {
  return naming_of(column.name) == Naming::Id && has_many_values(column) && !is_nearly_unique(column);
}

bool writes_decimal_commas(const ColumnProfile& column) {
  const Hypothesis& numbers = column.numbers;
  return column.with_comma && !numbers.unread && numbers.only[kComma].count > numbers.only[kPoint].count;
}

bool writes_decimal_points(const ColumnProfile& column) {
  return !column.numbers.unread && column.numbers.only[kPoint];
}

}  // namespace

std::string holds(std::string_view place, std::string_view column, std::string_view text) {
  return fmt::format("{}: column {} holds {}", place, quote(column), quote(text));
}

Judge::Judge(const Profile& profile, const Settings& settings, Associations associations)
    : settings_(&settings),
      associations_(std::move(associations)),
      table_{.has_dates = std::ranges::any_of(profile.columns(), looks_like_dates),
             .crosses_ids = std::ranges::count_if(profile.columns(), holds_recurring_ids) >= 2},
      decimal_commas_(std::ranges::any_of(profile.columns(), writes_decimal_commas)),
      points_in_doubt_(decimal_commas_ ||
                       (profile.has_semicolons() && std::ranges::none_of(profile.columns(), writes_decimal_points))) {}

Association Judge::association_of(const ColumnProfile& column) const {
  const auto found = associations_.find(column.name);
  return found == associations_.end() ? Association() : found->second;
}

Kind Judge::inferred_kind(const ColumnProfile& column) const {
  for (const ColumnKind* kind : column_kinds()) {
    if (kind->claims(column, *this)) return kind->name();
  }
  return kCategory;
}

Verdict Judge::judge(const ColumnProfile& column, std::optional<Kind> given) const {
  Verdict verdict{.missing = column.missing()};
  if (given == kIgnore) {
    const bool is_group = settings_->objective && settings_->objective->group == column.name;
    verdict.reason = is_group ? "it only says which rows are ranked together" : "the settings say so";
  } else if (column.unsupported) {
    verdict.reason = fmt::format("its type, {}, is not supported", quote(column.unsupported.text));
    if (given) {
      verdict.problem = fmt::format("{}: column {} cannot be a {}, because {}. Convert it, or leave it out.",
                                    column.unsupported.place, quote(column.name), *given, verdict.reason);
    }
  } else if (column.present() == 0 && !column.has_lists() && given != kCategory && (given || !column.stored_words)) {
    verdict.reason = "every cell is missing";
  } else {
    verdict.kind = given ? *given : inferred_kind(column);
    const ColumnKind& kind = *find_kind(verdict.kind);
    if (column.stores_lists() && !kind.takes_lists()) {
      verdict.problem = fmt::format("{}: column {} holds lists, so it cannot be a {}. Convert it, or leave it out.",
                                    column.lists.lengths.forms[0].place, quote(column.name), verdict.kind);
    } else {
      kind.examine(column, *this, given.has_value(), verdict);
    }
  }
  return verdict;
}

std::string Judge::remedy(const ColumnProfile& column) const {
  if (column.name == settings_->weight || settings_->is_exposure(column.name)) return "Fix the cell.";
  return fmt::format("Fix the cell, or pass {}.", set_option(column.name, "kind", "category"));
}

}  // namespace bivy::features
