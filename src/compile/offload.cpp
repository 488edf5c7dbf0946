#include "compile/offload.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "graph/body.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

// Whoever needs one of these makes its own. Each side then knows the run-time lengths, and no broadcast travels.
bool is_made_anew(const Node& node) {
  return node.op == Op::Constant || node.op == Op::Broadcast || node.op == Op::Unique;
}

/// Which side each node runs on, and when. The host's work of stage s comes before call s.
class Stages {
 public:
  struct Work {
    bool on_device = false;
    int stage = 0;
    std::set<Port> needs;
  };

  Stages(const Program& program, const Offloading& offloading) : graph_(program.graph) {
    int of_collectives = 0;
    for (const int id : program.nodes()) {
      const Node& node = graph_.node(id);
      if (node.op == Op::Unique) makers_.emplace(node.get<std::string>("length"), Port{id, 0});
      if (is_made_anew(node)) continue;
      Work& each = work[id] = {.on_device = is_for_device(node, offloading)};
      for (const Port input : node.inputs) find_needs(input, each.needs);
      for (const Port need : each.needs) {
        const Work& maker = work.at(need.node);
        each.stage = std::max(each.stage, maker.stage + (maker.on_device && !each.on_device ? 1 : 0));
      }
      // They keep their order, which is the same on every worker.
      if (primitive(node.op).form == Form::Collective)
        each.stage = of_collectives = std::max(each.stage, of_collectives);
      if (!each.on_device) last = std::max(last, each.stage);
    }
    for (const Value& fetch : program.fetches) add_end(fetch, false);
    for (const auto& [name, value] : program.updates) add_end(value, offloading.kept.contains(name));
    put_off_calls();
  }

  /// Of a type whose first length is known only at run time: the distinct ids that tell it.
  std::optional<Port> maker_of(const Type& type) const {
    for (const auto& [length, maker] : makers_) {
      if (!type.shape.empty() && type.shape[0].mentions(length)) return maker;
    }
    return std::nullopt;
  }

  std::map<int, Work> work;
  int last = 0;
  /// Of the device's values: those that the host needs, and the last call that needs each of the others.
  std::set<Port> for_host;
  std::map<Port, int> last_calls;

 private:
  static bool is_for_device(const Node& node, const Offloading& offloading) {
    if (node.op == Op::Read) return offloading.kept.contains(node.get<std::string>("variable"));
    return node.op != Op::Input && node.op != Op::Call && primitive(node.op).form != Form::Collective &&
           offloading.takes(node);
  }

  void find_needs(Port port, std::set<Port>& needs) const {
    if (const std::optional<Port> maker = maker_of(graph_.type(port)); maker && maker->node != port.node) {
      find_needs(*maker, needs);
    }
    if (!is_made_anew(graph_.node(port.node))) {
      needs.insert(port);
      return;
    }
    for (const Port input : graph_.node(port.node).inputs) find_needs(input, needs);
  }

  void add_end(const Value& value, bool on_device) {
    Work& end = ends_.emplace_back(Work{on_device, on_device ? last : last + 1});
    find_needs(value.port(), end.needs);
  }

  // As late as can be, so that few values are held from one call to the next.
  void put_off_calls() {
    for (auto& [id, each] : work) each.stage = each.on_device ? last : each.stage;
    const auto pull = [&](const Work& user) {
      for (const Port need : user.needs) {
        Work& maker = work.at(need.node);
        if (!maker.on_device) continue;
        maker.stage = std::min(maker.stage, user.on_device ? user.stage : user.stage - 1);
        if (user.on_device) last_calls[need] = std::max(last_calls[need], user.stage);
        if (!user.on_device) for_host.insert(need);
      }
    };
    std::ranges::for_each(ends_, pull);
    std::ranges::for_each(std::views::reverse(work) | std::views::values, pull);
  }

  Graph graph_;
  std::map<std::string, Port> makers_;
  std::vector<Work> ends_;
};

class Offloader {
 public:
  Offloader(const Program& program, const Offloading& offloading)
      : program_(program), old_(program.graph), offloading_(offloading), stages_(program, offloading) {
    for (const auto& [name, variable] : old_.variables()) host_.graph.declare(variable);
  }

  Program rewritten() {
    for (stage_ = 0; stage_ <= stages_.last; ++stage_) {
      for (const auto& [id, work] : stages_.work) {
        if (work.on_device || work.stage != stage_) continue;
        if (primitive(copy(id, host_).node().op).form == Form::Collective)
          collectives_.push_back(padded(host_, {id, 0}));
      }
      add_call();
    }
    Program result{host_.graph, {}, {}};
    for (const Value& fetch : program_.fetches) result.fetches.push_back(value_on(host_, fetch.port()));
    if (order_) result.fetches.push_back(*order_);
    for (const auto& [name, value] : program_.updates) {
      if (!offloading_.kept.contains(name)) result.updates.emplace(name, value_on(host_, value.port()));
    }
    return result;
  }

 private:
  /// The host's graph, or a call's body.
  struct Side {
    Graph graph;
    std::map<Port, Value> values;
    /// For a Unique: 0, 1, 2 and so on, as many as it finds.
    std::map<Port, Value> counts;
  };

  static std::string label(std::string_view kind, Port port) {
    return fmt::format("{}{}.{}", kind, port.node, port.output);
  }

  void add_call() {
    body_ = {};
    arguments_ = {order_.value_or(host_.graph.scalar(0, DType::Int32))};
    places_.clear();
    for (const auto& [id, work] : stages_.work) {
      if (work.on_device && work.stage == stage_ && old_.node(id).op != Op::Read) copy(id, body_);
    }
    std::map<std::string, Port> given;
    for (const Port port : stages_.for_host) {
      if (stages_.work.at(port.node).stage == stage_) given.emplace(label(kOnHost, port), port);
    }
    for (const auto& [name, port] : given) body_.graph.set_output(name, padded(body_, port));
    const std::string released = hold_values();
    if (stage_ == stages_.last) end_step();
    if (body_.graph.outputs().empty()) return;

    const Graph::Context on_device(host_.graph, "/" + offloading_.unit, "");
    order_ = host_.graph.add(Op::Call, arguments_,
                             {{"body", std::make_shared<const Graph>(body_.graph)},
                              {"unit", offloading_.unit},
                              {"number", int64_t{stage_}},
                              {"last", int64_t{stage_ == stages_.last ? 1 : 0}},
                              {"releases", released}});
    for (int output = 0; const auto& [name, port] : given) arrived_.emplace(port, order_->sibling(++output));
  }

  /// Gives the names, between spaces, of those that no later call needs.
  std::string hold_values() {
    std::string released;
    for (const auto& [port, last_call] : stages_.last_calls) {
      const int made_in = stages_.work.at(port.node).stage;
      if (old_.node(port.node).op == Op::Read || made_in == last_call) continue;
      if (made_in == stage_) body_.graph.set_output(label(kHeld, port), padded(body_, port));
      if (last_call == stage_) released += label(kHeld, port) + " ";
    }
    return released;
  }

  void end_step() {
    for (const auto& [name, value] : program_.updates) {
      if (!offloading_.kept.contains(name)) continue;
      body_.graph.set_output(kept_variable(name).node().get<std::string>("name"), value_on(body_, value.port()));
    }
    arguments_.insert(arguments_.end(), collectives_.begin(), collectives_.end());
  }

  Value pass(std::string_view kind, const Value& value) {
    arguments_.push_back(value);
    return body_.graph.input(fmt::format("{}{}", kind, arguments_.size() - 1), value.shape(), value.dtype());
  }

  Value kept_variable(const std::string& name) {
    if (!places_.contains(name)) places_.emplace(name, pass(kKept, host_.graph.variable(old_.variables().at(name))));
    return places_.at(name);
  }

  Value copy(int id, Side& side) {
    const Node& node = old_.node(id);
    std::vector<Value> inputs;
    inputs.reserve(node.inputs.size());
    for (const Port input : node.inputs) inputs.push_back(value_on(side, input));
    if (const std::optional<Port> maker = stages_.maker_of(node.types[0]); maker && maker->node != id) {
      value_on(side, *maker);
    }
    // A lookup outside any layer goes by its table's name in messages.
    const Node& first = node.inputs.empty() ? node : old_.node(node.inputs[0].node);
    const bool takes_name = node.scope.empty() && node.op == Op::Take && first.op == Op::Read;
    const Graph::Context like_old(side.graph, takes_name ? first.get<std::string>("variable") : node.scope,
                                  node.device);
    for (const Value& output : outputs_of(side.graph.add(node.op, inputs, node.attributes))) {
      side.values.emplace(Port{id, output.port().output}, output);
    }
    return side.values.at({id, 0});
  }

  Value value_on(Side& side, Port port) {
    if (const auto known = side.values.find(port); known != side.values.end()) return known->second;
    const Node& node = old_.node(port.node);
    if (is_made_anew(node)) return copy(port.node, side).sibling(port.output);
    return side.values.emplace(port, trimmed(side, port, arrival(side, port))).first->second;
  }

  Value arrival(const Side& side, Port port) {
    const Node& node = old_.node(port.node);
    if (&side == &host_) return arrived_.at(port);
    if (!stages_.work.at(port.node).on_device) return pass(kOnHost, padded(host_, port));
    if (node.op == Op::Read) return kept_variable(node.get<std::string>("variable"));
    return body_.graph.input(label(kHeld, port), padded_shape(port), old_.type(port).dtype);
  }

  // A value whose length is known only at run time travels as a matrix, with a row for each id that there might be.

  Shape padded_shape(Port port) const {
    const Shape& shape = old_.type(port).shape;
    const std::optional<Port> maker = stages_.maker_of(old_.type(port));
    if (!maker) return shape;
    const Dim width = product(shape).divided_by(old_.type(*maker).shape[0]).value();
    return {product(padded_shape(old_.node(maker->node).inputs[0])), width};
  }

  Value count_on(Side& side, Port maker) {
    if (!side.counts.contains(maker)) {
      const std::string length =
          fmt::format("{} again {}", old_.node(maker.node).get<std::string>("length"), offloading_.unit);
      side.counts.emplace(maker, side.graph.add(Op::Unique, {value_on(side, maker)}, {{"length", length}}).sibling(1));
    }
    return side.counts.at(maker);
  }

  Value padded(Side& side, Port port) {
    Value value = value_on(side, port);
    const std::optional<Port> maker = stages_.maker_of(value.type());
    if (!maker) return value;
    const Shape shape = padded_shape(port);
    const Value rows = count_on(side, *maker);
    return ops::scatter_set(ops::zeros(side.graph, {value.dtype(), shape}), rows,
                            ops::reshape(value, {rows.shape()[0], shape[1]}));
  }

  Value trimmed(Side& side, Port port, const Value& padded) {
    const std::optional<Port> maker = stages_.maker_of(old_.type(port));
    return maker ? ops::reshape(ops::take(padded, count_on(side, *maker)), old_.type(port).shape) : padded;
  }

  const Program& program_;
  const Graph& old_;
  const Offloading& offloading_;
  Stages stages_;
  Side host_;
  std::map<Port, Value> arrived_;
  std::vector<Value> collectives_;
  std::optional<Value> order_;

  // Of the call that is being written.
  int stage_ = 0;
  Side body_;
  std::vector<Value> arguments_;
  std::map<std::string, Value> places_;
};

}  // namespace

Program offload(const Program& program, const Offloading& offloading) {
  return Offloader(program, offloading).rewritten();
}

}  // namespace bivy
