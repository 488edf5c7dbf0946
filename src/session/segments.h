#pragma once

#include <map>
#include <string>
#include <vector>

#include "graph/graph.h"

// Cuts a step along the borders between tasks. A task's part is a list of segments: graphs that it runs in order, each
// once its inputs have come. So a Recv is a segment's input, a Send is its output, and a task waits for nothing else.
namespace bivy::session {

/// A segment's inputs and outputs are named with one of these, or else after the value that is sent.
inline constexpr std::string_view kFeed = "feed/";
inline constexpr std::string_view kFetch = "fetch/";
inline constexpr std::string_view kUpdate = "update/";
/// An empty tensor, whose first axis tells a named length.
inline constexpr std::string_view kLength = "length/";

struct Segment {
  /// It reads each variable that it declares, on that variable's device.
  Graph graph;
  /// For each output that is sent, the tasks that take it. Its own may be among them.
  std::map<std::string, std::vector<int>> sends;
};

/// The same values in a copy of their graph, whose nodes have these devices.
std::vector<Value> with_devices(const std::vector<Value>& values, const std::vector<std::string>& devices);

/// By task. All of a task's variables change in its last segment. Fetch i is the output "fetch/i" of one of them.
std::map<int, std::vector<Segment>> cut_by_task(const std::vector<Value>& fetches,
                                                const std::vector<int>& tasks_of_nodes,
                                                const std::map<std::string, int>& tasks_of_variables);

}  // namespace bivy::session
