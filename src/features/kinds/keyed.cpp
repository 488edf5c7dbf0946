#include "features/kinds/keyed.h"

#include <xxhash.h>

#include <algorithm>

#include "base/text.h"
#include "features/as_columns.h"
#include "features/distinct_values.h"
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

  static void keyed_fields(auto& x, auto& io) {
    io("length", x.length)("of_lists", x.of_lists)("keeps_zeros", x.keeps_zeros);
  }

  // A missing cell is a value like any other, so the model can learn what it means.
  void encode_values(const Target& target) const {
    const int64_t missing = key_of("");
    std::string scratch;
    target.cells().map_cells(
        [&](const Cell& cell) {
          const std::string_view value = read_key(cell, /*booleans=*/false, keeps_zeros, scratch);
          return is_missing(value) ? missing : key_of(value);
        },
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

}  // namespace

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
