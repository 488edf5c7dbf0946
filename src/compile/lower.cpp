#include "compile/lower.h"

#include <algorithm>
#include <set>

#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

[[noreturn]] void refuse_live_length(const Node& node) {
  throw InputError("{}: it cannot take a length that is known only at run time.", primitive(node.op).name);
}

bool follows_live_lengths(Op op) {
  return op == Op::Take || op == Op::ScatterAdd || op == Op::ScatterSet || op == Op::Unique || op == Op::Argsort ||
         primitive(op).form == Form::Collective;
}

class Lowering {
 public:
  Lowering(const Program& program, const std::vector<Group>& groups, const Backend& backend)
      : graph_(program.graph), backend_(backend) {
    for (const Value& fetch : program.fetches) keep(fetch.port());
    for (const auto& [name, value] : program.updates) keep(value.port());
    for (const Group& group : groups) {
      for (const int id : group.nodes) {
        for (const Port input : graph_.node(id).inputs) {
          if (!std::ranges::binary_search(group.nodes, behind_views(graph_, input).node)) keep(input);
        }
      }
    }
    for (const Group& group : groups) {
      applies_ = group.applies;
      result_.plan.steps.push_back(group.loop ? loop_step(group.nodes) : node_step(group.nodes[0]));
    }
    applies_ = true;
    for (const Value& fetch : program.fetches) result_.plan.fetches.push_back(in_temporary(fetch.port()));
    for (const auto& [name, value] : program.updates) {
      const View variable = named(Buffer::Kind::Variable, name, value.type());
      result_.updates.push_back({variable, in_temporary(value.port())});
    }
  }

  Lowered take() { return std::move(result_); }

 private:
  void keep(Port port) { needed_outside_.insert(behind_views(graph_, port).node); }

  View dense_layout(const Type& type) const {
    Shape shape = type.shape;
    View view{.dtype = type.dtype};
    for (size_t slot = 0; slot < live_.size() && !shape.empty() && !shape[0].fixed(); ++slot) {
      if (const std::optional<int64_t> factor = shape[0].divided_by(live_[slot].name).value_or(shape[0]).fixed()) {
        view.live = {static_cast<int>(slot), *factor};
        shape[0] = *factor * live_[slot].bound;
      }
    }
    const std::optional<Extents> extents = fixed_extents(shape);
    if (!extents) {
      throw InputError(
          "the shape {} does not follow from the inputs' shapes. A length that is known only at run time "
          "must be a tensor's first.",
          to_string(type.shape));
    }
    view.shape = *extents;
    view.strides = row_major_strides(view.shape);
    return view;
  }

  View add_buffer(Buffer buffer, const Type& type) {
    View view = dense_layout(type);
    view.buffer = static_cast<int>(result_.plan.buffers.size());
    view.constant = buffer.kind == Buffer::Kind::Constant;
    buffer.bytes = view.bytes();
    result_.plan.buffers.push_back(std::move(buffer));
    return view;
  }

  View named(Buffer::Kind kind, const std::string& name, const Type& type) {
    if (!named_.contains({kind, name})) named_[{kind, name}] = add_buffer({.kind = kind, .name = name}, type);
    return named_[{kind, name}];
  }

  View output(Port port) { return views_[port] = add_buffer({}, graph_.type(port)); }

  View view_of(Port port) {
    if (const auto known = views_.find(port); known != views_.end()) return known->second;
    const Node& node = graph_.node(port.node);
    const Type& type = node.types[0];
    if (node.op == Op::Input) return named(Buffer::Kind::Feed, node.get<std::string>("name"), type);
    if (node.op == Op::Read) return named(Buffer::Kind::Variable, node.get<std::string>("variable"), type);
    if (node.op == Op::Constant) {
      return views_[port] = add_buffer({.kind = Buffer::Kind::Constant, .constant = node.get<Tensor>("value")}, type);
    }
    BIVY_CHECK(primitive(node.op).form == Form::View);
    const View layout = dense_layout(type);
    if (node.op == Op::Slice && !type.shape.empty() && graph_.type(node.inputs[0]).shape[0] != type.shape[0] &&
        (layout.live || view_of(node.inputs[0]).live)) {
      refuse_live_length(node);
    }
    std::optional<View> view = rearrange(view_of(node.inputs[0]), node, layout.shape);
    if (!view) view = rearrange(copied(node.inputs[0]), node, layout.shape);
    BIVY_CHECK(view.has_value());
    view->live = layout.live;
    return views_[port] = *view;
  }

  View copied(Port port) {
    const View from = view_of(port);
    const View to = output(port);
    result_.plan.steps.emplace_back(copy_step(from, to, applies_)).scope = graph_.node(port.node).scope;
    return to;
  }

  View in_temporary(Port port) {
    const View view = view_of(port);
    return view.dense() && result_.plan.buffers[view.buffer].kind == Buffer::Kind::Temporary ? view : copied(port);
  }

  Step node_step(int id) {
    const Node& node = graph_.node(id);
    Step step{.work = node, .applies = applies_, .scope = node.scope};
    // A lookup outside any layer goes by its table's name in messages.
    if (const Node& first = graph_.node(node.inputs[0].node); node.scope.empty() && first.op == Op::Read) {
      step.scope = std::get<Node>(step.work).scope = first.get<std::string>("variable");
    }
    if (node.op == Op::ScatterSet && graph_.node(node.inputs[1].node).op == Op::Unique && node.inputs[1].output == 0) {
      std::get<Node>(step.work).attributes["distinct"] = int64_t{1};
    }
    const bool needs_fixed_lengths = !follows_live_lengths(node.op);
    if (needs_fixed_lengths && !fixed_extents(node.types[0].shape)) refuse_live_length(node);
    for (const Port input : node.inputs) {
      const View view = view_of(input);
      if (view.live && needs_fixed_lengths) refuse_live_length(node);
      step.inputs.push_back(view.dense() || backend_.reads_in_place(node.op, view) ? view : copied(input));
    }
    if (node.op == Op::Unique) {
      live_.push_back({node.get<std::string>("length"), step.inputs[0].size()});
      ++result_.plan.live_lengths;
    }
    for (int i = 0; i < std::ssize(node.types); ++i) step.outputs.push_back(output({id, i}));
    return step;
  }

  Step loop_step(const std::vector<int>& nodes) {
    Step step{.applies = applies_};
    std::map<Port, int> numbers;
    for (const int id : nodes) {
      for (Port input : graph_.node(id).inputs) {
        input = behind_reshapes(graph_, input);
        if (std::ranges::binary_search(nodes, input.node) || numbers.contains(input)) continue;
        numbers[input] = static_cast<int>(step.inputs.size());
        step.inputs.push_back(view_of(input));
      }
    }
    auto& loop = step.work.emplace<Loop>();
    for (const int id : nodes) {
      const Node& node = graph_.node(id);
      if (!node.scope.empty()) step.scope = node.scope;
      std::vector<int> operands;
      operands.reserve(node.inputs.size());
      for (const Port input : node.inputs) operands.push_back(numbers.at(behind_reshapes(graph_, input)));
      if (primitive(node.op).form == Form::Reduction) {
        dense_layout(graph_.type(node.inputs[0]));  // refuses a run-time length that a reshape has moved inwards
        const Shape& shape = graph_.type(node.inputs[0]).shape;
        const int64_t axis = node.get<int64_t>("axis");
        const int64_t end = axis + node.get<int64_t>("count");
        const Extents bounds =
            dense_layout({node.types[0].dtype, {product(shape, axis, end), product(shape, end)}}).shape;
        loop.results.push_back({operands[0], node.op, bounds[0], bounds[1]});
      } else {
        numbers[{id, 0}] = static_cast<int>(step.inputs.size() + loop.body.size());
        loop.body.push_back({node.op, node.types[0].dtype, operands});
        if (!needed_outside_.contains(id)) continue;
        loop.results.push_back({numbers[{id, 0}], std::nullopt});
      }
      step.outputs.push_back(output({id, 0}));
    }
    return step;
  }

  struct LiveDimension {
    std::string name;
    int64_t bound;
  };

  const Graph& graph_;
  const Backend& backend_;
  Lowered result_;
  bool applies_ = false;
  std::set<int> needed_outside_;
  std::map<Port, View> views_;
  std::map<std::pair<Buffer::Kind, std::string>, View> named_;
  std::vector<LiveDimension> live_;
};

}  // namespace

Lowered lower(const Program& program, const std::vector<Group>& groups, const Backend& backend) {
  return Lowering(program, groups, backend).take();
}

std::vector<int> Lowered::readers() const {
  std::vector<int> counts(plan.buffers.size());
  for (const Step& step : plan.steps) {
    for (const View& input : step.inputs) ++counts[input.buffer];
  }
  for (const View& fetch : plan.fetches) ++counts[fetch.buffer];
  for (const PendingUpdate& update : updates) ++counts[update.value.buffer];
  return counts;
}

Step copy_step(const View& from, const View& to, bool applies) {
  return {Loop{.results = {{0, std::nullopt}}}, {from}, {to}, applies};
}

}  // namespace bivy
