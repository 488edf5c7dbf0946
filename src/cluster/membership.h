#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "net/awake_time.h"

namespace bivy::cluster {

struct MemberInfo {
  int rank = 0;
  std::string host;
  int64_t pid = 0;
};

/// Who is in the group, and who has fallen silent. It has no network and no clock: callers pass the time in.
class Membership {
 public:
  using Time = std::chrono::steady_clock::time_point;

  Membership(int wanted, std::chrono::milliseconds silence_limit, Time now);

  /// Gives the newcomer the rank it asks for, or else the lowest free one. Throws PeerError with the reason if it
  /// cannot.
  int admit(std::optional<int> rank, std::string host, int64_t pid, Time now);
  void remove(int rank);

  void heard_from(int rank, Time now);
  /// The ranks not heard from within the limit. Call it several times per limit: a longer gap between calls is taken
  /// to mean that the caller was suspended, and is not held against the members.
  std::vector<int> silent(Time now);

  const MemberInfo& member(int rank) const { return seats_.at(rank).member; }
  /// In rank order.
  std::vector<MemberInfo> members() const;
  /// Grows with every arrival and departure.
  uint64_t generation() const { return generation_; }

 private:
  struct Seat {
    MemberInfo member;
    std::chrono::nanoseconds last_heard{};
  };

  int wanted_;
  std::chrono::milliseconds silence_limit_;
  net::AwakeTime awake_;
  std::map<int, Seat> seats_;
  uint64_t generation_ = 0;
};

}  // namespace bivy::cluster
