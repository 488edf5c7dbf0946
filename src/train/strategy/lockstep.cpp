#include "params/updater.h"
#include "train/strategy/strategy.h"

namespace bivy::train {
namespace {

class Lockstep final : public Strategy {
 public:
  explicit Lockstep(const Setting& setting)
      : on_(setting),
        backward_(on_.served->layout, on_.served->cut, on_.settings.optimizer,
                  {on_.backend, on_.replica.variables, &on_.group, {}, on_.settings.numerics}),
        updater_(on_.served->layout.model(), on_.settings.optimizer, on_.replica.variables, on_.backend) {
    initialize(on_.model.graph, on_.settings.seed, on_.replica.variables);
    updater_.expect(backward_.whole());
    // The updater sets buffers itself.
    TensorMap kept = on_.replica.variables;
    for (const auto& [name, variable] : on_.served->layout.model().variables()) {
      if (variable.role != Variable::Role::Parameter) kept.erase(name);
    }
    on_.backend.keep(kept, "");
  }

  TensorMap state() const override { return on_.replica.variables; }

  void advance(const Limits& /*limits*/, Advance& result, exec::Profile* profile) override {
    using exec::profiled;
    using enum exec::Profile::Kind;
    params::Client& client = on_.served->client;
    Standing& standing = on_.replica.standing;
    const params::Ticket ticket{standing.step + 1, on_.group.rank(), on_.group.size()};
    const data::Batch& batch = on_.feed.next(ticket, profile);
    TensorMap pulled;
    profiled(profile, Network, "pull",
             [&] { pulled = client.pull(standing.step, backward_.find_ids(batch.rows), false); });
    params::Contribution contribution = backward_.run(batch.rows, pulled, batch.global_rows, profile);
    int64_t bytes = 0;
    profiled(profile, Network, "push", [&] {
      client.push(ticket, contribution);
      // A worker that gets past this knows that all have pushed, and so that the step is complete.
      bytes = client.take_traffic();
      on_.group.all_reduce(std::as_writable_bytes(std::span(&bytes, 1)), DType::Int64, net::Reduction::Sum);
    });
    std::erase_if(contribution.slices.values,
                  [&](const auto& one) { return contribution.slices.ids.contains(one.first); });
    const params::Updater::Part whole{&contribution.slices};
    profiled(profile, Other, "optimizer", [&] { updater_.apply(ticket.step, {&whole, 1}); });
    standing.server_bytes += bytes;
    result.losses.assign(1, static_cast<float>(contribution.loss));
  }

 private:
  Setting on_;
  params::Backward backward_;
  params::Updater updater_;
};

}  // namespace

std::unique_ptr<Strategy> lockstep_strategy(const Strategy::Setting& setting) {
  return std::make_unique<Lockstep>(setting);
}

}  // namespace bivy::train
