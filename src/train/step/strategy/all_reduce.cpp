#include <utility>

#include "params/working_rows.h"
#include "train/step/strategy/strategy.h"

namespace bivy::train {
namespace {

class AllReduce final : public Strategy {
 public:
  explicit AllReduce(const Setting& setting)
      : on_(setting),
        learner_(on_.model, on_.settings, on_.replica.variables, on_.backend, on_.group,
                 [this](const std::string& variable) {
                   return on_.working_rows != nullptr && on_.replica.keyed_tables->owns(variable);
                 }) {}

  TensorMap state() const override {
    TensorMap used;
    for (const auto& [name, variable] : on_.model.graph.variables()) used[name] = learner_.variables().at(name);
    return used;
  }

  void advance(const Limits& /*limits*/, Advance& result, exec::Profile* profile) override {
    const int64_t step = on_.replica.progress.step + 1;
    const auto batch_of = [this, profile](int64_t number) {
      return &on_.feed.next({number, on_.group.rank(), on_.group.size()}, profile);
    };
    const data::Batch& batch = *(ahead_ != nullptr ? std::exchange(ahead_, nullptr) : batch_of(step));
    if (on_.working_rows != nullptr) {
      result.losses.assign(1, static_cast<float>(step_on_working_rows(batch, profile)));
      return;
    }
    if (on_.settings.parts == 1) {
      on_.backend.look_ahead([this, batch_of, step]() -> const TensorMap& {
        try {
          return (ahead_ = batch_of(step + 1))->rows;
        } catch (const Error&) {
          return no_rows_;  // this step must end first, and the next meets the error again
        }
      });
    }
    result.losses.assign(1, static_cast<float>(learner_.step(batch, profile)));
  }

  StepCost cost() const override { return learner_.cost(); }

 private:
  double step_on_working_rows(data::Batch batch, exec::Profile* profile) {
    using enum exec::Profile::Kind;
    TensorMap& variables = on_.replica.variables;
    exec::profiled(profile, Other, "finding keyed rows",
                   [&] { batch.rows = on_.working_rows->load(batch.rows, batch.global_rows, on_.group, variables); });
    const double loss = learner_.step(batch, profile);
    exec::profiled(profile, Other, "storing keyed rows",
                   [&] { on_.working_rows->store(variables, on_.replica.progress.step + 1); });
    return loss;
  }

  Setting on_;
  Learner learner_;
  /// The next step's, if the back end has asked for it.
  const data::Batch* ahead_ = nullptr;
  TensorMap no_rows_;
};

}  // namespace

std::unique_ptr<Strategy> all_reduce_strategy(const Strategy::Setting& setting) {
  return std::make_unique<AllReduce>(setting);
}

}  // namespace bivy::train
