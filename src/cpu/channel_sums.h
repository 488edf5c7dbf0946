#pragma once

#include <cstdint>

namespace bivy::cpu {

/// Rows of channels, `step` floats apart. With a step of 0, all are the same row.
struct ChannelRows {
  float* data;
  int64_t step;
};

/// Each row of `totals` gains the products of that row of `a` and of `b`, channel by channel.
using AddProducts = void (*)(ChannelRows totals, ChannelRows a, ChannelRows b, int64_t rows, int64_t channels);
AddProducts add_products_function();

}  // namespace bivy::cpu
