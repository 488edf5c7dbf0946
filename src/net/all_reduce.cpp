#include "net/all_reduce.h"

#include <algorithm>
#include <bit>

namespace bivy::net {
namespace {

/// Up to this size, the message saved by swapping whole vectors is worth more than the bytes saved by halving them.
constexpr size_t kSwapBytes = size_t{32} << 10U;

}  // namespace

void AllReduce::run(std::span<std::byte> data) const {
  if (data.size() <= kSegmentBytes) {
    fold_and_halve(data);
    return;
  }
  // Ranks that disagree on the length could pick different algorithms, wait for different peers and never compare
  // labels. So the ring starts with the other algorithm's pattern, on no data.
  fold_and_halve({});
  const size_t slab = kSegmentBytes * size;
  for (size_t start = 0; start < data.size(); start += slab) {
    ring(data.subspan(start, std::min(slab, data.size() - start)));
  }
}

// Halving needs a power of two, so each rank beyond the largest one lends its data to a rank below.
void AllReduce::fold_and_halve(std::span<std::byte> data) const {
  const int ranks = static_cast<int>(std::bit_floor(static_cast<unsigned>(size)));
  if (rank >= ranks) {
    transport->exchange(label, {rank - ranks, data}, {});
    transport->exchange(label, {}, {rank - ranks, data});
    return;
  }
  const int extra = rank + ranks;
  if (extra < size) send_and_reduce({}, {extra, data});
  halve_and_double(data, 1, ranks);
  if (extra < size) transport->exchange(label, {extra, data}, {});
}

void AllReduce::halve_and_double(std::span<std::byte> data, int distance, int ranks) const {
  if (distance == ranks) return;
  const int peer = rank ^ distance;
  const bool swap_whole = data.size() <= kSwapBytes;
  const std::span<std::byte> mine = swap_whole ? data : part(data, rank < peer ? 0 : 1, 2);
  const std::span<std::byte> theirs = swap_whole ? data : part(data, rank < peer ? 1 : 0, 2);
  send_and_reduce({peer, theirs}, {peer, mine});
  halve_and_double(mine, 2 * distance, ranks);
  if (!swap_whole) transport->exchange(label, {peer, mine}, {peer, theirs});
}

void AllReduce::ring(std::span<std::byte> data) const {
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
  const auto segment = [&](int behind) { return part(data, (rank + size - behind) % size, size); };
  for (int step = 0; step < size - 1; ++step) send_and_reduce({next, segment(step + 1)}, {previous, segment(step + 2)});
  for (int step = 0; step < size - 1; ++step) {
    transport->exchange(label, {next, segment(step)}, {previous, segment(step + 1)});
  }
}

void AllReduce::send_and_reduce(Outgoing out, Incoming in) const {
  transport->exchange(label, out, {in.from, {scratch, in.bytes.size()}});
  // The lower rank's operand goes first, so two ranks that reduce the same pair agree even on NaNs and signed zeros.
  std::byte* own = in.bytes.data();
  const bool first = rank < in.from;
  combine(first ? own : scratch, first ? scratch : own, own, in.bytes.size());
}

std::span<std::byte> AllReduce::part(std::span<std::byte> data, int index, int parts) const {
  const auto boundary = [&](int i) { return data.size() / element_bytes * i / parts * element_bytes; };
  return data.subspan(boundary(index), boundary(index + 1) - boundary(index));
}

}  // namespace bivy::net
