#include "exec/random_graph.h"

#include <array>
#include <cstdlib>

#include "nn/layers.h"
#include "nn/optimizer.h"
#include "nn/spatial.h"

namespace bivy::testing {
namespace {

using namespace ops;

// Every op is continuous in its float inputs and keeps them near 1, so that rounding stays small.
class Grower {
 public:
  explicit Grower(Trial& trial) : t_(trial), rows_(trial.input({kBatch, 3})), values_{rows_, trial.input({kBatch})} {}

  // Channels-first, so that what grows from them lies behind transposes.
  void start_from_images() {
    const Value image = t_.input({kBatch, 2, 1 + t_.pick(3), 2});
    values_ = {image, convolved(image), convolved(image)};
  }

  void grow(int count) {
    while (std::ssize(values_) < count) {
      try {
        const Value x = any();
        const Value next = t_.pick(5) < 2 ? elementwise(x) : structural(x, t_.pick(std::max<int64_t>(x.rank(), 1)));
        const int64_t size = t_.length(product(next.shape()));
        if (next.rank() <= 4 && size > 0 && size <= t_.batch * 24) values_.push_back(next);
      } catch (const InputError&) {  // NOLINT(bugprone-empty-catch): the shapes did not fit, so draw again
      }
    }
  }

  void finish() {
    Value loss = mean(values_.back());
    for (int i = 0; i < 4; ++i) loss = loss + mean(sin(any()));
    t_.fetches = {any(), any(), values_.back(), loss = loss + mean(rows_ * parameter({3}))};
    t_.targets = {optim::Optimizer{.method = optim::Sgd{.momentum = 0.5}, .rate = 0.05}.minimize(loss)};
    for (int i = 0; i < 6; ++i) keep(any());
  }

 private:
  // Recent values are the likeliest, which makes chains.
  Value any() { return values_[values_.size() - 1 - t_.pick(t_.pick(std::ssize(values_)) + 1)]; }

  Value parameter(const Extents& shape, Variable::Role role = Variable::Role::Parameter) {
    const auto update = static_cast<Variable::Update>(t_.pick(2));
    return t_.graph.variable(
        {"v" + std::to_string(t_.graph.size()), shape, init::Uniform{}, DType::Float32, role, update});
  }

  Value convolved(const Value& x) {
    Extents weight(x.rank(), 1);
    weight[0] = 2 + t_.pick(2);
    if (x.rank() > 1) weight[1] = x.shape()[1].fixed().value_or(0);
    return tanh(nn::conv(x, parameter(weight), {}));
  }

  // Two buffers that take each other's old values, where writing in place would go wrong.
  void keep(const Value& x) {
    const std::optional<Extents> shape = fixed_extents(x.shape());
    if (!shape) return;
    const Value a = parameter(*shape, Variable::Role::Buffer);
    const Value b = parameter(*shape, Variable::Role::Buffer);
    const Value mirrored = x.rank() < 2 ? a : reshape(swap_axes(a, 0, 1), a.shape());
    t_.targets.push_back(assign(a, t_.pick(2) == 0 ? b : mirrored * b + x));
    t_.targets.push_back(assign(b, t_.pick(2) == 0 ? a : a - b));
    if (t_.pick(2) == 0) t_.fetches.push_back(a);
  }

  Value elementwise(const Value& x) {
    const Value y = any();
    // clang-format off
    switch (t_.pick(12)) {
      case 0: return tanh(x) + y;
      case 1: return x - y * 0.5;
      case 2: return sigmoid(x) * y;
      case 3: return x / (square(y) + 1);
      case 4: return relu(x + 0.3);
      case 5: return -(-x * 1 + 0) / 1;
      case 6: return pow(sin(x), 2);
      case 7: return where(t_.input(x.shape(), DType::Bool), x, y);
      case 8: return x * cast(t_.ids(x.shape(), 3) - 1, DType::Float32);
      case 9: return stop_gradient(x) * cos(y);
      case 10: return nn::dropout("drop" + std::to_string(values_.size()), x, 0.25, nn::Mode::Train);
      default: return x + parameter({x.rank() == 0 ? 1 : x.shape().back().fixed().value_or(1)});
    }
    // clang-format on
  }

  Value structural(const Value& x, int64_t axis) {
    if (x.rank() == 0) return broadcast(x, any().shape());
    const Value y = any();
    const Dim length = x.shape()[axis];
    // clang-format off
    switch (t_.pick(18)) {
      case 0: return mean(x, {axis}, t_.pick(2) == 0);
      case 1: return mean(x, {0, axis}, true);
      case 2: return max(x, {axis}, true);
      case 3: return swap_axes(x, 0, axis);
      case 4: return reshape(x, {product(x.shape(), 0, axis), -1});
      case 5: return reshape(x, {-1, length});
      case 6: return expand_dims(x, axis);
      case 7: return slice(x, axis, t_.pick(2), length - 1);
      case 8: return pad(x, axis, t_.pick(2), 1);
      case 9: return concat({x, y}, axis);
      case 10: return tanh(matmul(x, t_.pick(2) == 0 ? y : swap_axes(y, -1, -2)) / extent(t_.graph, x.shape().back()));
      case 11: return matmul(x, parameter({x.shape().back().fixed().value_or(0), 4})) * 0.5;
      case 12: return take(x, t_.ids({t_.pick(2) == 0 ? Dim(2) : kBatch}, length), axis);
      case 13: return take(parameter({9, 3}), t_.ids({length}, 9));
      case 14: return convolved(x);
      case 15: return reshape(swap_axes(x, 0, axis), {-1, x.shape().back()});
      case 16: return reshape(x, y.shape());
      default: return scatter_add(x, t_.ids({y.rank() == 0 ? 1 : y.shape()[0]}, x.shape()[0]), y / extent(t_.graph, kBatch));
    }
    // clang-format on
  }

  Trial& t_;
  Value rows_;
  std::vector<Value> values_;
};

}  // namespace

uint64_t graph_count() {
  const char* asked = std::getenv("BIVY_RANDOM_GRAPHS");
  return asked == nullptr ? 20 : std::stoull(asked);
}

Trial random_trial(uint64_t seed) {
  constexpr std::array<int64_t, 5> kBatches = {2, 3, 5, 16, 210};
  Trial trial(kBatches[seed % kBatches.size()], seed);
  trial.steps = 2;
  Grower grower(trial);
  if (seed % 2 == 1) grower.start_from_images();
  grower.grow(16);
  grower.finish();
  return trial;
}

}  // namespace bivy::testing
