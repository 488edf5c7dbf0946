#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>
#include <vector>

namespace bivy::features {

/// A map from numbers other than 0, which only grows. A lookup reads one cache line, where Abseil's reads two. Its
/// order depends only on what was put in.
template <typename T>
class WordMap {
 public:
  /// The value, and whether it is new.
  std::pair<T&, bool> emplace(uint64_t word) {
    Slot* slot = slots_.empty() ? nullptr : &slots_[place_of(word)];
    if (slot != nullptr && slot->word == word) return {slot->value, false};
    if (!holds(slots_.size(), ++size_)) {
      reserve(size_);
      slot = &slots_[place_of(word)];
    }
    slot->word = word;
    return {slot->value, true};
  }

  const T* find(uint64_t word) const {
    if (slots_.empty()) return nullptr;
    const Slot& slot = slots_[place_of(word)];
    return slot.word == 0 ? nullptr : &slot.value;
  }

  void prefetch(uint64_t word) const {
    if (!slots_.empty()) __builtin_prefetch(&slots_[home_of(word)]);
  }

  /// Calls `visit(word, value)`, and a little earlier `foresee(word, value)`.
  template <typename Visit, typename Foresee>
  void for_each(const Visit& visit, const Foresee& foresee) const {
    // Whether a slot is empty cannot be predicted, so the full ones are first gathered without a branch.
    std::array<Slot, 64> full;
    for (size_t first = 0; first < slots_.size(); first += full.size()) {
      size_t count = 0;
      for (size_t at = first; at < std::min(slots_.size(), first + full.size()); ++at) {
        full[count] = slots_[at];
        count += slots_[at].word != 0 ? 1 : 0;
      }
      for (size_t i = 0; i < count; ++i) foresee(full[i].word, full[i].value);
      for (size_t i = 0; i < count; ++i) visit(full[i].word, full[i].value);
    }
  }
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for_each(visit, [](uint64_t /*word*/, const T& /*value*/) {});
  }

  size_t size() const { return size_; }

  void reserve(size_t count) {
    size_t slots = slots_.size();
    while (!holds(slots, count)) slots = std::max<size_t>(2 * slots, 8);
    if (slots == slots_.size()) return;
    WordMap larger;
    larger.slots_.resize(slots);
    for_each([&](uint64_t word, const T& value) { larger.slots_[larger.place_of(word)] = {word, value}; },
             [&](uint64_t word, const T& /*value*/) { larger.prefetch(word); });
    slots_ = std::move(larger.slots_);
  }

  void clear() {
    std::ranges::fill(slots_, Slot());
    size_ = 0;
  }

 private:
  struct Slot {
    uint64_t word = 0;
    T value{};
  };

  static bool holds(size_t slots, size_t count) { return 8 * count <= 5 * slots; }

  /// It tells nothing of the slot in a table of another size, so filling one in the order of another does not crowd it.
  size_t home_of(uint64_t word) const {
    __extension__ using Wide = unsigned __int128;
    const Wide product = Wide{word ^ (slots_.size() * 0xd6e8feb86659fd93)} * 0x9e3779b97f4a7c15;
    const uint64_t mixed = static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64U);
    return ((mixed * 0xbf58476d1ce4e5b9) >> 32U) & (slots_.size() - 1);
  }

  /// The word's slot, or the empty one that it would take.
  size_t place_of(uint64_t word) const {
    size_t at = home_of(word);
    while (slots_[at].word != word && slots_[at].word != 0) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  std::vector<Slot> slots_;
  size_t size_ = 0;
};

}  // namespace bivy::features
