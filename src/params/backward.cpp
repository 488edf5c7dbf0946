#include "params/backward.h"

#include "graph/model_names.h"

namespace bivy::params {

Backward::Backward(const Layout& layout, const Cut& cut, const optim::Optimizer& optimizer,
                   const exec::Environment& environment)
    : lookups_(layout, cut, {kLoss}, environment.backend) {
  // As a pure function, whose assignments are results like any other.
  std::vector<Value> roots = {cut.graph.output(kLoss)};
  for (const Lookup& lookup : lookups_.all()) roots.push_back(lookup.rows);
  const Program program = extract_program(roots, {});
  const Value& loss = program.fetches[0];

  const auto is_trained = [&](const std::string& name) {
    return layout.model().variables().at(name).role == Variable::Role::Parameter && !optimizer.settings_of(name).frozen;
  };
  std::vector<std::string> names;
  std::vector<Value> wanted;
  for (const auto& [name, variable] : layout.model().variables()) {
    if (layout.tables().contains(name) || !is_trained(name)) continue;
    names.push_back(name);
    wanted.push_back(program.graph.variable(variable));
  }
  wanted.insert(wanted.end(), program.fetches.begin() + 1, program.fetches.end());
  const std::vector<Gradient> found = gradients(loss, wanted);

  std::vector<Value> fetches = {loss, optim::weight_of(loss)};
  for (size_t i = 0; i < names.size(); ++i) {
    if (found[i].empty()) continue;
    whole_.push_back(names[i]);
    fetches.push_back(found[i].dense());
  }
  const bool trains_whole = !whole_.empty();
  for (const auto& [name, value] : program.updates) {
    if (layout.model().variables().at(name).role != Variable::Role::Buffer) {
      throw InputError("the model assigns to \"{}\", and with servers it may assign only to buffers.", name);
    }
    whole_.push_back(name);
    fetches.push_back(value);
  }
  for (size_t i = 0; i < lookups_.all().size(); ++i) {
    if (found[names.size() + i].empty() || !is_trained(lookups_.all()[i].table)) continue;
    trained_.push_back(i);
    fetches.push_back(found[names.size() + i].dense());
  }
  if (!trains_whole && trained_.empty()) {
    throw InputError("the loss depends on no parameter that is not frozen, so there is nothing to train.");
  }
  function_.emplace(fetches, std::vector<Value>(), environment);
}

Contribution Backward::run(const TensorMap& batch, const TensorMap& pulled, int64_t rows, exec::Profile* profile) {
  const std::vector<Tensor>& results = function_->run(lookups_.feeds(batch, pulled), rows, profile);
  Contribution contribution{.loss = results[0].at(0), .weight = results[1].at(0)};
  auto next = results.begin() + 2;
  for (const std::string& name : whole_) contribution.slices.values[name] = *next++;
  for (const size_t lookup : trained_) lookups_.add_gradient(lookup, *next++, contribution.slices);
  return contribution;
}

}  // namespace bivy::params
