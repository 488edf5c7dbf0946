#include "features/split_census.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include "base/error.h"

namespace bivy::features {
namespace {

using CensusEntry = SplitCensus::Entry;
/// The entries of one key.
using KeyEntries = std::span<const CensusEntry>;

struct ClassRows {
  int64_t all = 0;
  int64_t quota = 0;
  int64_t taken = 0;
};

/// Shares `wanted` rows among the classes by their sizes (largest remainders). A small class gets a row even so, since
/// no metric can be given for one that validation lacks.
void set_quotas(std::map<int64_t, ClassRows>& classes, double share, int64_t wanted) {
  std::vector<ClassRows*> open;
  const bool has_room_for_all = 2 * std::ssize(classes) <= wanted;
  for (auto& [label, rows] : classes) {
    if (rows.all < 2) continue;
    rows.quota =
        std::max<int64_t>(static_cast<int64_t>(share * static_cast<double>(rows.all)), has_room_for_all ? 1 : 0);
    wanted -= rows.quota;
    open.push_back(&rows);
  }
  std::ranges::stable_sort(open, std::greater(), [&](const ClassRows* rows) {
    return (share * static_cast<double>(rows->all)) - static_cast<double>(rows->quota);
  });
  for (size_t i = 0; i < open.size() && std::cmp_less(i, wanted); ++i) ++open[i]->quota;
}

class KeyChooser {
 public:
  KeyChooser(const std::vector<CensusEntry>& entries, double share) {
    int64_t rows = 0;
    for (size_t first = 0, end = 0; end < entries.size();) {
      classes_[entries[end].label].all += entries[end].rows;
      rows += entries[end].rows;
      ++end;
      if (end < entries.size() && entries[end].key == entries[first].key) continue;
      keys_.push_back(std::span(entries).subspan(first, end - first));
      first = end;
    }
    wanted_ = std::llround(share * static_cast<double>(rows));
    set_quotas(classes_, share, wanted_);
    is_taken_.resize(keys_.size());
  }

  // Keys are random, so taking them in order is drawing them at random. Each goes by its rarest class, and the rare
  // classes choose first.
  void choose() {
    std::vector<std::tuple<int64_t, size_t, const CensusEntry*>> order;
    order.reserve(keys_.size());
    for (size_t i = 0; i < keys_.size(); ++i) {
      const auto size_of = [&](const CensusEntry& entry) { return classes_.at(entry.label).all; };
      const CensusEntry& rarest = *std::ranges::min_element(keys_[i], {}, size_of);
      order.emplace_back(size_of(rarest), i, &rarest);
    }
    std::ranges::sort(order);
    for (const auto& [size, i, rarest] : order) {
      const ClassRows& own = classes_.at(rarest->label);
      if (own.taken + rarest->rows <= own.quota && fits(i, wanted_)) take(i);
    }
    // A key may have more rows than its class's whole quota. A few rows too many are better than a class too few.
    for (const auto& [size, i, rarest] : order) {
      const ClassRows& own = classes_.at(rarest->label);
      const bool is_affordable = taken_ == 0 || fits(i, wanted_ + (wanted_ / 4));
      if (own.taken == 0 && own.quota > 0 && 2 * rarest->rows <= own.all && is_affordable) take(i);
    }
    for (size_t i = 0; i < keys_.size() && taken_ < wanted_; ++i) {
      if (fits(i, wanted_)) take(i);
    }
  }

  void choose_key(uint64_t key) {
    for (size_t i = 0; i < keys_.size(); ++i) is_taken_[i] = keys_[i][0].key == key;
  }

  SplitCensus::Choice choice() const {
    SplitCensus::Choice choice;
    double rows = 0;
    double squares = 0;
    for (size_t i = 0; i < keys_.size(); ++i) {
      if (is_taken_[i]) choice.held_out.push_back(keys_[i][0].key);
      for (const CensusEntry& entry : is_taken_[i] ? KeyEntries() : keys_[i]) {
        choice.counts[entry.label] += entry.rows;
        rows += static_cast<double>(entry.rows);
        choice.mean += entry.sum;
        squares += entry.squares;
      }
    }
    if (rows == 0) return choice;
    choice.rows = static_cast<int64_t>(rows);
    choice.mean /= rows;
    choice.deviation = std::sqrt(std::max((squares / rows) - (choice.mean * choice.mean), 0.0));
    return choice;
  }

 private:
  bool fits(size_t key, int64_t most) const {
    int64_t rows = taken_;
    for (const CensusEntry& entry : keys_[key]) rows += entry.rows;
    return rows <= most;
  }

  /// Unless that would leave a class with nothing to train on.
  void take(size_t key) {
    const auto takes_the_last = [&](const CensusEntry& entry) {
      return classes_.at(entry.label).taken + entry.rows == classes_.at(entry.label).all;
    };
    if (is_taken_[key] || std::ranges::any_of(keys_[key], takes_the_last)) return;
    is_taken_[key] = true;
    for (const CensusEntry& entry : keys_[key]) {
      classes_.at(entry.label).taken += entry.rows;
      taken_ += entry.rows;
    }
  }

  std::vector<KeyEntries> keys_;
  std::vector<bool> is_taken_;
  std::map<int64_t, ClassRows> classes_;
  int64_t wanted_ = 0;
  int64_t taken_ = 0;
};

}  // namespace

void SplitCensus::add(std::span<const uint64_t> keys, const TensorMap& encoded) {
  const auto label = encoded.find("label");
  const bool is_one_number = label != encoded.end() && label->second.size() == std::ssize(keys);
  for (int64_t row = 0; row < std::ssize(keys); ++row) {
    const double y = is_one_number ? label->second.at(row) : 0;
    entries_.push_back({keys[row], has_classes_ ? std::llround(y) : 0, 1, y, y * y});
  }
  collapse_if_grown();
}

std::string SplitCensus::to_bytes() {
  collapse();
  return {reinterpret_cast<const char*>(entries_.data()), entries_.size() * sizeof(Entry)};
}

void SplitCensus::merge(std::string_view bytes) {
  BIVY_CHECK(bytes.size() % sizeof(Entry) == 0);
  const size_t before = entries_.size();
  entries_.resize(before + (bytes.size() / sizeof(Entry)));
  bytes.copy(reinterpret_cast<char*>(entries_.data() + before), bytes.size());
  collapse_if_grown();
}

void SplitCensus::collapse_if_grown() {
  if (entries_.size() > (2 * collapsed_) + 65'536) collapse();
}

void SplitCensus::collapse() {
  if (collapsed_ == entries_.size()) return;
  std::ranges::stable_sort(entries_, {}, [](const Entry& entry) { return std::pair(entry.key, entry.label); });
  size_t last = 0;
  for (const Entry& entry : std::span(entries_).subspan(1)) {
    if (Entry& kept = entries_[last]; kept.key == entry.key && kept.label == entry.label) {
      kept = {kept.key, kept.label, kept.rows + entry.rows, kept.sum + entry.sum, kept.squares + entry.squares};
    } else {
      entries_[++last] = entry;
    }
  }
  entries_.resize(collapsed_ = last + 1);
}

int64_t SplitCensus::keys() {
  collapse();
  int64_t count = 0;
  for (size_t i = 0; i < entries_.size(); ++i) count += i == 0 || entries_[i].key != entries_[i - 1].key ? 1 : 0;
  return count;
}

SplitCensus::Choice SplitCensus::choose_key(uint64_t key) {
  collapse();
  KeyChooser chooser(entries_, 0);
  chooser.choose_key(key);
  return chooser.choice();
}

SplitCensus::Choice SplitCensus::choose(double share) {
  collapse();
  KeyChooser chooser(entries_, share);
  chooser.choose();
  return chooser.choice();
}

}  // namespace bivy::features
