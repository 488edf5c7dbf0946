#include "xla/module.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "xla/lowering.h"

namespace bivy::xla {
namespace {

std::string name_attribute(std::string_view name) {
  std::string text;
  for (const char c : name) {
    const bool is_plain = c >= ' ' && c <= '~' && c != '"' && c != '\\';
    text += is_plain ? std::string(1, c) : fmt::format("\\{:02X}", static_cast<unsigned char>(c));
  }
  return fmt::format("bivy.name = \"{}\"", text);
}

/// The new value of `old`, or `old` itself after a fault. A large table is not passed over for that.
Ssa unless_faulty(Lowering& lowering, const Value& update, const Ssa& old, const std::map<Port, Ssa>& values) {
  Writer& w = lowering.w;
  const Ssa faulty = w.reduce("maximum", w.compare(lowering.fault, "NE", w.filled(lowering.fault, 0)), {0});
  const Node& node = update.node();
  if ((node.op != Op::ScatterAdd && node.op != Op::ScatterSet) || values.at(node.inputs[0]).name != old.name) {
    return w.select(faulty, old, values.at(update.port()));
  }
  Use use{update.graph(), node, {}};
  for (const Port input : node.inputs) use.in.push_back(values.at(input));
  return lower_lookup(lowering, use, faulty);
}

}  // namespace

bool has_lowering(const Node& node) {
  for (const auto& [name, attribute] : node.attributes) {
    const auto* body = std::get_if<Subgraph>(&attribute);
    for (int id = 0; body != nullptr && id < (*body)->size(); ++id) {
      if (!has_lowering((*body)->node(id))) return false;
    }
  }
  return node.op != Op::Lstsq;
}

Module module_of(const Graph& graph, const ModuleOptions& options) {
  Lowering lowering{.options = options};
  lowering.fault = lowering.w.filled({"i64", {2}}, 0);
  Module module;
  std::vector<Value> roots;
  for (const auto& [name, port] : graph.outputs()) {
    module.results.push_back(name);
    roots.push_back(graph.value(port));
  }

  std::map<Port, Ssa> values;
  std::map<std::string, Ssa> inputs;
  std::vector<std::string> arguments;
  for (int id = 0; id < graph.size(); ++id) {
    const Node& node = graph.node(id);
    if (node.op != Op::Input) continue;
    const std::string& name = module.arguments.emplace_back(node.get<std::string>("name"));
    const Ssa value = inputs[name] = values[{id, 0}] = lowering.w.named(lowering.type_of(node.types[0]));
    const auto heir = std::ranges::find(module.results, name);
    const std::string donation = !options.donates || heir == module.results.end()
                                     ? ""
                                     : fmt::format(", tf.aliasing_output = {} : i32", heir - module.results.begin());
    arguments.push_back(fmt::format("{}: {} {{{}{}}}", value.name, value.type(), name_attribute(name), donation));
  }
  lowering.write(graph, roots, values);
  for (const auto& [argument, value] : lowering.constants) {
    const std::string name = fmt::format("constant/{}", module.constants.size());
    arguments.push_back(fmt::format("{}: {} {{{}}}", argument.name, argument.type(), name_attribute(name)));
    module.constants.push_back(value);
  }

  Ssas results;
  std::vector<std::string> declared;
  for (const auto& [name, port] : graph.outputs()) {
    const bool guarded = options.donates && inputs.contains(name) && !lowering.lookups.empty();
    results.push_back(guarded ? unless_faulty(lowering, graph.value(port), inputs[name], values) : values.at(port));
    declared.push_back(fmt::format("{} {{{}}}", results.back().type(), name_attribute(name)));
  }
  if (!lowering.lookups.empty()) declared.push_back(results.emplace_back(lowering.fault).type());
  lowering.w.several("func.return", results, {});
  module.text = fmt::format("module @bivy {{\nfunc.func public @main({}) -> ({}) {{\n{}}}\n}}\n",
                            fmt::join(arguments, ", "), fmt::join(declared, ", "), lowering.w.take_text());
  module.lookups = std::move(lowering.lookups);
  return module;
}

}  // namespace bivy::xla
