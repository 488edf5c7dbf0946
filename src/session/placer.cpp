#include "session/placer.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <functional>

#include "base/text.h"

namespace bivy::session {
namespace {

constexpr std::string_view kServers = "ps";
constexpr std::string_view kWorkers = "worker";

/// Keeps those that `holds` for, unless that is none.
template <typename Predicate>
void prefer(std::vector<int>& choices, const Predicate& holds) {
  if (std::ranges::any_of(choices, holds)) std::erase_if(choices, std::not_fn(holds));
}

}  // namespace

std::vector<std::string> units_of(const Graph& graph) {
  std::vector<std::string> units;
  std::map<std::string, std::string> of_variables;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    const Device device = Device::parse(node.device);
    if (device.unit.starts_with("cpu") && device.unit != "cpu:0") {
      throw InputError("there is no device {}. A task has one CPU, /cpu:0, with all its cores.", quote(device.text()));
    }
    std::string unit = device.beside && *device.beside < id ? units[*device.beside] : device.unit;
    if (node.op == Op::Read || node.op == Op::Assign) {
      unit = of_variables.try_emplace(node.get<std::string>("variable"), unit).first->second;
    } else if (node.op == Op::Take && graph.node(node.inputs[0].node).op == Op::Read) {
      unit = units[node.inputs[0].node];
    } else if (!device.beside) {
      for (const Port input : node.inputs) unit = unit.empty() ? units[input.node] : unit;
    }
    units.push_back(unit);
  }
  return units;
}

std::map<std::string, std::string> units_of_variables(const Graph& graph, const std::vector<std::string>& of_nodes) {
  std::map<std::string, std::string> units;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (node.op == Op::Read || node.op == Op::Assign) units.emplace(node.get<std::string>("variable"), of_nodes[id]);
  }
  return units;
}

Placer::Placer(std::vector<Task> tasks, const Device& home)
    : tasks_(std::move(tasks)), home_(allowed(home, 0)), bytes_(tasks_.size()) {}

std::vector<int> Placer::allowed(const Device& device, int id) const {
  if (device.beside && *device.beside < id) return {of_nodes_[*device.beside]};
  std::vector<int> choices;
  std::map<std::string, int> counts;
  for (int task = 0; task < std::ssize(tasks_); ++task) {
    const auto& [job, index, address] = tasks_[task];
    if ((device.job.empty() || device.job == job) && device.task.value_or(index) == index) choices.push_back(task);
    ++counts[job];
  }
  if (!choices.empty()) return choices;
  std::vector<std::string> jobs;
  jobs.reserve(counts.size());
  for (const auto& [job, count] : counts) jobs.push_back(fmt::format("/job:{} with {}", job, counted(count, "task")));
  throw InputError("the cluster has no {}. It has {}.", quote(device.text()), fmt::join(jobs, " and "));
}

int Placer::place_variable(const Variable& variable, std::vector<int> choices,
                           const std::multimap<std::string, int>& held) {
  const auto [first, last] = held.equal_range(variable.name);
  if (first != last && std::ranges::count(choices, first->second) == 0) {
    throw InputError("the variable {} is on {} already, and not on {}. Place it there, or give it another name.",
                     quote(variable.name), tasks_[first->second].name(), tasks_[choices[0]].name());
  }
  if (first != last) choices = {first->second};
  prefer(choices, [&](int task) { return tasks_[task].job == kServers; });
  const int emptiest = std::ranges::min(choices, {}, [&](int task) { return bytes_[task]; });
  bytes_[emptiest] += element_count(variable.shape) * static_cast<int64_t>(size_of(variable.dtype));
  return emptiest;
}

// It follows its inputs, and prefers a worker to a server, so that servers do only what concerns their own variables.
int Placer::place_op(const Graph& graph, const Node& node, const std::vector<int>& choices) const {
  const bool looks_up = node.op == Op::Take && graph.node(node.inputs[0].node).op == Op::Read;
  if (looks_up) return of_nodes_[node.inputs[0].node];  // so that only the rows travel
  std::vector<int> of_inputs;
  for (const Port input : node.inputs) {
    const int task = of_nodes_[input.node];
    if (!fixed_[input.node] && std::ranges::count(choices, task) > 0) of_inputs.push_back(task);
  }
  std::vector<int> best = of_inputs.empty() ? choices : of_inputs;
  prefer(best, [&](int task) { return tasks_[task].job != kServers; });
  if (!of_inputs.empty()) return best[0];
  prefer(best, [&](int task) { return std::ranges::count(home_, task) > 0; });
  prefer(best, [&](int task) { return tasks_[task].job == kWorkers; });
  return best[0];
}

void Placer::extend(const Graph& graph, const std::multimap<std::string, int>& held) {
  for (int id = static_cast<int>(of_nodes_.size()); id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    const std::vector<int> choices = allowed(Device::parse(node.device), id);
    if (node.op == Op::Read || node.op == Op::Assign) {
      const auto& name = node.get<std::string>("variable");
      if (!of_variables_.contains(name))
        of_variables_[name] = place_variable(graph.variables().at(name), choices, held);
      of_nodes_.push_back(of_variables_[name]);
    } else {
      of_nodes_.push_back(place_op(graph, node, choices));
    }
    fixed_.push_back(node.op != Op::Input && node.op != Op::Read &&
                     std::ranges::all_of(node.inputs, [&](Port input) { return fixed_[input.node]; }));
  }
}

}  // namespace bivy::session
