#include "features/kinds/category.h"

#include <absl/strings/match.h>
#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "data/table/text_stream.h"
#include "features/as_columns.h"
#include "features/fit_column.h"
#include "features/kinds/category_ids.h"
#include "features/kinds/keyed.h"
#include "features/names.h"
#include "features/saved_form.h"
#include "features/target.h"

namespace bivy::features {
namespace {

constexpr int32_t kMostOneHot = 10'000;

void fields(Is<CategoryFeature> auto& x, auto& io) {
  io("vocabulary", x.vocabulary)("buckets", x.buckets)("one_hot", x.one_hot)("booleans", x.booleans);
  io.since(2, "keeps_zeros", x.keeps_zeros, x.keeps_zeros);
  io.since(2, "folds_missing", x.folds_missing, x.folds_missing);
  io.since(2, "alphabet", x.alphabet, !x.alphabet.empty());
  io.since(2, "digits", x.digits, x.digits > 0);
  io.since(3, "concealed", x.concealed, !x.concealed.empty());
}
bool begins_with_year(std::string_view value) {
  return value.starts_with("20") && value.find_first_not_of("0123456789") == 4;
}

/// New values are normal in a column of ids, and wherever training itself kept meeting them.
bool is_closed(const ColumnProfile& column, const CategoryFeature& category) {
  const std::vector<std::string>& known = category.vocabulary;
  int64_t in_singles = 0;
  column.values.for_each([&](std::string_view /*value*/, int64_t count) { in_singles += count == 1 ? 1 : 0; });
  if (known.empty() || category.buckets > 0 || in_singles * 20 > column.present()) return false;

  const Naming naming = naming_of(column.name);
  // A "device" may be one of a few kinds, and not one of many things.
  if (!are_numbered(column)) return column.values.distinct() <= (naming == Naming::Id ? 12 : 255);
  // Ids, versions and weeks are numbered so that there can be more of them.
  const bool will_grow = naming == Naming::Id || naming == Naming::Amount ||
                         absl::StrContainsIgnoreCase(column.name, "version") ||
                         std::ranges::all_of(known, begins_with_year);
  return !will_grow && column.values.distinct() <= 60;
}

void add_notes(const ColumnProfile& column, const ColumnSettings& given, ColumnFit& fit) {
  if (fit.verdict.rare.are_learnt) {
    fit.notes.push_back(fmt::format(
        "The values of column {} have few rows each, and the validation score is for values that training has seen. "
        "Pass --valid-group to score the model on new ones.",
        quote(column.name)));
  }
  if (!given.kind && column.numbers.read * 2 > column.present()) {
    const bool odd = static_cast<bool>(column.numbers.unread);
    if (odd || column.like_id) {
      fit.notes.push_back(fmt::format("{}, {}, so it is taken as a category.",
                                      holds(column, odd ? column.numbers.unread : column.like_id),
                                      odd ? "not a number" : "which looks like a code"));
    } else if (!column.is_categorical && column.units.forms.size() <= 1) {
      fit.notes.push_back(
          fmt::format("The numbers of column {} are taken as ids or codes. Pass {} if they are amounts.",
                      quote(column.name), set_option(column.name, "kind", "number")));
    }
  }
}

std::string one_hot_name(const std::string& column, const CategoryFeature& category, int32_t id) {
  if (id < CategoryFeature::kFirstValueId) return column + (id == CategoryFeature::kRareId ? ":rare" : ":missing");
  const auto position = static_cast<size_t>(id - CategoryFeature::kFirstValueId);
  if (position >= category.vocabulary.size())
    return fmt::format("{}:bucket{}", column, position - category.vocabulary.size());
  return column + "=" + data::as_utf8(category.vocabulary[position]);
}

void encode_categories(const CategoryFeature& category, const CategoryIds& ids, const Target& target) {
  std::string scratch;
  target.cells().map_cells(
      [&](const Cell& cell) {
        const int32_t id = ids.id_of(cell, target.column, scratch);
        if (ids.is_shared(id)) target.note_unseen(cell);
        return id;
      },
      [&](int64_t row, int32_t id) {
        target.counts.unseen += ids.is_shared(id) ? 1 : 0;
        target.counts.missing += id == CategoryFeature::kMissingId ? 1 : 0;
        category.put(id, row, target);
      });
}

class CategoryKind final : public ColumnKind {
 public:
  Kind name() const override { return kCategory; }

  /// It gets every column that no other kind claims.
  bool claims(const ColumnProfile& /*column*/, const Judge& /*judge*/) const override { return false; }

  void examine(const ColumnProfile& column, const Judge& judge, bool /*insisted*/, Verdict& verdict) const override {
    verdict.missing -= column.stored_words.count;
    verdict.rare = rare_values_of(column, judge.association_of(column), judge.table());
  }

  std::string uselessness(const Brief& brief) const override {
    const ColumnProfile& column = brief.column;
    if (column.values.distinct() == 1 && !column.blank) return kIsConstant;
    if (!is_nearly_unique(column)) return "";
    return fmt::format(
        "nearly all its values differ, like ids or free text (pass {} to use it)",
        column.words.count > 0 ? set_option(column.name, "kind", "bag") : set_option(column.name, "encoding", "hash"));
  }

  std::shared_ptr<const ColumnTransform> fit(const Brief& brief, ColumnFit& outcome) const override {
    if (brief.given.encoding == Encoding::Keyed) return keyed_category(brief.column);
    const std::string& column = brief.column.name;
    auto category = std::make_shared<CategoryFeature>(fit_category(brief));
    if (brief.drops_rare_ids() && category->vocabulary.empty()) {
      outcome.verdict.reason = fmt::format(
          "each of its values has fewer than {} rows, which a model would learn by rote (pass {} to use it)",
          brief.verdict.rare.enough_rows, set_option(column, "encoding", "embedding"));
      return nullptr;
    }
    if (category->width() > kMostOneHot) {
      outcome.verdict.problem =
          fmt::format("Column {} would need {} one-hot columns, and the limit is {}. Pass {} or {}.", quote(column),
                      with_commas(category->size()), with_commas(kMostOneHot),
                      set_option(column, "encoding", "embedding"), set_option(column, "max_vocabulary", "1000"));
      return nullptr;
    }
    add_notes(brief.column, brief.given, outcome);
    return category;
  }

  std::shared_ptr<const ColumnTransform> load(FormReader& form) const override {
    if (auto keyed = load_keyed(form, kCategory)) return keyed;
    auto loaded = std::make_shared<CategoryFeature>();
    fields(*loaded, form);
    require(loaded->buckets + std::ssize(loaded->vocabulary) + std::ssize(loaded->concealed) <= kMostIds, "buckets");
    require(loaded->digits <= kMostValues, "digits");
    return loaded;
  }

  void add_statistics(const ColumnProfile& column, const Verdict& /*verdict*/, Json& entry) const override {
    entry["distinct"] = column.values.distinct();
  }
};

}  // namespace

void CategoryFeature::put(int32_t id, int64_t row, const Target& target) const {
  if (one_hot) {
    target.values.row(row)[id] = 1;
  } else {
    *target.ids.row(row) = id;
  }
}

void CategoryFeature::lay_out(const std::string& column, Layout& layout) const {
  if (one_hot) {
    layout.values.insert(layout.values.end(), size(), {column, Layout::ValueRole::OneHot});
  } else {
    layout.ids.push_back({column, Layout::IdRole::Category, size()});
  }
}

ColumnTransform::Encode CategoryFeature::encoder() const {
  return [this, ids = std::make_shared<const CategoryIds>(*this)](const Target& target) {
    encode_categories(*this, *ids, target);
  };
}

void CategoryFeature::save(FormWriter& form) const { fields(*this, form); }

std::vector<std::string> CategoryFeature::treatment() const {
  std::vector<std::string> words = {one_hot ? "one-hot" : "embedded"};
  if (known() > 0) words.push_back(counted(known(), "value"));
  if (buckets > 0) words.push_back(counted(buckets, "hash bucket"));
  return words;
}

std::vector<data::NewColumn> CategoryFeature::as_columns(const std::string& column,
                                                         const EncodedColumn& encoded) const {
  if (!one_hot) return {{column, encoded.id(0)}};
  std::vector<data::NewColumn> columns;
  columns.reserve(size());
  for (int32_t id = 0; id < size(); ++id) columns.push_back({one_hot_name(column, *this, id), encoded.value(id)});
  return columns;
}

void CategoryFeature::expect(const Brief& brief, Expectation& expectation) const {
  expectation.is_closed = is_closed(brief.column, *this);
}

std::string CategoryFeature::mismatch(const Expectation& expected, int64_t unseen, int64_t telling) const {
  if (!expected.is_closed || unseen * 10 < telling * 9) return "";
  return "are unseen. The model knows " + quote_list(vocabulary, 6);
}

const ColumnKind& category_kind() {
  static const CategoryKind kKind;
  return kKind;
}

}  // namespace bivy::features
