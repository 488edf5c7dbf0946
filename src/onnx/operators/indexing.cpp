// Ops that follow ids. A negative id counts from the end.
#include "nn/arrays.h"
#include "nn/axes.h"
#include "onnx/call.h"

namespace bivy::onnx {
namespace {

using namespace ops;
using C = const Call&;

Value ids_along(C c, int64_t axis) { return wrap_ids(c.in(1), c.in().shape()[axis]); }

Results gather(C c) {
  const Dim& length = c.in().shape()[c.axis()];
  if (const std::optional<double> id = c.in(1).rank() == 0 ? c.try_number(1) : std::nullopt) {
    return pick(c.in(), c.axis(), *id < 0 ? length + c.length(1) : c.length(1));
  }
  return take(c.in(), ids_along(c, c.axis()), c.axis());
}

// The last axis of the ids runs over the table's axes, after the `paired` first ones that the two share.
std::vector<Value> coordinates(C c, int64_t paired) {
  const Value& ids = c.in(1);
  require(paired >= 0 && paired < ids.rank(), "the ids need an axis beyond the shared ones");
  const int64_t count = fixed(ids.shape().back());
  require(count >= 1 && paired + count <= c.in().rank(), "the ids must name from one to all of the table's axes");
  std::vector<Value> along_each;
  along_each.reserve(paired + count);
  for (int64_t axis = 0; axis < paired; ++axis) {
    along_each.push_back(axes::along(iota(c.graph(), ids.shape()[axis]), axis, ids.rank() - 1));
  }
  for (int64_t i = 0; i < count; ++i) {
    along_each.push_back(wrap_ids(pick(ids, ids.rank() - 1, i), c.in().shape()[paired + i]));
  }
  return along_each;
}

Results gather_nd(C c) { return take_at(c.in(), coordinates(c, c.given("batch_dims") ? c.integer("batch_dims") : 0)); }

bool adds(C c) { return c.choice("reduction", {"none", "add"}) == 1; }

Results scatter_elements(C c) { return put_along(c.in(), ids_along(c, c.axis()), c.in(2), c.axis(), adds(c)); }

Results one_hot_along(C c) {
  require(product(c.in(2).shape()) == 2, "it needs a value for off and one for on");
  const int64_t axis = resolve(c.integer("axis"), c.in().rank() + 1);
  const double depth = c.number(1);
  require(depth >= 1 && depth <= INT32_MAX, "its depth must be from 1 to 2^31");
  const Dim classes = static_cast<int64_t>(depth);
  Value ids = cast(c.in(), DType::Int64);
  if (c.version() >= 11) ids = wrap_ids(ids, classes);
  const Value hot = equal(expand_dims(ids, axis), axes::along(iota(c.graph(), classes), axis, ids.rank() + 1));
  const Value values = reshape(c.in(2), {2});
  return {Item(where(hot, pick(values, 0, 1), pick(values, 0, 0)), c.items()[2].element)};
}

Results reverse_sequence(C c) {
  const Extents order = resolve({c.integer("batch_axis"), c.integer("time_axis")}, 2);
  const Value x = swap_axes(c.in(), 0, order[0]);
  const Value steps = iota(c.graph(), x.shape()[resolve(1, x.rank())]);
  const Value lengths = reshape(c.in(1), {x.shape()[0], 1});
  return swap_axes(take(x, where(steps < lengths, lengths - 1 - steps, steps), 1, 1), 0, order[0]);
}

// From a vector, it gives one row.
Results extract_features(C c) {
  const Value picked = take(c.in(), reshape(c.in(1), {product(c.in(1).shape())}), -1);
  return c.in().rank() == 1 ? expand_dims(picked, 0) : picked;
}

constexpr Operator kIndexingOperators[] = {
    {"Gather", gather},
    {"GatherElements", [](C c) -> Results { return take_along(c.in(), ids_along(c, c.axis()), c.axis()); }},
    {"GatherND", gather_nd},
    {"OneHot", one_hot_along},
    {"ReverseSequence", reverse_sequence},
    {"Scatter", scatter_elements},
    {"ScatterElements", scatter_elements},
    {"ScatterND", [](C c) -> Results { return put_at(c.in(), coordinates(c, 0), c.in(2), adds(c)); }},
    {"ai.onnx.ml.ArrayFeatureExtractor", extract_features},
};

}  // namespace

std::span<const Operator> indexing_operators() { return kIndexingOperators; }

}  // namespace bivy::onnx
