#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "features/drift.h"
#include "features/kinds/category_ids.h"
#include "features/target.h"
#include "features/verdict.h"

namespace bivy::features {
namespace {

constexpr size_t kMostShares = 64;

class CategoryWatcher final : public ColumnWatcher {
 public:
  CategoryWatcher(const CategoryFeature& category, std::string column)
      : category_(category), ids_(category), column_(std::move(column)) {}

  void add(const Column& cells) override {
    std::string scratch;
    cells.map_cells(
        [&](const Cell& cell) {
          const int32_t id = ids_.id_of(cell, column_, scratch);
          if (ids_.is_shared(id) && example_.empty()) example_ = cell.text;
          return id;
        },
        [&](int64_t /*row*/, int32_t id) {
          if (id == CategoryFeature::kMissingId) return;
          ++rows_;
          const auto place = static_cast<size_t>(id - CategoryFeature::kFirstValueId);
          if (ids_.is_shared(id)) {
            ++unseen_;
          } else if (place < kMostShares) {
            ++counts_.at(place);
          }
        });
  }

  Drift drift_from(const Distribution& before) const override {
    if (rows_ == 0) return {};
    const int64_t rows_before = std::llround((1 - before.missing) * static_cast<double>(before.rows));
    const Drift of_new = drift_of_new_values(before, unseen_, rows_, example_);
    return of_new.finding.empty() ? graver(of_new, drift_of_shares(before, rows_before)) : of_new;
  }

 private:
  double share(int64_t count) const { return static_cast<double>(count) / static_cast<double>(rows_); }

  /// The total variation, with all rarer values as one.
  Drift drift_of_shares(const Distribution& before, int64_t rows_before) const {
    const size_t count = std::min({before.shares.size(), kMostShares, category_.vocabulary.size()});
    if (count == 0) return {};
    std::vector<double> changes(count);
    for (size_t i = 0; i < count; ++i) changes[i] = share(counts_.at(i)) - before.shares[i];
    const auto size = [](double change) { return std::abs(change); };
    const double rest = size(std::reduce(changes.begin(), changes.end()));
    Drift drift{std::transform_reduce(changes.begin(), changes.end(), rest, std::plus(), size) / 2};
    if (!is_drift(drift.distance, rows_before, rows_, count + 1)) return drift;
    const size_t most = std::ranges::max_element(changes, {}, size) - changes.begin();
    drift.finding =
        fmt::format("has its values in other shares: {} is in {:.0f}% of the rows, and in training was in {:.0f}%.",
                    quote(category_.vocabulary[most]), 100 * share(counts_.at(most)), 100 * before.shares[most]);
    return drift;
  }

  const CategoryFeature& category_;
  CategoryIds ids_;
  std::string column_;
  int64_t rows_ = 0;
  int64_t unseen_ = 0;
  std::array<int64_t, kMostShares> counts_{};
  std::string example_;
};

}  // namespace

void CategoryFeature::measure(const ColumnProfile& column, const Verdict& /*verdict*/, Distribution& into) const {
  const CategoryIds ids(*this);
  std::vector<int64_t> counts(known());
  int64_t missing = column.blank.count;
  column.values.for_each([&](std::string_view value, int64_t count) {
    const int32_t id = ids.id_of(value);
    if (id == kMissingId) {
      missing += count;
    } else if (!ids.is_shared(id)) {
      counts[id - kFirstValueId] += count;
    }
  });
  into.missing = static_cast<double>(missing) / static_cast<double>(into.rows);
  const auto present = static_cast<double>(std::max<int64_t>(into.rows - missing, 1));
  for (size_t i = 0; i < std::min(vocabulary.size(), kMostShares); ++i) {
    into.shares.push_back(static_cast<double>(counts[i]) / present);
  }
  std::erase_if(counts, [](int64_t count) { return count <= kBarelyKnown; });
  into.unseen = 1 - (static_cast<double>(std::reduce(counts.begin(), counts.end())) / present);
}

void CategoryFeature::encode_typical(const Distribution& distribution, std::span<const double> draws,
                                     const Target& target) const {
  const size_t listed = std::min(distribution.shares.size(), vocabulary.size());
  const auto id_at = [&](double draw) {
    if (draw < distribution.missing) return kMissingId;
    double left = (draw - distribution.missing) / (1 - distribution.missing);
    double of_known = 1 - distribution.unseen;
    for (size_t i = 0; i < listed; ++i) {
      if (left < distribution.shares[i]) return kFirstValueId + static_cast<int32_t>(i);
      left -= distribution.shares[i];
      of_known -= distribution.shares[i];
    }
    if (left >= of_known || std::cmp_equal(listed, known())) return kRareId;
    const auto others = static_cast<double>(known() - listed);
    return kFirstValueId + static_cast<int32_t>(listed) + static_cast<int32_t>(left / of_known * others);
  };
  for (int64_t row = 0; row < std::ssize(draws); ++row) put(id_at(draws[row]), row, target);
}

std::unique_ptr<ColumnWatcher> CategoryFeature::watcher(const std::string& column) const {
  return std::make_unique<CategoryWatcher>(*this, column);
}

}  // namespace bivy::features
