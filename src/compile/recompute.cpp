// Batch norm, for one, would store its input centred and then scaled, and read both again on the way back. Each follows
// in one op from what the convolution has stored anyway.
#include <algorithm>
#include <array>
#include <set>

#include "compile/schedule.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

// In additions: what storing and loading a value costs, and what is still worth paying to need less memory.
constexpr int kCheap = 4;
constexpr int kBearable = 12;

int cost_of(Op op) {
  constexpr std::array kSimple = {Op::Add,  Op::Sub,   Op::Mul,  Op::Neg,       Op::Abs,
                                  Op::Relu, Op::Equal, Op::Less, Op::LessEqual, Op::Select};
  if (op == Op::Random || op == Op::Pow) return kBearable + 1;
  return std::ranges::count(kSimple, op) > 0 ? 1 : kCheap + 2;
}

class Recomputer {
 public:
  Recomputer(const Program& program, std::vector<Group>& groups)
      : graph_(program.graph), groups_(groups), homes_(graph_.size()), uses_(graph_.size()), stored_(graph_.size()) {
    for (int group = 0; group < std::ssize(groups); ++group) {
      for (const int id : groups[group].nodes) {
        homes_[id] = {group};
        for (const Port input : graph_.node(id).inputs) {
          const int maker = behind_views(graph_, input).node;
          uses_[maker].push_back(id);
          if (maker != behind_reshapes(graph_, input).node || !groups[group].loop || groups[group].applies)
            pinned_.insert(maker);
          stored_[maker] = stored_[maker] || homes_[maker] != homes_[id];
        }
      }
    }
    for (const Value& fetch : program.fetches) pinned_.insert(behind_views(graph_, fetch.port()).node);
    for (const auto& [name, value] : program.updates) pinned_.insert(behind_views(graph_, value.port()).node);
  }

  // From the last node back, so that a node sees the groups that its users have joined.
  void run() {
    for (int id = graph_.size() - 1; id >= 0; --id) {
      if (homes_[id].empty() || pinned_.contains(id) || !sole_source(id)) continue;
      std::set<int> wanted_in;
      for (const int user : uses_[id]) wanted_in.insert(homes_[user].begin(), homes_[user].end());
      std::set<int> away = wanted_in;
      away.erase(*homes_[id].begin());
      if (!away.empty() && worth_it(id, away)) homes_[id] = wanted_in;
    }
    for (Group& group : groups_) group.nodes.clear();
    for (int id = 0; id < graph_.size(); ++id) {
      for (const int group : homes_[id]) groups_[group].nodes.push_back(id);
    }
    std::erase_if(groups_, [](const Group& group) { return group.nodes.empty(); });
  }

 private:
  // Of an elementwise node, the one input that is not a broadcast, if it has only one.
  std::optional<Port> sole_source(int id) const {
    if (primitive(graph_.node(id).op).form != Form::Elementwise) return std::nullopt;
    std::optional<Port> source;
    for (const Port input : graph_.node(id).inputs) {
      if (is_repeated(graph_, input)) continue;
      if (source && source != behind_reshapes(graph_, input)) return std::nullopt;
      source = behind_reshapes(graph_, input);
    }
    return source;
  }

  Port root_of(Port port) const {
    for (int depth = 0; depth < kBearable && sole_source(port.node); ++depth) port = *sole_source(port.node);
    return port;
  }

  bool worth_it(int id, const std::set<int>& away) const {
    int cost = 0;
    for (int at = id; at == id || (!stored_[at] && !homes_[at].empty()); at = sole_source(at)->node) {
      cost += cost_of(graph_.node(at).op);
      if (!sole_source(at) || cost > kBearable) return false;
    }
    if (cost <= kCheap) return true;
    // Dearer ones only where one loop needs them, and reads their source anyway.
    const auto reads_root = [&](Port input) {
      const Port port = behind_reshapes(graph_, input);
      return port.node < id && root_of(port) == root_of({id, 0});
    };
    return away.size() == 1 && std::ranges::any_of(groups_[*away.begin()].nodes, [&](int member) {
             return std::ranges::any_of(graph_.node(member).inputs, reads_root);
           });
  }

  const Graph& graph_;
  std::vector<Group>& groups_;
  std::vector<std::set<int>> homes_;
  std::vector<std::vector<int>> uses_;
  std::vector<bool> stored_;  // before this pass
  std::set<int> pinned_;      // these must be stored
};

}  // namespace

void recompute_cheap_values(const Program& program, std::vector<Group>& groups) { Recomputer(program, groups).run(); }

}  // namespace bivy
