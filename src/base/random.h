#pragma once

#include <cstdint>
#include <string_view>

// Counter-based randomness. A number is a pure function of a key and a position, so it does not depend on who asks, in
// which order, or on the standard library. Checkpoints rely on these exact values.
namespace bivy {

/// SplitMix64's finaliser: a bijection in which every input bit reaches every output bit.
constexpr uint64_t mix64(uint64_t x) {
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9ULL;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111ebULL;
  return x ^ (x >> 31U);
}

/// 64 random bits. They also serve as the key of an independent stream.
constexpr uint64_t random_bits(uint64_t key, uint64_t position) {
  return mix64(mix64(key) + ((position + 1) * 0x9e3779b97f4a7c15ULL));
}

/// The key of the stream called `name` under `key`.
constexpr uint64_t named_stream(uint64_t key, std::string_view name) {
  for (const char c : name) key = random_bits(key, static_cast<unsigned char>(c));
  return key;
}

/// Uniform in [0, 1).
constexpr double random_unit(uint64_t key, uint64_t position) {
  return static_cast<double>(random_bits(key, position) >> 11U) * 0x1p-53;
}

/// Uniform in [0, bound), with a bias below bound / 2^64.
constexpr uint64_t random_below(uint64_t key, uint64_t position, uint64_t bound) {
  return random_bits(key, position) % bound;
}

/// Uniform in [0, 1) with 24 bits, for random ops. Per position it needs only 32-bit multiplies, which vectorise well.
constexpr float random_float(uint64_t key, uint64_t position) {
  const auto mix32 = [](uint32_t x) {  // MurmurHash3's finaliser
    x = (x ^ (x >> 16U)) * 0x85ebca6bU;
    x = (x ^ (x >> 13U)) * 0xc2b2ae35U;
    return x ^ (x >> 16U);
  };
  key = mix64(key);
  const uint32_t low = mix32(static_cast<uint32_t>(position) ^ static_cast<uint32_t>(key));
  const uint32_t bits = mix32(low + static_cast<uint32_t>(position >> 32U) + static_cast<uint32_t>(key >> 32U));
  return static_cast<float>(static_cast<int32_t>(bits >> 8U)) * 0x1p-24F;
}

}  // namespace bivy
