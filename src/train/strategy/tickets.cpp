#include "nn/layers.h"
#include "train/strategy/strategy.h"

namespace bivy::train {
namespace {

class Tickets final : public Strategy {
 public:
  explicit Tickets(const Setting& setting)
      : on_(setting),
        client_(on_.served->client),
        backward_(on_.served->layout, on_.served->cut, on_.settings.optimizer, {on_.backend, variables_}) {
    for (const auto& [name, variable] : on_.model.graph.variables()) {
      if (variable.role == Variable::Role::State) variables_[name] = initial_value(variable, on_.settings.seed);
    }
  }

  TensorMap state() const override { return {}; }

  void advance(const Limits& limits, Advance& result, exec::Profile* profile) override {
    Standing& standing = on_.replica.standing;
    params::News news;
    exec::profiled(profile, exec::Profile::Kind::Network, "waiting for a ticket",
                   [&] { news = client_.ask(standing.step, std::min(limits.gate, limits.wish)); });
    if (news.ticket) work_on(*news.ticket, standing.step + std::ssize(news.losses), profile);
    standing.dropped += news.dropped;
    standing.server_bytes += news.bytes;
    result = {std::move(news.losses), news.at_rest};
  }

 private:
  void work_on(const params::Ticket& ticket, int64_t done, exec::Profile* profile) {
    using exec::profiled;
    using enum exec::Profile::Kind;
    const data::Batch& batch = on_.feed.any(ticket, profile);
    params::Contribution contribution;
    if (const int64_t rows = batch.rows.begin()->second.rows(); rows > 0) {
      TensorMap pulled;
      profiled(profile, Network, "pull", [&] { pulled = client_.pull(done, backward_.find_ids(batch.rows), true); });
      for (const auto& [name, server] : on_.served->layout.whole()) variables_[name] = pulled.at(name);
      variables_[nn::kStepCount] = Tensor::of<int64_t>({}, {ticket.step - 1});
      variables_[params::kFirstRow] = Tensor::of<int64_t>({}, {batch.first_row});
      variables_[optim::kAllRows] = Tensor::scalar(DType::Float32, static_cast<double>(batch.global_rows));
      contribution = backward_.run(batch.rows, pulled, rows, profile);
    }
    profiled(profile, Network, "push", [&] { client_.push(ticket, contribution); });
  }

  Setting on_;
  params::Client& client_;
  /// Copies, for one ticket.
  TensorMap variables_;
  params::Backward backward_;
};

}  // namespace

std::unique_ptr<Strategy> ticket_strategy(const Strategy::Setting& setting) {
  return std::make_unique<Tickets>(setting);
}

}  // namespace bivy::train
