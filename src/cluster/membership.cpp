#include "cluster/membership.h"

#include "base/error.h"
#include "base/text.h"

namespace bivy::cluster {

Membership::Membership(int wanted, std::chrono::milliseconds silence_limit, Time now)
    : wanted_(wanted), silence_limit_(silence_limit), awake_(silence_limit / 4, now) {}

int Membership::admit(std::optional<int> rank, std::string host, int64_t pid, Time now) {
  if (std::ssize(seats_) >= wanted_) throw PeerError("the job already has its {}", counted(wanted_, "worker"));
  if (!rank) {
    rank = 0;
    while (seats_.contains(*rank)) ++*rank;
  }
  if (*rank < 0 || *rank >= wanted_) {
    throw PeerError("it asked for rank {}, and the job has ranks 0 to {}. Change or unset BIVY_RANK", *rank,
                    wanted_ - 1);
  }
  if (const auto taken = seats_.find(*rank); taken != seats_.end()) {
    throw PeerError("rank {} is taken by process {} on {}. Change or unset BIVY_RANK", *rank, taken->second.member.pid,
                    taken->second.member.host);
  }
  ++generation_;
  seats_[*rank] = {{*rank, std::move(host), pid}, awake_.read(now)};
  return *rank;
}

void Membership::remove(int rank) {
  BIVY_CHECK(seats_.contains(rank));
  ++generation_;
  seats_.erase(rank);
}

void Membership::heard_from(int rank, Time now) { seats_.at(rank).last_heard = awake_.read(now); }

std::vector<int> Membership::silent(Time now) {
  const std::chrono::nanoseconds awake = awake_.read(now);
  std::vector<int> ranks;
  for (const auto& [rank, seat] : seats_) {
    if (awake - seat.last_heard >= silence_limit_) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<MemberInfo> Membership::members() const {
  std::vector<MemberInfo> all;
  all.reserve(seats_.size());
  for (const auto& [rank, seat] : seats_) all.push_back(seat.member);
  return all;
}

}  // namespace bivy::cluster
