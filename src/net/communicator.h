#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/dtype.h"
#include "base/error.h"

namespace bivy::net {

class Alarm;
class Transport;

/// NarrowSum sends float32 as bfloat16: half the bytes, for 8 bits of precision.
enum class Reduction : uint8_t { Sum, Max, NarrowSum };

/// One rank's end of a group's collectives. Every rank makes the same calls in the same order, from one thread at a
/// time. A call throws PeerError when a peer is gone, is past the deadline, or passed other lengths. The rank then
/// hangs up, so that its peers fail too, and every later call throws the same error.
class Communicator {
 public:
  /// A group of one: it opens nothing and never waits. Rendezvous makes larger groups.
  Communicator();
  Communicator(int rank, int size, std::unique_ptr<Transport> transport, std::shared_ptr<Alarm> alarm);
  Communicator(Communicator&&) noexcept;
  Communicator& operator=(Communicator&&) noexcept;
  ~Communicator();

  int rank() const { return rank_; }
  int size() const { return size_; }
  /// Such as "shared memory" or "tcp", or "none" in a group of one.
  std::string_view transport_name() const { return transport_name_; }
  bool shares_memory() const { return transport_name_ == "shared memory"; }
  /// The time spent in collectives so far, less what has been discounted. Use both between them.
  std::chrono::nanoseconds time_waited() const { return waited_; }
  /// For time in which other work went on.
  void discount(std::chrono::nanoseconds time) { waited_ -= time; }

  /// Reduces in place. All ranks end with the same bytes, which depend only on the inputs and the group's size.
  /// Integer sums wrap, Max propagates NaN, and Bool takes Max only.
  void all_reduce(std::span<std::byte> data, DType dtype, Reduction reduction);

  /// `whole` is the ranks' parts end to end, with this rank's already in place. Parts may be empty.
  void all_gather(std::span<std::byte> whole, std::span<const size_t> bytes_per_rank);

  /// Every rank's `own`, in rank order.
  std::vector<std::string> all_gather(const std::string& own);

  void broadcast(std::span<std::byte> data, int root);

  /// Makes the wait in progress, and every later one, throw PeerError(reason). Any thread may call it.
  void abort(std::string reason);

 private:
  template <typename Collective>
  void run(const Collective& collective);

  int rank_ = 0;
  int size_ = 1;
  std::string_view transport_name_ = "none";
  std::shared_ptr<Alarm> alarm_;
  std::unique_ptr<Transport> transport_;
  std::shared_ptr<std::byte> scratch_;
  std::chrono::nanoseconds waited_{};
};

}  // namespace bivy::net
