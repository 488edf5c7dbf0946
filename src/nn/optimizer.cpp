#include "nn/optimizer.h"

#include "graph/gradient.h"
#include "nn/layers.h"

namespace bivy::optim {
namespace {

using namespace ops;

// One parameter's part in a step. It hides from the formulas whether they see whole tensors or a few rows of each.
class Update {
 public:
  Update(Variable variable, const Value& parameter, const Gradient& of_loss)
      : gradient(of_loss.dense()), variable_(std::move(variable)), parameter_(parameter) {
    if (!of_loss.sparse()) return;
    // By way of distinct rows even for a dense update, so that workers exchange only those.
    const Rows rows = of_loss.distinct_rows();
    if (variable_.update == Variable::Update::Lazy) ids_ = rows.ids;
    gradient = ids_ ? rows.values : scatter_set(zeros_like(parameter), rows.ids, rows.values);
  }

  bool lazy() const { return ids_.has_value(); }
  const std::string& name() const { return variable_.name; }
  const std::vector<Value>& assignments() const { return assignments_; }

  Value weights() const { return read(parameter_); }
  void set_weights(const Value& weights) { write(parameter_, weights); }

  // Replaces a piece of the optimizer's state, which starts at zero, by `next(state)`, and gives that.
  template <typename Next>
  Value advance(const std::string& state_name, const Next& next) {
    const Value state =
        parameter_.graph().variable({.name = state_name, .shape = variable_.shape, .role = Variable::Role::State});
    const Value advanced = next(read(state));
    write(state, advanced);
    return advanced;
  }

  Value gradient;

 private:
  Value read(const Value& whole) const { return ids_ ? take(whole, *ids_) : whole; }
  void write(const Value& whole, const Value& part) {
    assignments_.push_back(assign(whole, ids_ ? scatter_set(whole, *ids_, part) : part));
  }

  Variable variable_;
  Value parameter_;
  std::optional<Value> ids_;
  std::vector<Value> assignments_;
};

Value with_momentum(Update& update, const Value& direction, double momentum) {
  return update.advance(update.name() + "/momentum", [&](const Value& sum) { return sum * momentum + direction; });
}

Value moving_average(Update& update, const std::string& state, const Value& now, double decay) {
  return update.advance(update.name() + state, [&](const Value& mean) { return mean * decay + now * (1 - decay); });
}

// Each gives what to take off the weights at step t, counted from 1.

Value descent(const Sgd& sgd, Update& update, const Value& rate, const Value& /*t*/) {
  if (sgd.momentum == 0) return update.gradient * rate;
  const Value velocity = with_momentum(update, update.gradient, sgd.momentum);
  return (sgd.nesterov ? update.gradient + velocity * sgd.momentum : velocity) * rate;
}

Value descent(const Adam& adam, Update& update, const Value& rate, const Value& t) {
  const Value mean = moving_average(update, "/mean", update.gradient, adam.beta1);
  const Value mean_square = moving_average(update, "/mean_square", square(update.gradient), adam.beta2);
  const Value correction = sqrt(1 - pow(adam.beta2, t));
  const Value eps = update.lazy() ? t.graph().scalar(adam.eps) : correction * adam.eps;
  return mean / (sqrt(mean_square) + eps) * (rate * correction / (1 - pow(adam.beta1, t)));
}

Value descent(const Adagrad& adagrad, Update& update, const Value& rate, const Value& /*t*/) {
  const Value& g = update.gradient;
  const Value total = update.advance(update.name() + "/sum_square", [&](const Value& sum) { return sum + square(g); });
  return g / (sqrt(total) + adagrad.eps) * rate;
}

Value descent(const RmsProp& rms, Update& update, const Value& rate, const Value& /*t*/) {
  const Value mean_square = moving_average(update, "/mean_square", square(update.gradient), rms.alpha);
  const Value direction = update.gradient / (sqrt(mean_square) + rms.eps);
  return (rms.momentum == 0 ? direction : with_momentum(update, direction, rms.momentum)) * rate;
}

std::vector<Update> updates_for(const Value& loss) {
  const Graph& graph = loss.graph();
  std::vector<Variable> variables;
  std::vector<Value> parameters;
  for (const auto& [name, variable] : graph.variables()) {
    if (variable.role != Variable::Role::Parameter) continue;
    variables.push_back(variable);
    parameters.push_back(graph.variable(variable));
  }
  const std::vector<Gradient> of_loss = gradients(loss, parameters);
  std::vector<Update> updates;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (!of_loss[i].empty()) updates.emplace_back(variables[i], parameters[i], of_loss[i]);
  }
  if (updates.empty()) throw InputError("minimize: the loss depends on no parameter, so there is nothing to train.");
  return updates;
}

void clip_by_norm(std::vector<Update>& updates, double limit) {
  Value squares = updates[0].gradient.graph().scalar(0);
  for (const Update& update : updates) squares = squares + sum(square(update.gradient));
  const Value scale = minimum(limit / (sqrt(squares) + 1e-6), 1);
  for (Update& update : updates) update.gradient = update.gradient * scale;
}

}  // namespace

Value Optimizer::minimize(const Value& loss) const {
  std::vector<Update> updates = updates_for(loss);
  const Graph& graph = loss.graph();
  const auto scope = graph.scope("optimizer");
  for (Update& update : updates) {
    if (clip_value) update.gradient = clamp(update.gradient, -*clip_value, *clip_value);
  }
  if (clip_norm) clip_by_norm(updates, *clip_norm);

  const Value steps = nn::step_count(graph);
  const Value t = cast(steps + 1, DType::Float32);
  const Value rate_now = schedule.factor(cast(steps, DType::Float32)) * rate;
  // At first the average spans the last quarter or so of the steps, so that it soon forgets the initial weights.
  const Value average_pull = maximum(4 / (t + 3), 1 - average);
  const auto* adam = std::get_if<Adam>(&method);
  std::vector<Value> effects = {loss};
  for (Update& update : updates) {
    Value weights = update.weights();
    if (weight_decay != 0 && adam != nullptr && adam->decoupled_decay) {
      weights = weights * (1 - rate_now * weight_decay);
    } else if (weight_decay != 0) {
      update.gradient = update.gradient + weights * weight_decay;
    }
    weights = weights - std::visit([&](const auto& rule) { return descent(rule, update, rate_now, t); }, method);
    update.set_weights(weights);
    if (average > 0 && !update.lazy()) {
      update.advance(average_of(update.name()),
                     [&](const Value& mean) { return mean + (weights - mean) * average_pull; });
    }
    effects.insert(effects.end(), update.assignments().begin(), update.assignments().end());
  }
  return after(assign(steps, steps + 1), effects);
}

std::string average_of(const std::string& parameter) { return parameter + "/average"; }

}  // namespace bivy::optim
