#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "graph/graph.h"

namespace bivy::python {

/// What a Python Graph owns.
struct Builder {
  Graph graph;
  /// The scopes and devices that have been entered and not left.
  std::vector<std::unique_ptr<Graph::Context>> contexts;
  std::string reply;
};

/// A graph file, and the first values that it leaves out. They are the graph's own memory.
struct Written {
  std::string text;
  TensorMap first_values;
};

/// One call from Python, whose arguments and result are JSON. python/bivy/_core.py is the other side.
class Call {
 public:
  Call(std::string_view name, Builder& builder, const Json& arguments, Json& result)
      : name_(name), builder_(&builder), arguments_(&arguments), result_(&result) {}

  size_t size() const;
  [[noreturn]] void refuse_count() const;

  // call.cpp lists the types that these two take.
  template <typename T>
  T argument(size_t position) const;
  template <typename T>
  void give(const T& result) const;

 private:
  std::string_view name_;
  Builder* builder_;
  const Json* arguments_;
  Json* result_;
};

using Function = void (*)(const Call&);

/// From the table in functions.cpp.
Function function_named(std::string_view name);

}  // namespace bivy::python
