#pragma once

#include "train/step/served.h"
#include "train/step/state_store.h"

namespace bivy::train {

/// State of which the large tables, or all of it, are on parameter servers. The rest is in each worker's replica.
class ServerStore final : public StateStore {
 public:
  /// Returns once every server holds its variables. `links` must outlive it.
  ServerStore(const Context& context, const ServerSettings& servers, std::span<net::Communicator> links)
      : StateStore(context), served_(servers, context.model, links) {}

  bool is_idle() const { return served_.layout.tables().empty() && served_.layout.whole().empty(); }

  const Graph& graph() const override { return served_.cut.graph; }
  Served* servers() override { return &served_; }
  void restore(const Start& start) override;
  bool starts_at_rest(const Train& order) const override;
  void refresh(TensorMap& weights) override;
  MakeFeeds feeds_for(const std::vector<std::string>& outputs) override;
  void keep_best() override;
  void save_server_shards() override { served_.client.save(step()); }
  std::optional<std::vector<std::string>> notes_of_servers(bool waits) override { return served_.client.saved(waits); }
  TensorSources kept_weights() override;
  std::chrono::nanoseconds time_waited() const override { return served_.client.time_waited(); }

 private:
  Served served_;
};

}  // namespace bivy::train
