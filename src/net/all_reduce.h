#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "net/combine.h"
#include "net/transport.h"

namespace bivy::net {

/// One rank's part in one all-reduce.
struct AllReduce {
  /// The most that one message carries, and the size of `scratch`: small enough to be reduced while still in cache.
  static constexpr size_t kSegmentBytes = size_t{1} << 20U;

  Transport* transport = nullptr;
  int rank = 0;
  int size = 0;
  uint64_t label = 0;
  size_t element_bytes = 0;
  Combine combine = nullptr;
  std::byte* scratch = nullptr;

  void run(std::span<std::byte> data) const;

 private:
  void fold_and_halve(std::span<std::byte> data) const;
  void halve_and_double(std::span<std::byte> data, int distance, int ranks) const;
  void ring(std::span<std::byte> data) const;
  void send_and_reduce(Outgoing out, Incoming in) const;
  std::span<std::byte> part(std::span<std::byte> data, int index, int parts) const;
};

}  // namespace bivy::net
