#pragma once

#include <bit>
#include <cstdint>

namespace bivy {

/// The upper half of a float: its whole range, with 8 bits of precision. No graph has this type, but products may
/// round to it, a plan may keep their operands in it, and workers may send it.
struct BFloat16 {
  uint16_t bits = 0;

  BFloat16() = default;
  /// To the nearest, and on a tie to the even one.
  explicit BFloat16(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const bool is_nan = (wide & 0x7FFFFFFFU) > 0x7F800000U;
    bits = static_cast<uint16_t>((is_nan ? wide | 0x400000U : wide + 0x7FFFU + ((wide >> 16U) & 1U)) >> 16U);
  }
  explicit operator float() const { return std::bit_cast<float>(static_cast<uint32_t>(bits) << 16U); }
};

}  // namespace bivy
