#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/batch_partition.h"
#include "base/dtype.h"
#include "base/error.h"

namespace bivy::net {

/// NarrowSum sends float32 as bfloat16: half the bytes, for 8 bits of precision.
enum class Reduction : uint8_t { Sum, Max, NarrowSum };

/// One rank's end of a group's collectives. Every rank makes the same calls in the same order, from one thread at a
/// time. A call throws PeerError when a peer is gone, is past the deadline, or passed other lengths. The rank then
/// hangs up, so that its peers fail too, and every later call throws the same error.
class Group {
 public:
  virtual ~Group() = default;
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;

  virtual int rank() const = 0;
  int size() const { return partition_.workers(); }
  /// Even, unless it has been set. All ranks must set the same, before anything that follows it is made.
  const BatchPartition& partition() const { return partition_; }
  void set_partition(BatchPartition partition);

  /// Reduces in place. All ranks end with the same bytes, which depend only on the inputs and on which ranks
  /// share a host. Integer sums wrap, Max propagates NaN, and Bool takes Max only.
  virtual void all_reduce(std::span<std::byte> data, DType dtype, Reduction reduction) = 0;
  /// `whole` is the ranks' parts end to end, with this rank's already in place. Parts may be empty.
  virtual void all_gather(std::span<std::byte> whole, std::span<const size_t> bytes_per_rank) = 0;
  virtual void broadcast(std::span<std::byte> data, int root) = 0;
  /// Makes the wait in progress, and every later one, throw PeerError(reason). Any thread may call it.
  virtual void abort(std::string reason) = 0;

  /// If so, an exchange is all the processor's work, and there is no wait to hide behind other work.
  virtual bool shares_memory() const = 0;
  /// Whether its waits keep finding that other threads want their core.
  virtual bool finds_cores_busy() const = 0;
  /// Says whether other work goes on beside its collectives, so that they spare the core. Any thread may call it.
  virtual void set_overlapped(bool is_overlapped) = 0;
  /// The time spent in collectives so far, less what has been discounted. Use both between them.
  virtual std::chrono::nanoseconds time_waited() const = 0;
  /// For time in which other work went on.
  virtual void discount(std::chrono::nanoseconds time) = 0;

  // Made of the above.

  /// Every rank's `own`, in rank order.
  std::vector<std::string> all_gather_text(const std::string& own);
  /// The root's `own`.
  std::string broadcast_text(std::string own, int root);
  /// Whether any rank says so. No rank returns until all have called it.
  bool any(bool own);
  void barrier() { any(false); }

 protected:
  explicit Group(int size) : partition_(size) {}
  Group(Group&&) = default;
  Group& operator=(Group&&) = default;

 private:
  BatchPartition partition_;
};

}  // namespace bivy::net
