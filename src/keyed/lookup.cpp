#include "keyed/lookup.h"

#include "nn/layers.h"

namespace bivy::keyed {

bool is_keyed(const Variable& variable) {
  return variable.update == Variable::Update::Lazy && variable.role == Variable::Role::Parameter &&
         variable.dtype == DType::Float32 && variable.shape.size() == 2 && variable.shape[0] == 0 &&
         variable.shape[1] > 0 && !std::holds_alternative<Tensor>(variable.initializer) &&
         !std::holds_alternative<init::Bits>(variable.initializer);
}

std::set<std::string, std::less<>> tables_in(const Graph& graph) {
  std::set<std::string, std::less<>> names;
  for (const auto& [name, variable] : graph.variables()) {
    if (is_keyed(variable)) names.insert(name);
  }
  return names;
}

Value embedding(const std::string& name, const Value& keys, int64_t width, const Initializer& initializer) {
  return nn::embedding(name, keys, 0, width, Variable::Update::Lazy, initializer);
}

}  // namespace bivy::keyed
