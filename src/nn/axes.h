#pragma once

#include <string_view>

#include "graph/ops.h"

// What the composed ops share. `op` is the name that an error starts with.
namespace bivy::axes {

/// Unless `holds`, throws an error in the form of a primitive's: the op, the layer, the `rule` and the types `given`.
void require(bool holds, std::string_view op, std::string_view rule, const std::vector<Value>& given);

/// `axis` counted from the first, among x's axes and `extra` more.
int64_t resolve(std::string_view op, const Value& x, int64_t axis, int64_t extra = 0);
int64_t fixed_length(std::string_view op, const Value& x, int64_t axis);

/// A length as an int64 scalar.
Value length(const Graph& graph, const Dim& dim);
/// `vector`, shaped to broadcast along `axis` of a tensor with `rank` axes.
Value along(const Value& vector, int64_t axis, int64_t rank);
/// `x` without `dropped`, which have length 1.
Value without(const Value& x, const Extents& dropped);
/// What NumPy's broadcasting makes of `values`.
Shape joint_shape(std::string_view op, const std::vector<Value>& values);

}  // namespace bivy::axes
