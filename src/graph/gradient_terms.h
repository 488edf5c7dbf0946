#pragma once

#include <compare>
#include <map>
#include <optional>
#include <vector>

#include "graph/gradient.h"

// Terms of a gradient that are joined once all are known. An unrolled loop makes one for each of its steps, and to add
// them up one by one would pass over the whole tensor each time.
namespace bivy {

struct Stretch {
  int64_t axis, start, end;

  friend auto operator<=>(const Stretch&, const Stretch&) = default;
};

/// Where a slice lies, if it is one stretch of one axis of fixed length.
std::optional<Stretch> stretch_of(const Value& slice);
/// Adds the gradients of stretches of a tensor of type `whole`.
void add_windows(std::map<Stretch, Value> parts, const Type& whole, Gradient& total);

/// transpose(a) @ b
struct Product {
  Value a;
  Value b;
};

void add_products(std::vector<Product> terms, Gradient& total);

}  // namespace bivy
