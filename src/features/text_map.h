#pragma once

#include <absl/container/flat_hash_map.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace bivy::features {

/// A map from bytes. Most cells are short, and those are kept as one number each, which is much quicker to find.
template <typename T>
class TextMap {
 public:
  /// The value, and whether it is new.
  std::pair<T&, bool> emplace(std::string_view key) {
    const auto found = [](const auto& result) { return std::pair<T&, bool>(result.first->second, result.second); };
    return is_short(key) ? found(short_.try_emplace(packed(key))) : found(long_.try_emplace(key));
  }

  const T* find(std::string_view key) const {
    const auto in = [](const auto& map, auto wanted) {
      const auto entry = map.find(wanted);
      return entry == map.end() ? nullptr : &entry->second;
    };
    return is_short(key) ? in(short_, packed(key)) : in(long_, key);
  }

  void prefetch(std::string_view key) const {
    constexpr size_t kSurelyCached = 512;
    if (short_.size() > kSurelyCached && is_short(key)) short_.prefetch(packed(key));
  }

  /// Calls `visit(key, value)`, in no order.
  template <typename Visit>
  void for_each(const Visit& visit) const {
    for (const auto& [word, value] : short_) {
      visit(std::string_view(reinterpret_cast<const char*>(&word), (std::bit_width(word) + 7) / 8), value);
    }
    for (const auto& [key, value] : long_) visit(std::string_view(key), value);
  }

  int64_t size() const { return static_cast<int64_t>(short_.size() + long_.size()); }
  void reserve_like(const TextMap& other) {
    short_.reserve(other.short_.size());
    long_.reserve(other.long_.size());
  }

  static void fields(auto& self, auto& visit) { visit(self.short_, self.long_); }

 private:
  static_assert(std::endian::native == std::endian::little);

  // The last byte that is not zero then tells the length.
  static bool is_short(std::string_view key) { return !key.empty() && key.size() <= 8 && key.back() != '\0'; }

  // From parts that may overlap, since a loop over the length would be mispredicted.
  static uint64_t packed(std::string_view key) {
    const auto part = [&]<typename Part>(Part bytes, size_t at) {
      std::memcpy(&bytes, &key[at], sizeof bytes);
      return uint64_t{bytes} << (8 * at);
    };
    if (key.size() >= 4) return part(uint32_t{}, 0) | part(uint32_t{}, key.size() - 4);
    return part(uint8_t{}, 0) | part(uint8_t{}, key.size() / 2) | part(uint8_t{}, key.size() - 1);
  }

  absl::flat_hash_map<uint64_t, T> short_;
  absl::flat_hash_map<std::string, T> long_;
};

}  // namespace bivy::features
