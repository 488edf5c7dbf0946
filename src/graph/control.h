#pragma once

#include <functional>
#include <vector>

#include "graph/graph.h"

// Loops and branches. Each function is called once, to add its part to the graph. It may use any earlier value, but may
// not assign to a variable. Gradients flow through all of them.
namespace bivy::ops {

using Values = std::vector<Value>;

/// `function` of each item along the first axis of `items`, stacked. Threads share the items.
Values map_fn(const std::function<Values(const Values& item)>& function, const Values& items);
Value map_fn(const std::function<Value(const Value& item)>& function, const Value& items);

/// Starting from `initial`, replaces the state by `function(state, item)` for each item in turn, and gives all those
/// states, stacked in the order of their items.
Values scan(const std::function<Values(const Values& state, const Values& item)>& function, const Values& items,
            const Values& initial, bool reverse = false);
Value scan(const std::function<Value(const Value& state, const Value& item)>& function, const Value& items,
           const Value& initial, bool reverse = false);

/// Runs only the branch that `condition`, a bool scalar, picks. Both give the same types and shapes.
Values cond(const Value& condition, const std::function<Values()>& yes, const std::function<Values()>& no);
Value cond(const Value& condition, const std::function<Value()>& yes, const std::function<Value()>& no);

}  // namespace bivy::ops
