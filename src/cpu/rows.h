#pragma once

#include <algorithm>
#include <cstring>
#include <span>

#include "compile/backend.h"
#include "graph/primitives/primitive.h"

// What the kernels that follow ids have in common.
namespace bivy::cpu {

template <typename T>
void prefetch_row(const T* row, int64_t width) {
  constexpr int64_t kLine = 64 / sizeof(T);
  for (int64_t i = 0; i < std::min(width, 32 * kLine); i += kLine) __builtin_prefetch(row + i);
}

/// For a short row, a call to memcpy would take longer than the copy.
template <typename T>
void copy_row(const T* from, int64_t width, T* to) {
  constexpr int64_t kPiece = 16 / sizeof(T);
  if (width % kPiece != 0 || width > 8 * kPiece) {
    std::copy_n(from, width, to);
    return;
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < 8 * kPiece; i += kPiece) {
    if (i < width) std::memcpy(to + i, from + i, 16);
  }
}

/// Calls `body` with a pointer of the right type to the ids, once they are known to lie within `rows`.
template <typename Body>
void with_checked_ids(const Frame& frame, const View& ids, int64_t rows, const std::string& scope, const Body& body) {
  const auto call = [&](const auto* typed) {
    const std::span all(typed, frame.count(ids));
    const auto bad = std::ranges::find_if(all, [&](uint64_t id) { return id >= static_cast<uint64_t>(rows); });
    if (bad != all.end()) refuse_id(scope, *bad, rows);
    body(typed);
  };
  ids.dtype == DType::Int32 ? call(frame.data<const int32_t>(ids)) : call(frame.data<const int64_t>(ids));
}

}  // namespace bivy::cpu
