#pragma once

#include <memory>
#include <string>
#include <vector>

#include "net/group.h"
#include "net/tier.h"

namespace bivy::net {

class Alarm;

/// A group whose collectives are our own algorithms, over any transport. They run within each host first, and then
/// among the hosts' first ranks, their *leaders*, so that a host's link carries each tensor once.
class Communicator final : public Group {
 public:
  /// A group of one: it opens nothing and never waits. Rendezvous makes larger groups.
  Communicator();
  /// Of a single tier.
  Communicator(Tier all, std::shared_ptr<Alarm> alarm);
  /// `leaders` is a tier of one on a rank that is no leader.
  Communicator(int rank, Hosts hosts, Tier host, Tier leaders, std::shared_ptr<Alarm> alarm);
  Communicator(Communicator&&) noexcept;
  Communicator& operator=(Communicator&&) noexcept;
  ~Communicator() override;

  /// Of this rank's links, such as "shared memory", "tcp" or "shared memory and tcp". It is "none" in a group of one.
  const std::string& transport_name() const { return transport_name_; }

  int rank() const override { return rank_; }
  void all_reduce(std::span<std::byte> data, DType dtype, Reduction reduction) override;
  void all_gather(std::span<std::byte> whole, std::span<const size_t> bytes_per_rank) override;
  void broadcast(std::span<std::byte> data, int root) override;
  void abort(std::string reason) override;
  bool shares_memory() const override { return hosts_.size() == 1 && transport_name_ == "shared memory"; }
  bool finds_cores_busy() const override;
  void set_overlapped(bool is_overlapped) override;
  std::chrono::nanoseconds time_waited() const override { return waited_; }
  void discount(std::chrono::nanoseconds time) override { waited_ -= time; }

 private:
  template <typename Collective>
  void run(const Collective& collective);
  void gather_by_host(uint64_t label, std::span<std::byte> whole, std::span<const size_t> bytes_per_rank);

  int rank_ = 0;
  Hosts hosts_;
  /// By rank.
  std::vector<int> host_of_;
  Tier host_;
  Tier leaders_;
  std::string transport_name_ = "none";
  std::shared_ptr<Alarm> alarm_;
  // What an all-gather works in, kept so that the next allocates nothing.
  std::vector<size_t> starts_;
  std::vector<size_t> starts_in_host_;
  std::vector<size_t> starts_of_hosts_;
  std::vector<std::byte> by_host_;
  std::chrono::nanoseconds waited_{};
};

}  // namespace bivy::net
