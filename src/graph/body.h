#pragma once

#include <vector>

#include "graph/graph.h"

// The bodies of scan and cond. A body is a graph without variables whose first nodes are its inputs, and whose inputs
// and outputs are named "0", "1" and so on. It is first written in the graph around it, and then lifted out.
namespace bivy {

/// The body of a call is named otherwise. An input or output is in host memory, is a variable that the device keeps, or
/// is held there from one call to a later one. The first two of an input go on with its place among the call's inputs.
inline constexpr std::string_view kOnHost = "host/";
inline constexpr std::string_view kKept = "kept/";
inline constexpr std::string_view kHeld = "held/";

/// A body as it is written.
struct Sketch {
  /// The first node that may belong to it. What it uses of earlier nodes, inputs and variables is passed in.
  int start = 0;
  std::vector<Value> arguments;
  std::vector<Value> results;

  /// Begins one that takes a value like each of `state`, and an item of each of `items`.
  static Sketch begin(const Graph& graph, const std::vector<Value>& state = {}, const std::vector<Value>& items = {});
};

struct Looping {
  /// The body's first results are the next state, its last `sums` are added up, and those between are stacked.
  int64_t sums = 0;
  bool reverse = false;
};

/// Gives the last state, the stacks and the sums.
std::vector<Value> add_scan(const Sketch& body, const std::vector<Value>& initial, const std::vector<Value>& items,
                            Looping looping = {});
/// The same, giving the stack of the states.
std::vector<Value> add_scan_of_states(Sketch body, const std::vector<Value>& initial, const std::vector<Value>& items,
                                      bool reverse);
std::vector<Value> add_cond(const Value& condition, const Sketch& yes, const Sketch& no);

std::vector<Value> results_of(const Graph& body);
/// Writes a body out in the graph of `inputs`, which is `graph`, and gives its results.
std::vector<Value> inline_body(const Graph& body, const Graph& graph, const std::vector<Value>& inputs);

}  // namespace bivy
