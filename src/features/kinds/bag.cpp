#include "features/kinds/bag.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/text.h"
#include "features/as_columns.h"
#include "features/fit_column.h"
#include "features/kinds/keyed.h"
#include "features/resemblance.h"
#include "features/saved_form.h"
#include "features/spelling.h"
#include "features/target.h"

namespace bivy::features {
namespace {

void fields(Is<BagFeature> auto& x, auto& io) {
  io("buckets", x.buckets)("length", x.length)("of_lists", x.of_lists);
  io.since(2, "folds", x.folds, x.folds);
}
void encode_bags(const BagFeature& bag, const Target& target) {
  target.bags().for_each_bag(!bag.of_lists, bag.folds, [&](const Cell& cell, std::span<const std::string> items) {
    target.counts.missing += items.empty() ? 1 : 0;
    std::ranges::transform(
        items.first(std::min<size_t>(items.size(), bag.length)), target.ids.row(cell.row),
        [&](const std::string& item) { return 1 + (murmur3(item) % static_cast<uint32_t>(bag.buckets)); });
  });
}

class BagKind final : public ColumnKind {
 public:
  Kind name() const override { return kBag; }

  bool claims(const ColumnProfile& column, const Judge& /*judge*/) const override {
    return column.has_lists() || looks_like_text(column);
  }

  bool takes_lists() const override { return true; }

  std::shared_ptr<const ColumnTransform> fit(const Brief& brief, ColumnFit& /*outcome*/) const override {
    constexpr double kLongestBag = 256;
    constexpr int64_t kMostBuckets = 1 << 16;
    const bool of_lists = brief.column.has_lists();
    const Moments& items = of_lists ? brief.column.lists.items : brief.column.words;
    // Punctuation splits words too, so text gets some room to spare.
    const double most = items.count == 0 ? 1 : std::min(items.max, items.mean + (4 * items.deviation()));
    const double room = of_lists ? most : 4 + (1.25 * most);
    const auto total =
        static_cast<uint64_t>(items.mean * static_cast<double>(items.count)) + (of_lists ? 0 : brief.column.present());
    auto bag = std::make_shared<BagFeature>();
    bag->buckets = static_cast<int32_t>(brief.given.buckets.value_or(
        std::clamp<int64_t>(static_cast<int64_t>(std::bit_ceil(total)), 1024, kMostBuckets)));
    bag->length = static_cast<int32_t>(std::min(std::ceil(room), kLongestBag));
    bag->of_lists = of_lists;
    bag->folds = true;
    if (brief.given.encoding == Encoding::Keyed) return keyed_bag(bag->length, of_lists);
    return bag;
  }

  std::shared_ptr<const ColumnTransform> load(FormReader& form) const override {
    if (auto keyed = load_keyed(form, kBag)) return keyed;
    auto loaded = std::make_shared<BagFeature>();
    fields(*loaded, form);
    require(loaded->buckets > 0 && loaded->buckets <= kMostIds && loaded->length > 0, "buckets");
    return loaded;
  }
};

}  // namespace

void BagFeature::lay_out(const std::string& column, Layout& layout) const {
  layout.bags.push_back({column, buckets, length});
}

ColumnTransform::Encode BagFeature::encoder() const {
  return [this](const Target& target) { encode_bags(*this, target); };
}

void BagFeature::save(FormWriter& form) const { fields(*this, form); }

std::vector<std::string> BagFeature::treatment() const {
  return {"up to " + counted(length, "item"), counted(buckets, "hash bucket")};
}

std::vector<data::NewColumn> BagFeature::as_columns(const std::string& column, const EncodedColumn& encoded) const {
  return {{column, encoded.bag(length)}};
}

const ColumnKind& bag_kind() {
  static const BagKind kKind;
  return kKind;
}

}  // namespace bivy::features
