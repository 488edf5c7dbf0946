#include "nn/optimizer.h"

#include <algorithm>
#include <utility>

#include "nn/batch_parts.h"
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

  // Adds the gradient, times `weight`, to a sum, and puts the assignments in `adding`. From then on the update is of
  // that sum over `total`, and empties it.
  void accumulate(const Value& weight, const Value& total, std::vector<Value>& adding) {
    const Value sum = state(name() + "/gradient", variable_.shape);
    const Value part = gradient * weight;
    adding.push_back(assign(sum, ids_ ? scatter_add(sum, *ids_, part) : sum + part));
    gradient = sum / total;
    assignments_.push_back(assign(sum, zeros_like(sum)));
    if (!ids_) return;
    Extents column(variable_.shape.size(), 1);
    column[0] = variable_.shape[0];
    const Value touches = state(name() + "/touches", column);
    adding.push_back(assign(touches, scatter_set(touches, *ids_, take(touches, *ids_) + 1)));
    assignments_.push_back(assign(touches, zeros_like(touches)));
    touched_ = touches > 0;
    ids_.reset();
  }

  // A parameter's update and its optimizer's state stay where it is, so that only its gradient travels.
  Graph::Context beside_parameter() const { return parameter_.graph().colocate(parameter_); }
  bool lazy() const { return ids_ || touched_; }
  const std::string& name() const { return variable_.name; }
  const std::vector<Value>& assignments() const { return assignments_; }

  Value weights() const { return read(parameter_); }
  void set_weights(const Value& weights) { write(parameter_, weights); }

  // Replaces a piece of the optimizer's state, which starts at zero, by `next(state)`, and gives that.
  template <typename Next>
  Value advance(const std::string& state_name, const Next& next) {
    const Value whole = state(state_name, variable_.shape);
    const Value advanced = next(read(whole));
    write(whole, advanced);
    return advanced;
  }

  Value gradient;

 private:
  Value state(const std::string& state_name, const Extents& shape) const {
    return parameter_.graph().variable({.name = state_name, .shape = shape, .role = Variable::Role::State});
  }
  Value read(const Value& whole) const { return ids_ ? take(whole, *ids_) : whole; }
  void write(const Value& whole, const Value& part) {
    const Value next = touched_ ? where(*touched_, part, whole) : part;
    assignments_.push_back(assign(whole, ids_ ? scatter_set(whole, *ids_, next) : next));
  }

  Variable variable_;
  Value parameter_;
  // The rows that a lazy update steps: as a list, or after accumulating as a mask.
  std::optional<Value> ids_;
  std::optional<Value> touched_;
  std::vector<Value> assignments_;
};

Value moving_average(Update& update, const std::string& state, const Value& now, double decay) {
  return update.advance(update.name() + state, [&](const Value& mean) { return mean * decay + now * (1 - decay); });
}

struct Step {
  Value rate;
  // Counted from 1.
  Value t;
  bool as_keras;

  Value root(const Value& square, double eps) const { return as_keras ? sqrt(square + eps) : sqrt(square) + eps; }
};

Value descent_with_momentum(Update& update, const Value& direction, const Sgd& sgd, const Step& step) {
  if (sgd.momentum == 0) return direction * step.rate;
  const Value push = step.as_keras ? direction * step.rate : direction;
  const Value velocity =
      update.advance(update.name() + "/momentum", [&](const Value& sum) { return sum * sgd.momentum + push; });
  const Value total = sgd.nesterov ? push + velocity * sgd.momentum : velocity;
  return step.as_keras ? total : total * step.rate;
}

// Each gives what to take off the weights.

Value descent(const Sgd& sgd, Update& update, const Step& step) {
  return descent_with_momentum(update, update.gradient, sgd, step);
}

Value descent(const Adam& adam, Update& update, const Step& step) {
  const Value mean = moving_average(update, "/mean", update.gradient, adam.beta1);
  Value mean_square = moving_average(update, "/mean_square", square(update.gradient), adam.beta2);
  if (adam.amsgrad) {
    mean_square = update.advance(update.name() + "/max_mean_square",
                                 [&](const Value& largest) { return maximum(largest, mean_square); });
  }
  const Value correction = sqrt(1 - pow(adam.beta2, step.t));
  const Value eps = update.lazy() || step.as_keras ? step.t.graph().scalar(adam.eps) : correction * adam.eps;
  return mean / (sqrt(mean_square) + eps) * (step.rate * correction / (1 - pow(adam.beta1, step.t)));
}

Value descent(const Adagrad& adagrad, Update& update, const Step& step) {
  const Value& g = update.gradient;
  Value total = update.advance(update.name() + "/sum_square", [&](const Value& sum) { return sum + square(g); });
  if (adagrad.initial_sum > 0) total = total + adagrad.initial_sum;
  return g / step.root(total, adagrad.eps) * step.rate;
}

Value descent(const RmsProp& rms, Update& update, const Step& step) {
  Value spread = moving_average(update, "/mean_square", square(update.gradient), rms.alpha);
  if (rms.centered) spread = relu(spread - square(moving_average(update, "/mean", update.gradient, rms.alpha)));
  return descent_with_momentum(update, update.gradient / step.root(spread, rms.eps), {rms.momentum}, step);
}

std::vector<Update> updates_for(const Optimizer& optimizer, const Value& loss) {
  const Graph& graph = loss.graph();
  std::vector<Variable> variables;
  std::vector<Value> parameters;
  for (const auto& [name, variable] : graph.variables()) {
    if (variable.role != Variable::Role::Parameter || optimizer.settings_of(name).frozen) continue;
    variables.push_back(variable);
    parameters.push_back(graph.variable(variable));
  }
  const std::vector<Gradient> of_loss = gradients(loss, parameters);
  std::vector<Update> updates;
  for (size_t i = 0; i < parameters.size(); ++i) {
    const auto beside = graph.colocate(parameters[i]);
    if (!of_loss[i].empty()) updates.emplace_back(variables[i], parameters[i], of_loss[i]);
  }
  if (updates.empty())
    throw InputError("minimize: the loss depends on no parameter that is not frozen, so there is nothing to train.");
  return updates;
}

// Of all of `updates` together.
void clip_by_norm(std::span<Update> updates, double limit, Formulas formulas) {
  Value squares = updates[0].gradient.graph().scalar(0);
  for (const Update& update : updates) {
    const auto beside = update.beside_parameter();
    squares = squares + sum(square(update.gradient));
  }
  const Value scale =
      formulas == Formulas::Keras ? limit / maximum(sqrt(squares), limit) : minimum(limit / (sqrt(squares) + 1e-6), 1);
  for (Update& update : updates) {
    const auto beside = update.beside_parameter();
    update.gradient = update.gradient * scale;
  }
}

void clip(const Optimizer& optimizer, std::vector<Update>& updates) {
  for (Update& update : updates) {
    const auto beside = update.beside_parameter();
    if (const auto limit = optimizer.clip_value) update.gradient = clamp(update.gradient, -*limit, *limit);
    if (const auto limit = optimizer.clip_each_norm) clip_by_norm({&update, 1}, *limit, optimizer.formulas);
  }
  if (optimizer.clip_norm) clip_by_norm(updates, *optimizer.clip_norm, optimizer.formulas);
}

// The assignments that take one step.
std::vector<Value> take_step(const Optimizer& optimizer, std::vector<Update>& updates) {
  const Graph graph = updates[0].gradient.graph();
  clip(optimizer, updates);

  const bool as_keras = optimizer.formulas == Formulas::Keras;
  const Value steps = nn::step_count(graph);
  const auto beside_steps = graph.colocate(steps);
  const Value t = cast(steps + 1, DType::Float32);
  const Value factor = optimizer.schedule.factor(cast(steps, DType::Float32));
  // At first the average spans the last quarter or so of the steps, so that it soon forgets the initial weights.
  // Keras's starts from the weights after the first step.
  const Value average_pull = maximum(as_keras ? 2 - t : 4 / (t + 3), 1 - optimizer.average);
  const auto* adam = std::get_if<Adam>(&optimizer.method);
  const bool decoupled_decay = as_keras || (adam != nullptr && adam->decoupled_decay);
  std::vector<Value> effects;
  for (Update& update : updates) {
    const auto beside = update.beside_parameter();
    const ParameterSettings own = optimizer.settings_of(update.name());
    const Value rate = factor * own.rate.value_or(optimizer.rate);
    const double decay = own.weight_decay.value_or(optimizer.weight_decay);
    Value weights = update.weights();
    if (decay != 0 && decoupled_decay) {
      weights = weights * (1 - rate * decay);
    } else if (decay != 0) {
      update.gradient = update.gradient + weights * decay;
    }
    const Step step{rate, t, as_keras};
    weights = weights - std::visit([&](const auto& rule) { return descent(rule, update, step); }, optimizer.method);
    update.set_weights(weights);
    if (optimizer.average > 0 && !update.lazy()) {
      update.advance(average_of(update.name()),
                     [&](const Value& mean) { return mean + (weights - mean) * average_pull; });
    }
    effects.insert(effects.end(), update.assignments().begin(), update.assignments().end());
  }
  effects.push_back(assign(steps, steps + 1));
  return effects;
}

bool depends_on_parameters(const Value& value) {
  const Graph& graph = value.graph();
  return std::ranges::any_of(graph.ancestors({&value, 1}), [&](int id) {
    const Node& node = graph.node(id);
    return node.op == Op::Read &&
           graph.variables().at(node.get<std::string>("variable")).role == Variable::Role::Parameter;
  });
}

// Whether it is a plain sum of what each row gives alone, so that the losses of a batch's parts add up.
bool adds_over_rows(const Value& loss) {
  const auto has_rows = [](const Shape& shape) { return product(shape).mentions(kBatch); };
  const Graph& graph = loss.graph();
  const Op op = loss.node().op;
  if (has_rows(loss.shape())) {
    return std::ranges::none_of(graph.ancestors({&loss, 1}), [&](int id) {
      const Node& node = graph.node(id);
      const bool loses_rows =
          std::ranges::any_of(node.inputs, [&](Port input) { return has_rows(graph.type(input).shape); }) &&
          !has_rows(node.types[0].shape);
      // Batch norm's statistics mix rows, but say nothing of how many there are.
      return (loses_rows || (node.op == Op::Extent && has_rows(node.get<Shape>("shape")))) &&
             !node.scope.ends_with("batch_statistics");
    });
  }
  const auto is_constant = [&](size_t i) { return loss.operand(i).node().op == Op::Constant; };
  if (op == Op::Add || op == Op::Sub) return adds_over_rows(loss.operand(0)) && adds_over_rows(loss.operand(1));
  if (op == Op::Mul && is_constant(0)) return adds_over_rows(loss.operand(1));
  const bool is_linear =
      op == Op::Reshape || op == Op::Neg || op == Op::Sum || ((op == Op::Mul || op == Op::Div) && is_constant(1));
  return is_linear && adds_over_rows(loss.operand(0));
}

}  // namespace

Value weight_of(Value loss) {
  for (;; loss = loss.operand(0)) {
    const Op op = loss.node().op;
    if (op == Op::Reshape || op == Op::Neg) continue;
    if (op != Op::Div && op != Op::Mul) break;
    if (loss.operand(1).node().op == Op::Constant) continue;
    if (op == Op::Mul || depends_on_parameters(loss.operand(1))) break;
    return reshape(loss.operand(1), {});
  }
  return extent(loss.graph(), kBatch);
}

Value as_of_whole_batch(const Value& loss) {
  const Graph& graph = loss.graph();
  if (adds_over_rows(loss)) {
    const Value all_rows = graph.variable({.name = kAllRows, .role = Variable::Role::State});
    return loss * (all_rows / extent(graph, kBatch));
  }
  const Node node = loss.node();  // NOLINT(performance-unnecessary-copy-initialization): the graph grows
  const auto is_constant = [&](Port input) { return graph.node(input.node).op == Op::Constant; };
  const bool is_linear = node.op == Op::Add || node.op == Op::Sub || node.op == Op::Neg || node.op == Op::Reshape ||
                         (node.op == Op::Mul && std::ranges::any_of(node.inputs, is_constant)) ||
                         (node.op == Op::Div && is_constant(node.inputs[1]));
  if (!is_linear) return loss;
  std::vector<Value> terms;
  terms.reserve(node.inputs.size());
  for (const Port input : node.inputs) terms.push_back(as_of_whole_batch(graph.value(input)));
  return graph.add(node.op, terms, node.attributes, node.after);  // which is how batch norm's statistics move
}

ParameterSettings Optimizer::settings_of(const std::string& parameter) const {
  const auto found = parameters.find(parameter);
  return found == parameters.end() ? ParameterSettings() : found->second;
}

Value Optimizer::apply(const Graph& graph, const std::map<std::string, Gradient>& gradients) const {
  std::vector<Update> updates;
  for (const auto& [name, gradient] : gradients) {
    const Variable& variable = graph.variables().at(name);
    updates.emplace_back(variable, graph.variable(variable), gradient);
  }
  const auto scope = graph.scope("optimizer");
  const std::vector<Value> effects = take_step(*this, updates);
  return after(effects.back(), effects);
}

Value Optimizer::minimize(const Value& loss) const {
  std::vector<Update> updates = updates_for(*this, loss);
  const auto scope = loss.graph().scope("optimizer");
  std::vector<Value> effects = take_step(*this, updates);
  const Value steps_taken = std::exchange(effects.back(), loss);
  return after(steps_taken, effects);
}

Accumulation Optimizer::accumulate(const Value& loss) const {
  const PartLoss part = part_loss(loss);
  std::vector<Update> updates = updates_for(*this, part.loss);
  const Graph& graph = loss.graph();
  const auto scope = graph.scope("optimizer");
  const Value rows = extent(graph, kBatch);
  const Value all_rows = graph.variable({.name = "optimizer/weights", .role = Variable::Role::State});
  const Value losses = graph.variable({.name = "optimizer/losses", .role = Variable::Role::State});

  std::vector<Value> counting;
  std::vector<Value> adding = {assign(losses, losses + (part.loss * rows))};
  for (Update& update : updates) update.accumulate(rows, all_rows, adding);
  std::vector<Value> applying = take_step(*this, updates);
  for (const Value& sum : {all_rows, losses}) applying.push_back(assign(sum, zeros_like(sum)));
  for (const auto& [sum, of_part] : part.totals) {
    counting.push_back(assign(sum, sum + of_part));
    applying.push_back(assign(sum, zeros_like(sum)));
  }
  return {after(assign(all_rows, all_rows + rows), counting), after(adding.back(), adding),
          after(losses / all_rows, applying)};
}

std::string average_of(const std::string& parameter) { return parameter + "/average"; }

const Tensor& weight_in(const TensorMap& variables, const std::string& name) {
  const auto average = variables.find(average_of(name));
  return average == variables.end() ? variables.at(name) : average->second;
}

}  // namespace bivy::optim
