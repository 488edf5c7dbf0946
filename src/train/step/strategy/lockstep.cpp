#include "nn/batch_parts.h"
#include "params/clipper.h"
#include "params/updater.h"
#include "train/step/strategy/served_gradients.h"

namespace bivy::train {
namespace {

class Lockstep final : public Strategy {
 public:
  explicit Lockstep(const Setting& setting)
      : on_(setting),
        gradients_(on_, on_.replica.variables, &on_.group),
        clipper_(on_.served->layout.model(), on_.settings.optimizer),
        updater_(on_.served->layout.model(), on_.settings.optimizer, on_.replica.variables, on_.backend) {
    initialize(on_.model.graph, on_.settings.seed, on_.replica.variables);
    updater_.expect(gradients_.backward().whole());
    // The updater sets buffers itself.
    TensorMap kept = on_.replica.variables;
    for (const auto& [name, variable] : on_.served->layout.model().variables()) {
      if (variable.role != Variable::Role::Parameter) kept.erase(name);
    }
    for (const char* name : {optim::kFirstRow, optim::kAllRows}) kept.erase(name);
    on_.backend.keep(kept, "");
  }

  // A checkpoint of another strategy may have brought more, which a newcomer would lack.
  TensorMap state() const override {
    TensorMap used = on_.replica.variables;
    std::erase_if(used, [&](const auto& one) {
      return !on_.model.graph.variables().contains(one.first) && !updater_.uses(one.first);
    });
    return used;
  }

  void advance(const Limits& /*limits*/, Advance& result, exec::Profile* profile) override {
    using exec::profiled;
    using enum exec::Profile::Kind;
    params::Client& client = on_.served->client;
    Progress& progress = on_.replica.progress;
    const params::Ticket ticket{progress.step + 1, on_.group.rank(), on_.group.size()};
    const data::Batch& batch = on_.feed.next(ticket, profile);
    params::Contribution contribution = gradients_.run(batch, progress.step, profile);
    int64_t bytes = 0;
    profiled(profile, Network, "push", [&] {
      client.push(ticket, contribution);
      // A worker that gets past this knows that all have pushed, and so that the step is complete.
      bytes = client.take_traffic();
      on_.group.all_reduce(std::as_writable_bytes(std::span(&bytes, 1)), DType::Int64, net::Reduction::Sum);
    });
    std::erase_if(contribution.slices.values,
                  [&](const auto& one) { return contribution.slices.ids.contains(one.first); });
    contribution.slices.ids.clear();
    const params::ScaledSlices whole{&contribution.slices};
    if (clipper_.clips_by_norm()) {
      contribution.slices = params::sum_of(on_.served->layout.model(), {&whole, 1});
      clipper_.clip(contribution.slices, client.agree_on_measure(ticket.step, clipper_.measure(contribution.slices)));
    }
    profiled(profile, Other, "optimizer", [&] { updater_.apply(ticket.step, {&whole, 1}); });
    progress.server_bytes += bytes;
    result.losses.assign(1, static_cast<float>(contribution.loss));
    result.at_rest = true;
  }

  StepCost cost() const override { return gradients_.cost(); }

 private:
  Setting on_;
  ServedGradients gradients_;
  params::Clipper clipper_;
  params::Updater updater_;
};

}  // namespace

std::unique_ptr<Strategy> lockstep_strategy(const Strategy::Setting& setting) {
  return std::make_unique<Lockstep>(setting);
}

}  // namespace bivy::train
