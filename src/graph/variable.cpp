#include "graph/variable.h"

#include <cmath>
#include <numbers>

#include "base/random.h"

namespace bivy {
namespace {

double draw(const init::Fill& fill, uint64_t /*key*/, uint64_t /*position*/) { return fill.value; }

double draw(const init::Uniform& uniform, uint64_t key, uint64_t position) {
  return uniform.bound * ((2 * random_unit(key, position)) - 1);
}

// Box and Muller's transform.
double draw(const init::Normal& normal, uint64_t key, uint64_t position) {
  const double radius = std::sqrt(-2 * std::log1p(-random_unit(key, 2 * position)));
  return normal.deviation * radius * std::cos(2 * std::numbers::pi * random_unit(key, (2 * position) + 1));
}

int64_t draw(const init::Bits& /*bits*/, uint64_t key, uint64_t position) {
  return static_cast<int64_t>(random_bits(key, position));
}

Tensor make_range(const Variable& variable, uint64_t seed, const Extents& shape, int64_t position) {
  const Tensor range(variable.dtype, shape);
  const uint64_t key = named_stream(seed, variable.name);
  const auto fill = [&]<typename Source>(const Source& source) {
    with_type(variable.dtype, [&]<typename T>(T) {
      for (T& element : range.values<T>()) {
        if constexpr (std::is_same_v<Source, Tensor>) {
          element = source.template values<T>()[position++];
        } else {
          element = static_cast<T>(draw(source, key, position++));
        }
      }
    });
  };
  std::visit(fill, variable.initializer);
  return range;
}

}  // namespace

Tensor initial_value(const Variable& variable, uint64_t seed) { return make_range(variable, seed, variable.shape, 0); }

Tensor initial_rows(const Variable& variable, uint64_t seed, int64_t first, int64_t count) {
  BIVY_CHECK(first >= 0 && first + count <= variable.shape.at(0));
  Extents shape = variable.shape;
  shape[0] = count;
  return make_range(variable, seed, shape, first * row_major_strides(shape)[0]);
}

}  // namespace bivy
