#include "compile/schedule.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

class Scheduler {
 public:
  explicit Scheduler(const Program& program)
      : graph_(program.graph), uses_(graph_.size()), applies_(graph_.size()), group_of_(graph_.size(), -1) {
    for (const int id : program.nodes()) {
      if (form(id) == Form::Source || form(id) == Form::View) continue;
      order_.push_back(id);
      for (const Port input : graph_.node(id).inputs) uses_[producer(input)].push_back({id, in_step(input)});
    }
    put_work_on_data_first(program);
    put_apply_phase_last(program);
  }

  std::vector<Group> run(bool fuse) {
    groups_.resize(order_.size());
    for (int position = static_cast<int>(order_.size()) - 1; position >= 0; --position) {
      const int id = order_[position];
      const int group = fuse ? first_consumer_to_join(id).value_or(position) : position;
      if (group == position) {
        groups_[group] = {{}, form(id) == Form::Elementwise || form(id) == Form::Reduction, applies_[id]};
      }
      join(id, group);
    }
    for (int group = 0; fuse && group < std::ssize(groups_); ++group) {
      if (const std::optional<int> target = earlier_loop_to_join(group)) {
        for (const int id : std::exchange(groups_[group].nodes, {})) join(id, *target);
      }
    }
    std::erase_if(groups_, [](const Group& group) { return group.nodes.empty(); });
    for (Group& group : groups_) std::ranges::sort(group.nodes);
    return std::move(groups_);
  }

 private:
  struct Use {
    int user;
    bool in_step;
  };

  Form form(int id) const { return primitive(graph_.node(id).op).form; }
  int producer(Port input) const { return behind_views(graph_, input).node; }

  // Whether element i of the input is element i of an elementwise op, so that one loop can make it and use it.
  bool in_step(Port input) const { return form(behind_reshapes(graph_, input).node) == Form::Elementwise; }

  void join(int id, int group) {
    groups_[group].nodes.push_back(id);
    group_of_[id] = group;
  }

  // A loss's divisor, for one, is then known in time for the loss and its gradient to share a loop.
  void put_work_on_data_first(const Program& program) {
    std::vector<bool> needs_state(graph_.size());
    for (const int id : program.nodes()) {
      const Node& node = graph_.node(id);
      needs_state[id] =
          node.op == Op::Read || std::ranges::any_of(node.inputs, [&](Port in) { return needs_state[in.node]; });
    }
    std::ranges::stable_partition(order_, [&](int id) { return !needs_state[id]; });
  }

  // The apply phase is the work that can write in place and that only updates need.
  void put_apply_phase_last(const Program& program) {
    for (const int id : order_) {
      const Op op = graph_.node(id).op;
      applies_[id] = form(id) == Form::Elementwise || op == Op::ScatterAdd || op == Op::ScatterSet;
    }
    for (const Value& fetch : program.fetches) applies_[producer(fetch.port())] = false;
    for (const int id : std::views::reverse(order_)) {
      for (const Use& use : uses_[id]) applies_[id] = applies_[id] && applies_[use.user];
    }
    std::ranges::stable_partition(order_, [&](int id) { return !applies_[id]; });
    // Scatters that end an update wait, so that all of a table's update is one loop.
    std::ranges::stable_partition(
        order_, [&](int id) { return !applies_[id] || form(id) == Form::Elementwise || !uses_[id].empty(); });
  }

  // Putting an op off until its first consumer runs can never make a cycle.
  std::optional<int> first_consumer_to_join(int id) const {
    if (form(id) != Form::Elementwise || uses_[id].empty()) return std::nullopt;
    int first = INT32_MAX;
    for (const Use& use : uses_[id]) first = std::min(first, group_of_[use.user]);
    const bool fits =
        groups_[first].loop && groups_[first].applies == applies_[id] &&
        std::ranges::all_of(uses_[id], [&](Use use) { return use.in_step || group_of_[use.user] != first; });
    return fits ? std::optional(first) : std::nullopt;
  }

  // Nor can running a loop as soon as its last input is made. This catches the siblings that the rule above leaves,
  // such as a bias's gradient beside a matrix product. Updates are not brought forward: others may need the old state.
  std::optional<int> earlier_loop_to_join(int own) const {
    if (!groups_[own].loop || groups_[own].applies) return std::nullopt;
    int last = -1;
    bool fits = false;
    std::vector<Port> read;
    for (const int id : groups_[own].nodes) {
      for (const Port input : graph_.node(id).inputs) {
        const int source = group_of_[producer(input)];
        if (source == own) continue;
        if (!is_repeated(graph_, input)) read.push_back(behind_reshapes(graph_, input));
        if (source < last) continue;
        fits = in_step(input) && (fits || source > last);
        last = source;
      }
    }
    return fits ? std::optional(last) : fellow_reader(read, last, own);
  }

  // A loop between two groups that reads one of the same values.
  std::optional<int> fellow_reader(const std::vector<Port>& read, int after, int before) const {
    constexpr int kFarthest = 64;
    const auto shares = [&](Port input) { return std::ranges::count(read, behind_reshapes(graph_, input)) > 0; };
    for (int group = before - 1; group > std::max(after, before - kFarthest); --group) {
      for (const int id : groups_[group].nodes) {
        if (groups_[group].loop && std::ranges::any_of(graph_.node(id).inputs, shares)) return group;
      }
    }
    return std::nullopt;
  }

  const Graph& graph_;
  std::vector<int> order_;
  std::vector<std::vector<Use>> uses_;
  std::vector<bool> applies_;
  std::vector<int> group_of_;
  std::vector<Group> groups_;  // at the position in order_ of the node that started each
};

}  // namespace

std::vector<Group> schedule(const Program& program, bool fuse) {
  std::vector<Group> groups = Scheduler(program).run(fuse);
  if (fuse) recompute_cheap_values(program, groups);
  return groups;
}

bool is_repeated(const Graph& graph, Port port) {
  for (; primitive(graph.node(port.node).op).form == Form::View; port = graph.node(port.node).inputs[0]) {
    if (graph.node(port.node).op == Op::Broadcast) return true;
  }
  return false;
}

Port behind_reshapes(const Graph& graph, Port port) {
  while (graph.node(port.node).op == Op::Reshape) port = graph.node(port.node).inputs[0];
  return port;
}

Port behind_views(const Graph& graph, Port port) {
  while (primitive(graph.node(port.node).op).form == Form::View) port = graph.node(port.node).inputs[0];
  return port;
}

}  // namespace bivy
