#include "features/kinds/keyed.h"

#include <xxhash.h>

#include <algorithm>

#include "base/text.h"
#include "features/as_columns.h"
#include "features/distinct_values.h"
#include "features/drift.h"
#include "features/saved_form.h"
#include "features/spelling.h"
#include "features/target.h"

namespace bivy::features {
namespace {

struct KeyedFeature final : ColumnTransform {
  Kind kind() const override { return is_bag ? kBag : kCategory; }
  int64_t width() const override { return length; }

  void lay_out(const std::string& column, Layout& layout) const override {
    layout.keys.push_back({column, length, is_bag, is_bag ? layout.bags.size() : layout.ids.size()});
  }

  Encode encoder() const override {
    return std::bind_front(is_bag ? &KeyedFeature::encode_items : &KeyedFeature::encode_values, this);
  }

  void save(FormWriter& form) const override {
    form.since(3, "keyed", true, true);
    keyed_fields(*this, form);
  }

  void to_onnx(const std::string& column, OnnxColumns& /*columns*/) const override {
    throw InputError("column {} has a keyed table, which ONNX cannot hold. Use `bivy serve`, or train with {}.",
                     quote(column), set_option(column, "encoding", "hash"));
  }

  std::vector<std::string> treatment() const override {
    if (is_bag) return {"up to " + counted(length, "item"), "keyed"};
    return {"keyed"};
  }

  std::vector<data::NewColumn> as_columns(const std::string& column, const EncodedColumn& encoded) const override {
    return {{column, encoded.keys(length, is_bag)}};
  }

  void measure(const ColumnProfile& column, const Verdict& verdict, Distribution& into) const override {
    if (is_bag) return;
    int64_t well_known = 0;
    column.values.for_each([&](std::string_view value, int64_t count) {
      if (count > kBarelyKnown && !is_missing(value)) well_known += count;
    });
    const int64_t present = std::max<int64_t>(into.rows - verdict.missing, 1);
    into.unseen = std::max(1 - (static_cast<double>(well_known) / static_cast<double>(present)), 0.0);
  }

  /// A missing cell is a value like any other, so the model can learn what it means.
  int64_t key_in(const Cell& cell, std::string& scratch) const {
    const std::string_view value = read_key(cell, /*booleans=*/false, keeps_zeros, scratch);
    return key_of(is_missing(value) ? "" : value);
  }

  static void keyed_fields(auto& x, auto& io) {
    io("length", x.length)("of_lists", x.of_lists)("keeps_zeros", x.keeps_zeros);
  }

  void encode_values(const Target& target) const {
    const int64_t missing = key_of("");
    std::string scratch;
    target.cells().map_cells([&](const Cell& cell) { return key_in(cell, scratch); },
                             [&](int64_t row, int64_t key) {
                               target.counts.missing += key == missing ? 1 : 0;
                               *target.keys.row(row) = key;
                             });
  }

  void encode_items(const Target& target) const {
    target.bags().for_each_bag(!of_lists, /*folds=*/!of_lists,
                               [&](const Cell& cell, std::span<const std::string> items) {
                                 target.counts.missing += items.empty() ? 1 : 0;
                                 std::ranges::transform(items.first(std::min<size_t>(items.size(), length)),
                                                        target.keys.row(cell.row), key_of);
                               });
  }

  bool is_bag = false;
  /// These are as BagFeature's and CategoryFeature's.
  int32_t length = 1;
  bool of_lists = false;
  bool keeps_zeros = false;
};

class KeyWatcher final : public ColumnWatcher {
 public:
  KeyWatcher(const KeyedFeature& feature, std::function<bool(int64_t)> has_row)
      : feature_(feature), has_row_(std::move(has_row)) {}

  void add(const Column& cells) override {
    const int64_t missing = key_of("");
    std::string scratch;
    cells.for_each_cell([&](const Cell& cell) {
      const int64_t key = feature_.key_in(cell, scratch);
      if (key == missing) return;
      ++rows_;
      if (!has_row_(key) && unseen_++ == 0) example_ = cell.text;
    });
  }

  Drift drift_from(const Distribution& before) const override {
    return drift_of_new_values(before, unseen_, rows_, example_);
  }

 private:
  const KeyedFeature& feature_;
  std::function<bool(int64_t)> has_row_;
  int64_t rows_ = 0;
  int64_t unseen_ = 0;
  std::string example_;
};

}  // namespace

std::unique_ptr<ColumnWatcher> keyed_watcher(const Feature& feature, std::function<bool(int64_t key)> has_row) {
  const auto* keyed = feature.as<KeyedFeature>();
  return keyed == nullptr || keyed->is_bag ? nullptr : std::make_unique<KeyWatcher>(*keyed, std::move(has_row));
}

int64_t key_of(std::string_view value) {
  return static_cast<int64_t>(std::max<uint64_t>(XXH3_64bits(value.data(), value.size()), 1));
}

std::shared_ptr<const ColumnTransform> keyed_category(const ColumnProfile& column) {
  auto feature = std::make_shared<KeyedFeature>();
  feature->keeps_zeros = DistinctValues(column).keeps_zeros;
  return feature;
}

std::shared_ptr<const ColumnTransform> keyed_bag(int32_t length, bool of_lists) {
  auto feature = std::make_shared<KeyedFeature>();
  feature->is_bag = true;
  feature->length = length;
  feature->of_lists = of_lists;
  return feature;
}

std::shared_ptr<const ColumnTransform> load_keyed(FormReader& form, Kind kind) {
  bool is_keyed = false;
  form.since(3, "keyed", is_keyed, true);
  if (!is_keyed) return nullptr;
  auto feature = std::make_shared<KeyedFeature>();
  feature->is_bag = kind == kBag;
  KeyedFeature::keyed_fields(*feature, form);
  require(feature->length == 1 || (feature->is_bag && feature->length > 1), "length");
  return feature;
}

}  // namespace bivy::features
