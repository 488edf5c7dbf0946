#pragma once

#include <optional>

#include "graph/node.h"

// Which elements a convolution multiplies, and where it adds each product.
namespace bivy::testing::reference {

/// The place in the input's space that one tap of the kernel reads for one position of the output, if it is no padding.
inline std::optional<int64_t> place_read(const Node& node, const Extents& input, const Extents& weight,
                                         const Extents& output, int64_t position, int64_t tap) {
  int64_t place = 0;
  int64_t stride = 1;
  for (size_t axis = input.size() - 2; axis-- > 0;) {
    const int64_t index = (position % output[axis + 1] * node.get<Extents>("strides")[axis]) +
                          (tap % weight[axis + 2] * node.get<Extents>("dilations")[axis]) -
                          node.get<Extents>("before")[axis];
    if (index < 0 || index >= input[axis + 1]) return std::nullopt;
    place += index * stride;
    stride *= input[axis + 1];
    position /= output[axis + 1];
    tap /= weight[axis + 2];
  }
  return place;
}

/// Calls `visit` with the three row-major places of each `output += input * weight`.
template <typename Visit>
void for_each_product(const Node& node, const Extents& input, const Extents& weight, const Extents& output,
                      const Visit& visit) {
  const int64_t places = element_count(std::span(input).subspan(1, input.size() - 2));
  const int64_t positions = element_count(std::span(output).subspan(1, output.size() - 2));
  const int64_t taps = element_count(std::span(weight).subspan(2));
  const int64_t outputs_in_group = weight[0] / node.get<int64_t>("groups");
  for (int64_t at = 0; at < positions * taps; ++at) {
    const std::optional<int64_t> place = place_read(node, input, weight, output, at / taps, at % taps);
    for (int64_t row = 0; place && row < input[0]; ++row) {
      for (int64_t pair = 0; pair < weight[0] * weight[1]; ++pair) {
        const int64_t to = pair / weight[1];
        const int64_t from = (to / outputs_in_group * weight[1]) + (pair % weight[1]);
        visit((((row * places) + *place) * input.back()) + from, (pair * taps) + (at % taps),
              (((row * positions) + (at / taps)) * output.back()) + to);
      }
    }
  }
}

}  // namespace bivy::testing::reference
