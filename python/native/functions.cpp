// Every function that Python can call. To offer one more, add a row to the table, and a wrapper to ops.py or nn.py.
#include <array>
#include <utility>

#include "base/text.h"
#include "base/version.h"
#include "call.h"
#include "graph/body.h"
#include "graph/file.h"
#include "graph/gradient.h"
#include "nn/arrays.h"
#include "nn/layers.h"
#include "nn/losses.h"
#include "nn/norms.h"
#include "nn/optimizer.h"
#include "nn/sequences.h"
#include "nn/spatial.h"

namespace bivy::python {
namespace {

using ValueMap = std::map<std::string, Value, std::less<>>;

// Methods, operators and overloads, as plain functions.

std::string version() { return std::string(bivy::version()); }
int64_t size(const Graph& graph) { return graph.size(); }
std::string scoped(const Graph& graph, const std::string& name) { return graph.scoped(name); }
void leave(Builder* builder) { builder->contexts.pop_back(); }

// NOLINTBEGIN(modernize-make-unique): a Context cannot be moved
void enter_scope(Builder* builder, const std::string& name) {
  builder->contexts.emplace_back(new Graph::Context(builder->graph.scope(name)));
}
void enter_device(Builder* builder, const std::string& name) {
  builder->contexts.emplace_back(new Graph::Context(builder->graph.device(name)));
}
void enter_colocation(Builder* builder, const Value& value) {
  builder->contexts.emplace_back(new Graph::Context(builder->graph.colocate(value)));
}
// NOLINTEND(modernize-make-unique)

// Python calls a body's function itself, between the first of these and one of the others.
using Values = std::vector<Value>;
Values begin_body(const Graph& graph, const Values& state, const Values& items) {
  return Sketch::begin(graph, state, items).arguments;
}
Values end_map(int64_t start, const Values& arguments, const Values& results, const Values& items) {
  return add_scan({static_cast<int>(start), arguments, results}, {}, items);
}
Values end_scan(int64_t start, const Values& arguments, const Values& results, const Values& items,
                const Values& initial, bool reverse) {
  return add_scan_of_states({static_cast<int>(start), arguments, results}, initial, items, reverse);
}
Values end_cond(const Value& condition, int64_t yes_start, const Values& yes, int64_t no_start, const Values& no) {
  return add_cond(condition, {static_cast<int>(yes_start), {}, yes}, {static_cast<int>(no_start), {}, no});
}

Value input(const Graph& graph, const std::string& name, const Shape& shape, DType dtype) {
  return graph.input(name, shape, dtype);
}
Value constant(const Graph& graph, const Tensor& tensor) { return graph.constant(tensor); }
Value variable(const Graph& graph, const std::string& name, const Tensor& first, bool trainable, bool lazy) {
  return graph.variable({.name = name,
                         .shape = first.shape(),
                         .initializer = first,
                         .dtype = first.dtype(),
                         .role = trainable ? Variable::Role::Parameter : Variable::Role::Buffer,
                         .update = lazy ? Variable::Update::Lazy : Variable::Update::Dense});
}
void set_output(const Graph& graph, const std::string& name, const Value& value) { graph.set_output(name, value); }

ValueMap inputs(const Graph& graph) {
  ValueMap found;
  for (int id = 0; id < graph.size(); ++id) {
    if (graph.node(id).op == Op::Input) found.emplace(graph.node(id).get<std::string>("name"), graph.value({id, 0}));
  }
  return found;
}

ValueMap outputs(const Graph& graph) {
  ValueMap found;
  for (const auto& [name, port] : graph.outputs()) found.emplace(name, graph.value(port));
  return found;
}

Written write(const Graph& graph) {
  Written written;
  written.text = write_graph(graph, &written.first_values);
  return written;
}

std::vector<Value> dense_gradients(const Value& loss, const std::vector<Value>& values) {
  std::vector<Value> dense;
  for (const Gradient& gradient : gradients(loss, values)) dense.push_back(gradient.dense());
  return dense;
}

Value minimize(const optim::Optimizer& optimizer, const Value& loss) { return optimizer.minimize(loss); }

Value neg(const Value& x) { return -x; }
Value add(const Operand& a, const Operand& b) { return a + b; }
Value sub(const Operand& a, const Operand& b) { return a - b; }
Value mul(const Operand& a, const Operand& b) { return a * b; }
Value div(const Operand& a, const Operand& b) { return a / b; }
Value less(const Operand& a, const Operand& b) { return a < b; }
Value less_equal(const Operand& a, const Operand& b) { return a <= b; }

Value sum(const Value& x, const std::optional<Extents>& axes = {}, bool keep_axes = false) {
  return ops::sum(x, axes.value_or(ops::all_axes(x.shape())), keep_axes);
}
Value mean(const Value& x, const std::optional<Extents>& axes = {}, bool keep_axes = false) {
  return ops::mean(x, axes.value_or(ops::all_axes(x.shape())), keep_axes);
}

/// Decodes the arguments in order. When the call has no more, the function's own defaults stand for the rest.
template <typename Named, typename... Decoded>
bool try_call(const Call& call, Named named, const Decoded&... decoded) {
  if (call.size() != sizeof...(Decoded)) return false;
  if constexpr (!std::is_invocable_v<Named, const Decoded&...>) {
    call.refuse_count();
  } else if constexpr (std::is_void_v<decltype(named(decoded...))>) {
    named(decoded...);
  } else {
    call.give(named(decoded...));
  }
  return true;
}

template <typename... Parameters>
struct Remaining {
  template <typename Named, typename... Decoded>
  static void call(const Call& call, Named named, const Decoded&... decoded) {
    if (!try_call(call, named, decoded...)) call.refuse_count();
  }
};

template <typename Next, typename... Parameters>
struct Remaining<Next, Parameters...> {
  template <typename Named, typename... Decoded>
  static void call(const Call& call, Named named, const Decoded&... decoded) {
    if (try_call(call, named, decoded...)) return;
    Remaining<Parameters...>::call(call, named, decoded..., call.argument<Next>(sizeof...(Decoded)));
  }
};

/// The pointer tells the parameters' types. `Named` calls the function by name, as only that knows its defaults.
template <typename Named, typename Result, typename... Parameters>
constexpr Function adapt(Result (* /*function*/)(Parameters...), Named /*named*/) {
  return [](const Call& call) { Remaining<std::remove_cvref_t<Parameters>...>::call(call, Named()); };
}

struct Row {
  std::string_view name;
  Function function;
};

// clang-format off
#define BIVY_FUNCTION(space, name) \
  Row{#name, adapt(space::name, [](const auto&... a) -> decltype(space::name(a...)) { return space::name(a...); })}

constexpr auto kFunctions = std::to_array<Row>({
    BIVY_FUNCTION(python, version),
    BIVY_FUNCTION(python, size),
    BIVY_FUNCTION(python, enter_scope),
    BIVY_FUNCTION(python, enter_device),
    BIVY_FUNCTION(python, enter_colocation),
    BIVY_FUNCTION(python, leave),
    BIVY_FUNCTION(python, begin_body),
    BIVY_FUNCTION(python, end_map),
    BIVY_FUNCTION(python, end_scan),
    BIVY_FUNCTION(python, end_cond),
    BIVY_FUNCTION(python, scoped),
    BIVY_FUNCTION(python, input),
    BIVY_FUNCTION(python, constant),
    BIVY_FUNCTION(python, variable),
    BIVY_FUNCTION(python, set_output),
    BIVY_FUNCTION(python, inputs),
    BIVY_FUNCTION(python, outputs),
    BIVY_FUNCTION(python, write),
    BIVY_FUNCTION(python, dense_gradients),
    BIVY_FUNCTION(python, minimize),
    BIVY_FUNCTION(python, neg),
    BIVY_FUNCTION(python, add),
    BIVY_FUNCTION(python, sub),
    BIVY_FUNCTION(python, mul),
    BIVY_FUNCTION(python, div),
    BIVY_FUNCTION(python, less),
    BIVY_FUNCTION(python, less_equal),
    // graph/ops.h
    BIVY_FUNCTION(ops, cast),
    BIVY_FUNCTION(ops, stop_gradient),
    BIVY_FUNCTION(ops, abs),
    BIVY_FUNCTION(ops, relu),
    BIVY_FUNCTION(ops, floor),
    BIVY_FUNCTION(ops, exp),
    BIVY_FUNCTION(ops, log),
    BIVY_FUNCTION(ops, log1p),
    BIVY_FUNCTION(ops, sqrt),
    BIVY_FUNCTION(ops, square),
    BIVY_FUNCTION(ops, tanh),
    BIVY_FUNCTION(ops, sigmoid),
    BIVY_FUNCTION(ops, erf),
    BIVY_FUNCTION(ops, sin),
    BIVY_FUNCTION(ops, cos),
    BIVY_FUNCTION(ops, atan),
    BIVY_FUNCTION(ops, quotient),
    BIVY_FUNCTION(ops, pow),
    BIVY_FUNCTION(ops, maximum),
    BIVY_FUNCTION(ops, minimum),
    BIVY_FUNCTION(ops, clamp),
    BIVY_FUNCTION(ops, equal),
    BIVY_FUNCTION(ops, where),
    BIVY_FUNCTION(ops, zeros),
    BIVY_FUNCTION(ops, zeros_like),
    BIVY_FUNCTION(ops, iota),
    BIVY_FUNCTION(ops, extent),
    BIVY_FUNCTION(ops, random_uniform),
    BIVY_FUNCTION(ops, reshape),
    BIVY_FUNCTION(ops, expand_dims),
    BIVY_FUNCTION(ops, broadcast),
    BIVY_FUNCTION(ops, transpose),
    BIVY_FUNCTION(ops, swap_axes),
    BIVY_FUNCTION(ops, slice),
    BIVY_FUNCTION(ops, pad),
    BIVY_FUNCTION(ops, concat),
    BIVY_FUNCTION(ops, all_axes),
    BIVY_FUNCTION(python, sum),
    BIVY_FUNCTION(ops, max),
    BIVY_FUNCTION(python, mean),
    BIVY_FUNCTION(ops, matmul),
    BIVY_FUNCTION(ops, lstsq),
    BIVY_FUNCTION(ops, convolution),
    BIVY_FUNCTION(ops, convolution_input),
    BIVY_FUNCTION(ops, argsort),
    BIVY_FUNCTION(ops, take),
    BIVY_FUNCTION(ops, scatter_add),
    BIVY_FUNCTION(ops, scatter_set),
    BIVY_FUNCTION(ops, unique),
    BIVY_FUNCTION(ops, assign),
    BIVY_FUNCTION(ops, after),
    BIVY_FUNCTION(ops, read_after),
    // nn/arrays.h
    BIVY_FUNCTION(ops, logical_not),
    BIVY_FUNCTION(ops, logical_and),
    BIVY_FUNCTION(ops, logical_or),
    BIVY_FUNCTION(ops, not_equal),
    BIVY_FUNCTION(ops, is_nan),
    BIVY_FUNCTION(ops, sign),
    BIVY_FUNCTION(ops, ceil),
    BIVY_FUNCTION(ops, trunc),
    BIVY_FUNCTION(ops, round),
    BIVY_FUNCTION(ops, floor_divide),
    BIVY_FUNCTION(ops, remainder),
    BIVY_FUNCTION(ops, fmod),
    BIVY_FUNCTION(ops, min),
    BIVY_FUNCTION(ops, prod),
    BIVY_FUNCTION(ops, log_sum_exp),
    BIVY_FUNCTION(ops, argmax),
    BIVY_FUNCTION(ops, argmin),
    BIVY_FUNCTION(ops, cumsum),
    BIVY_FUNCTION(ops, sort_order),
    BIVY_FUNCTION(ops, einsum),
    BIVY_FUNCTION(ops, stack),
    BIVY_FUNCTION(ops, flip),
    BIVY_FUNCTION(ops, tile),
    BIVY_FUNCTION(ops, lower_triangle),
    BIVY_FUNCTION(ops, pad_constant),
    BIVY_FUNCTION(ops, pad_from_self),
    BIVY_FUNCTION(ops, one_hot),
    BIVY_FUNCTION(ops, wrap_ids),
    BIVY_FUNCTION(ops, take_along),
    BIVY_FUNCTION(ops, put_along),
    BIVY_FUNCTION(ops, take_at),
    BIVY_FUNCTION(ops, put_at),
    // nn/activations.h
    BIVY_FUNCTION(nn, gelu),
    BIVY_FUNCTION(nn, gelu_tanh),
    BIVY_FUNCTION(nn, silu),
    BIVY_FUNCTION(nn, mish),
    BIVY_FUNCTION(nn, softplus),
    BIVY_FUNCTION(nn, softsign),
    BIVY_FUNCTION(nn, log_sigmoid),
    BIVY_FUNCTION(nn, leaky_relu),
    BIVY_FUNCTION(nn, elu),
    BIVY_FUNCTION(nn, selu),
    BIVY_FUNCTION(nn, hard_tanh),
    BIVY_FUNCTION(nn, hard_sigmoid),
    BIVY_FUNCTION(nn, hard_swish),
    BIVY_FUNCTION(nn, log_softmax),
    BIVY_FUNCTION(nn, softmax),
    // nn/layers.h
    BIVY_FUNCTION(nn, step_count),
    BIVY_FUNCTION(nn, linear),
    BIVY_FUNCTION(nn, embedding),
    BIVY_FUNCTION(nn, uniform),
    BIVY_FUNCTION(nn, dropout),
    BIVY_FUNCTION(nn, layer_norm),
    BIVY_FUNCTION(nn, batch_norm),
    // nn/losses.h
    BIVY_FUNCTION(nn, squared_error),
    BIVY_FUNCTION(nn, absolute_error),
    BIVY_FUNCTION(nn, huber),
    BIVY_FUNCTION(nn, binary_cross_entropy),
    BIVY_FUNCTION(nn, cross_entropy),
    BIVY_FUNCTION(nn, weighted_mean),
    // nn/norms.h
    BIVY_FUNCTION(nn, standardize),
    BIVY_FUNCTION(nn, rms_normalize),
    BIVY_FUNCTION(nn, group_standardize),
    BIVY_FUNCTION(nn, batch_standardize),
    // nn/sequences.h
    BIVY_FUNCTION(nn, attention),
    BIVY_FUNCTION(nn, recurrent),
    // nn/spatial.h
    BIVY_FUNCTION(nn, conv),
    BIVY_FUNCTION(nn, conv_transpose),
    BIVY_FUNCTION(nn, max_pool),
    BIVY_FUNCTION(nn, average_pool),
    BIVY_FUNCTION(nn, adaptive_max_pool),
    BIVY_FUNCTION(nn, adaptive_average_pool),
    BIVY_FUNCTION(nn, resample),
});
// clang-format on

}  // namespace

Function function_named(std::string_view name) {
  const auto* const row = std::ranges::find(kFunctions, name, &Row::name);
  if (row == kFunctions.end()) throw InputError("there is no function {}.", quote(name));
  return row->function;
}

}  // namespace bivy::python
