#include "nn/optimizer.h"

#include "nn/layers.h"
#include "nn/numbers.h"
#include "support/expect.h"

namespace bivy::testing {
namespace {

using namespace optim;

// One weight, stepped as the pseudocode in torch.optim's documentation has it.
struct Weight {
  void step(const Optimizer& o, double g, double rate, int t, bool lazy) {
    const auto* adam = std::get_if<Adam>(&o.method);
    if (adam != nullptr && adam->decoupled_decay) {
      value -= rate * o.weight_decay * value;
    } else {
      g += o.weight_decay * value;
    }
    if (adam != nullptr) {
      first = (adam->beta1 * first) + ((1 - adam->beta1) * g);
      second = (adam->beta2 * second) + ((1 - adam->beta2) * g * g);
      const double unbiased = first / (1 - std::pow(adam->beta1, t));
      const double root = std::sqrt(1 - std::pow(adam->beta2, t));
      // SparseAdam adds epsilon before it corrects the bias.
      value -=
          rate * unbiased / (lazy ? (std::sqrt(second) + adam->eps) / root : (std::sqrt(second) / root) + adam->eps);
    } else if (const auto* sgd = std::get_if<Sgd>(&o.method)) {
      first = (sgd->momentum * first) + g;
      value -= rate * (sgd->nesterov ? g + (sgd->momentum * first) : first);
    } else if (const auto* rms = std::get_if<RmsProp>(&o.method)) {
      second = (rms->alpha * second) + ((1 - rms->alpha) * g * g);
      first = (rms->momentum * first) + (g / (std::sqrt(second) + rms->eps));
      value -= rate * first;
    } else {
      second += g * g;
      value -= rate * g / (std::sqrt(second) + std::get<Adagrad>(o.method).eps);
    }
    average += (value - average) * std::max(4. / (t + 3), 1 - o.average);
  }

  double value = 0;
  double first = 0;
  double second = 0;
  double average = 0;
};

Numbers clipped(Numbers gradients, const Optimizer& o) {
  double squares = 0;
  for (double& g : gradients) {
    if (o.clip_value) g = std::clamp(g, -*o.clip_value, *o.clip_value);
    squares += g * g;
  }
  for (double& g : gradients) g *= o.clip_norm ? std::min(1., *o.clip_norm / (std::sqrt(squares) + 1e-6)) : 1;
  return gradients;
}

// The loss is bias² plus the squares of two rows of a table of three. `factors` are the schedule's, step by step.
void check(const Optimizer& o, bool lazy, const Numbers& factors) {
  const Graph graph;
  const Value rows =
      nn::embedding("table", graph.input("ids", {kBatch}, DType::Int32), 3, 1,
                    lazy ? Variable::Update::Lazy : Variable::Update::Dense, Tensor::of<float>({3, 1}, {1, -2, 0.25}));
  const Value update =
      o.minimize(ops::sum(ops::square(rows)) + ops::square(graph.variable({"bias", {}, init::Fill{3}})));
  reference::Interpreter interpreter(graph, 0);
  std::vector<Weight> weights = {{1}, {-2}, {0.25}, {3}};
  for (int t = 1; t <= std::ssize(factors); ++t) {
    const std::vector<int32_t> ids = {t % 3, t % 2};
    interpreter.run({}, {{"ids", Tensor::of({2}, ids)}}, {update});
    Numbers gradients = {0, 0, 0, 2 * weights[3].value};
    for (const int32_t id : ids) gradients[id] += 2 * weights[id].value;
    gradients = clipped(gradients, o);
    for (int i = 0; i < 4; ++i) {
      const bool sparse = lazy && i < 3;
      if (!sparse || std::ranges::count(ids, i) > 0)
        weights[i].step(o, gradients[i], o.rate * factors[t - 1], t, sparse);
    }
  }
  const reference::Arrays& variables = interpreter.variables;
  EXPECT_TRUE(holds(variables.at("table.weight"), {weights[0].value, weights[1].value, weights[2].value}, 1e-5));
  EXPECT_TRUE(holds(variables.at("bias"), {weights[3].value}, 1e-5));
  EXPECT_EQ(variables.at("optimizer/step").values[0], factors.size());
  EXPECT_EQ(variables.contains(average_of("table.weight")), o.average > 0 && !lazy);
  if (o.average == 0) return;
  EXPECT_TRUE(holds(variables.at(average_of("bias")), {weights[3].average}, 1e-5));
}

TEST(Optimizers, FollowPyTorchsFormulas) {
  const std::vector<decltype(Optimizer::method)> methods = {Sgd{},
                                                            Sgd{0.9},
                                                            Sgd{0.9, true},
                                                            Adam{},
                                                            Adam{0.8, 0.9, 0.1},
                                                            Adam{.decoupled_decay = true},
                                                            Adagrad{},
                                                            Adagrad{0.1},
                                                            RmsProp{},
                                                            RmsProp{0.9, 0.1, 0.5}};
  for (size_t i = 0; i < methods.size(); ++i) {
    for (const bool lazy : {false, true}) {
      SCOPED_TRACE(::testing::Message() << "method " << i << (lazy ? ", lazy" : ", dense"));
      check({.method = methods[i], .rate = 0.02}, lazy, Numbers(8, 1));
      check(
          {.method = methods[i], .rate = 0.02, .weight_decay = 0.3, .clip_value = 4.5, .clip_norm = 5, .average = 0.5},
          lazy, Numbers(8, 1));
    }
  }
}

TEST(Optimizers, FollowTheirSchedule) {
  const auto with = [](const Schedule& schedule, const Numbers& factors) {
    check({.method = Adam{.decoupled_decay = true}, .rate = 0.1, .schedule = schedule, .weight_decay = 0.3}, false,
          factors);
  };
  with({.warmup_steps = 4}, {0.25, 0.5, 0.75, 1, 1});
  with({Schedule::Stepwise{3, 0.5}}, {1, 1, 1, 0.5, 0.5, 0.5, 0.25});
  with({Schedule::Cosine{5, 0.2}, 2}, {0.5, 1, 1, 0.8, 0.4, 0.2, 0.2});
  with({Schedule::Linear{6}, 2}, {0, 0.5, 1, 0.75, 0.5, 0.25, 0, 0});
  with({Schedule::Linear{4, 0.2}}, {1, 0.8, 0.6, 0.4, 0.2, 0.2});
  with({Schedule::OneCycle{6, 3, 0.2, 0.04}}, {0.2, 0.6, 1, 0.76, 0.28, 0.04, 0.04});
  with({Schedule::OneCycle{3, 1, 0.2, 0}}, {1, 0.5, 0});
  with({Schedule::OneCycle{3, 3, 0.2, 0}}, {0.2, 0.6, 1});
  EXPECT_TRUE(throws<InputError>([&] { with({Schedule::Stepwise{0}}, {}); }, {"schedule", "every 0"}));
}

TEST(Optimizers, RefuseALossWithNothingToTrain) {
  const Graph graph;
  const Value frozen = graph.variable({.name = "frozen", .role = Variable::Role::Buffer});
  EXPECT_TRUE(throws<InputError>([&] { Optimizer{}.minimize(frozen * 2); }, {"no parameter"}));
}

}  // namespace
}  // namespace bivy::testing
