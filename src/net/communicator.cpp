#include "net/communicator.h"

#include <algorithm>
#include <numeric>

#include "base/bfloat16.h"
#include "base/random.h"
#include "net/wait.h"

namespace bivy::net {
namespace {

/// A hash of what all ranks must agree on. Every message carries it, and even an empty message is sent.
uint64_t label_of(std::string_view collective, std::span<const size_t> arguments) {
  return std::accumulate(arguments.begin(), arguments.end(), named_stream(0, collective), random_bits);
}

int ranks_on(const Hosts& hosts) {
  size_t count = 0;
  for (const std::vector<int>& ranks : hosts) count += ranks.size();
  return static_cast<int>(count);
}

std::string name_of_transports(const Tier& host, const Tier& leaders) {
  const std::string within(host.size() > 1 ? host.transport()->name() : "");
  std::string between(leaders.size() > 1 ? leaders.transport()->name() : "");
  if (within.empty() || within == between) return between;
  return between.empty() ? within : within + " and " + between;
}

}  // namespace

Communicator::Communicator() : Group(1) {}
Communicator::Communicator(Communicator&&) noexcept = default;
Communicator& Communicator::operator=(Communicator&&) noexcept = default;
Communicator::~Communicator() = default;

Communicator::Communicator(Tier all, std::shared_ptr<Alarm> alarm)
    : Group(all.size()),
      rank_(all.rank()),
      hosts_{std::vector<int>(size())},
      host_of_(size()),
      host_(std::move(all)),
      transport_name_(name_of_transports(host_, leaders_)),
      alarm_(std::move(alarm)) {
  std::iota(hosts_[0].begin(), hosts_[0].end(), 0);
}

Communicator::Communicator(int rank, Hosts hosts, Tier host, Tier leaders, std::shared_ptr<Alarm> alarm)
    : Group(ranks_on(hosts)),
      rank_(rank),
      hosts_(std::move(hosts)),
      host_of_(size()),
      host_(std::move(host)),
      leaders_(std::move(leaders)),
      transport_name_(name_of_transports(host_, leaders_)),
      alarm_(std::move(alarm)) {
  for (int number = 0; number < std::ssize(hosts_); ++number) {
    for (const int member : hosts_[number]) host_of_[member] = number;
  }
}

template <typename Collective>
void Communicator::run(const Collective& collective) {
  if (size() == 1) return;
  try {
    alarm_->check();
    const auto start = std::chrono::steady_clock::now();
    collective();
    waited_ += std::chrono::steady_clock::now() - start;
  } catch (const PeerError& error) {
    alarm_->raise(error.what());
    host_.hang_up();
    leaders_.hang_up();
    throw;
  }
}

void Communicator::all_reduce(std::span<std::byte> data, DType dtype, Reduction reduction) {
  BIVY_CHECK(data.size() % size_of(dtype) == 0);
  const bool narrow = reduction == Reduction::NarrowSum;
  run([&] {
    const size_t arguments[] = {data.size(), static_cast<size_t>(dtype), static_cast<size_t>(reduction)};
    const uint64_t label = label_of("all_reduce", arguments);
    const Tier::Reducer reducer{narrow ? sizeof(BFloat16) : size_of(dtype), combiner(dtype, reduction)};
    const std::span<std::byte> sent = narrow ? narrow_in_place(data) : data;
    host_.all_reduce(label, sent, reducer);
    leaders_.all_reduce(label, sent, reducer);
    if (hosts_.size() > 1) host_.broadcast(label, sent, 0);
    if (narrow) widen_in_place(data);
  });
}

void Communicator::all_gather(std::span<std::byte> whole, std::span<const size_t> bytes_per_rank) {
  BIVY_CHECK(std::ssize(bytes_per_rank) == size());
  starts_.resize(bytes_per_rank.size() + 1);
  std::inclusive_scan(bytes_per_rank.begin(), bytes_per_rank.end(), starts_.begin() + 1);
  BIVY_CHECK(starts_.back() == whole.size());
  run([&] {
    const uint64_t label = label_of("all_gather", bytes_per_rank);
    if (host_.size() == size()) {
      host_.all_gather(label, whole, starts_);
    } else if (leaders_.size() == size()) {
      leaders_.all_gather(label, whole, starts_);
    } else {
      gather_by_host(label, whole, bytes_per_rank);
    }
  });
}

// A host's ranks need not follow each other, so the parts are gathered in a copy where they do.
void Communicator::gather_by_host(uint64_t label, std::span<std::byte> whole, std::span<const size_t> bytes_per_rank) {
  const int own_host = host_of_[rank_];
  starts_of_hosts_.assign(1, 0);
  for (const std::vector<int>& ranks : hosts_) {
    size_t end = starts_of_hosts_.back();
    for (const int rank : ranks) end += bytes_per_rank[rank];
    starts_of_hosts_.push_back(end);
  }
  starts_in_host_.assign(1, starts_of_hosts_[own_host]);
  for (const int rank : hosts_[own_host]) starts_in_host_.push_back(starts_in_host_.back() + bytes_per_rank[rank]);

  by_host_.resize(std::max(by_host_.size(), whole.size()));
  const std::span<std::byte> copy = std::span(by_host_).first(whole.size());
  const auto part = [&](int rank) { return whole.subspan(starts_[rank], bytes_per_rank[rank]); };
  std::ranges::copy(part(rank_), copy.subspan(starts_in_host_[host_.rank()]).begin());
  host_.all_gather(label, copy, starts_in_host_);
  leaders_.all_gather(label, copy, starts_of_hosts_);
  host_.broadcast(label, copy, 0);

  size_t at = 0;
  for (const std::vector<int>& ranks : hosts_) {
    for (const int rank : ranks) {
      std::ranges::copy(copy.subspan(at, bytes_per_rank[rank]), part(rank).begin());
      at += bytes_per_rank[rank];
    }
  }
}

void Communicator::broadcast(std::span<std::byte> data, int root) {
  BIVY_CHECK(root >= 0 && root < size());
  run([&] {
    const size_t arguments[] = {data.size(), static_cast<size_t>(root)};
    const uint64_t label = label_of("broadcast", arguments);
    const int source = host_of_[root];
    const bool is_near_root = source == host_of_[rank_];
    const auto place_of_root = std::ranges::find(hosts_[source], root) - hosts_[source].begin();
    if (is_near_root) host_.broadcast(label, data, static_cast<int>(place_of_root));
    if (leaders_.size() > 1) leaders_.broadcast(label, data, source);
    if (!is_near_root) host_.broadcast(label, data, 0);
  });
}

bool Communicator::finds_cores_busy() const {
  return alarm_ && alarm_->spinner().stays_contended(Spinner::Clock::now());
}

void Communicator::set_overlapped(bool is_overlapped) {
  if (alarm_) alarm_->patience().set_overlapped(is_overlapped);
}

void Communicator::abort(std::string reason) {
  if (alarm_) alarm_->raise(std::move(reason));
}

}  // namespace bivy::net
