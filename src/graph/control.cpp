#include "graph/control.h"

#include "graph/body.h"

namespace bivy::ops {
namespace {

const Graph& graph_of(std::string_view op, const Values& items) {
  if (items.empty()) throw InputError("{}: it needs items to go through.", op);
  return items[0].graph();
}

}  // namespace

Values map_fn(const std::function<Values(const Values&)>& function, const Values& items) {
  Sketch body = Sketch::begin(graph_of("map_fn", items), {}, items);
  body.results = function(body.arguments);
  return add_scan(body, {}, items);
}

Value map_fn(const std::function<Value(const Value&)>& function, const Value& items) {
  return map_fn([&](const Values& item) { return Values{function(item[0])}; }, Values{items})[0];
}

Values scan(const std::function<Values(const Values&, const Values&)>& function, const Values& items,
            const Values& initial, bool reverse) {
  Sketch body = Sketch::begin(graph_of("scan", items), initial, items);
  const auto middle = body.arguments.begin() + std::ssize(initial);
  body.results = function({body.arguments.begin(), middle}, {middle, body.arguments.end()});
  return add_scan_of_states(body, initial, items, reverse);
}

Value scan(const std::function<Value(const Value&, const Value&)>& function, const Value& items, const Value& initial,
           bool reverse) {
  const auto on_lists = [&](const Values& state, const Values& item) { return Values{function(state[0], item[0])}; };
  return scan(on_lists, Values{items}, Values{initial}, reverse)[0];
}

Values cond(const Value& condition, const std::function<Values()>& yes, const std::function<Values()>& no) {
  const auto sketch = [&](const std::function<Values()>& branch) {
    Sketch body = Sketch::begin(condition.graph());
    body.results = branch();
    return body;
  };
  const Sketch first = sketch(yes);
  return add_cond(condition, first, sketch(no));
}

Value cond(const Value& condition, const std::function<Value()>& yes, const std::function<Value()>& no) {
  return cond(condition, [&] { return Values{yes()}; }, [&] { return Values{no()}; })[0];
}

}  // namespace bivy::ops
