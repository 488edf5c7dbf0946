#include <algorithm>

#include "cpu/strided.h"
#include "cpu/tile.h"

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile_fold.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "cpu/tile_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

// A tile's lanes, or with Op::Mul the products of two tiles', and the op that folds them.
template <typename T, Op kOp>
struct Terms {
  template <typename D>
  HWY_INLINE hn::Vec<D> at(D d, int64_t i) const {
    if constexpr (kOp == Op::Mul) return hn::Mul(hn::LoadU(d, a + i), hn::LoadU(d, b + i));
    return hn::LoadU(d, a + i);
  }

  template <typename V>
  static HWY_INLINE V join(V x, V y) {
    return kOp == Op::Max ? maximum(x, y) : hn::Add(x, y);
  }

  // `count` vectors, `stride` apart. Four at a time, so that the additions do not wait for each other.
  template <typename D>
  HWY_INLINE hn::Vec<D> joined(D d, int64_t i, int64_t stride, int64_t count) const {
    auto total = at(d, i);
    for (i += stride, --count; count >= 4; count -= 4, i += 4 * stride) {
      const auto low = join(at(d, i), at(d, i + stride));
      total = join(total, join(low, join(at(d, i + (2 * stride)), at(d, i + (3 * stride)))));
    }
    for (; count > 0; --count, i += stride) total = join(total, at(d, i));
    return total;
  }

  const T* a;
  const T* b;
};

template <typename T, Op kOp>
HWY_INLINE void fold_row(T* total, const Terms<T, kOp>& terms, int64_t first, int64_t count) {
  const hn::ScalableTag<T> d;
  const hn::CappedTag<T, 1> one;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  auto result = hn::LoadU(one, total);
  if (count >= kLanes) {
    const auto lanes = terms.joined(d, first, kLanes, count / kLanes);
    const bool sums = kOp != Op::Max || !hn::AllFalse(d, is_nan(lanes));  // a sum keeps NaN
    result = terms.join(result, hn::Set(one, sums ? hn::ReduceSum(d, lanes) : hn::ReduceMax(d, lanes)));
  }
  for (int64_t i = count / kLanes * kLanes; i < count; ++i) result = terms.join(result, terms.at(one, first + i));
  hn::StoreU(result, one, total);
}

template <typename T, Op kOp>
HWY_INLINE void fold_columns(T* totals, const Terms<T, kOp>& terms, int64_t first, int64_t width, int64_t rows) {
  const auto fold_from = [&](auto d, int64_t j) HWY_ATTR {
    for (; j + int64_t{hn::MaxLanes(d)} <= width; j += hn::MaxLanes(d)) {
      hn::StoreU(terms.join(hn::LoadU(d, totals + j), terms.joined(d, first + j, width, rows)), d, totals + j);
    }
    return j;
  };
  fold_from(hn::CappedTag<T, 1>(), fold_from(hn::ScalableTag<T>(), 0));
}

template <typename T, Op kOp>
void fold(void* erased_totals, const Tile* operands, int64_t count, TilePlace place) {
  const Terms<T, kOp> terms{static_cast<const T*>(operands[0].lanes), static_cast<const T*>(operands[1].lanes)};
  const int64_t slab_length = place.folded * place.inner;
  const int64_t slab = quick_quotient(place.position, slab_length);
  T* totals = static_cast<T*>(erased_totals) + (slab * place.inner);
  int64_t within = place.position - (slab * slab_length);
  for (int64_t done = 0; done < count; within = 0, totals += place.inner) {
    const int64_t end = std::min(count, done + slab_length - within);
    if (place.inner == 1) {
      fold_row(totals, terms, done, end - done);
      done = end;
      continue;
    }
    // The rest of a row, whole rows, and the start of one.
    for (int64_t column = within - (quick_quotient(within, place.inner) * place.inner); done < end; column = 0) {
      const int64_t width = std::min(place.inner - column, end - done);
      const int64_t rows = width == place.inner ? quick_quotient(end - done, width) : 1;
      rows == 1 ? fold_columns(totals + column, terms, done, width, 1) : fold_columns(totals, terms, done, width, rows);
      done += rows * width;
    }
  }
}

FoldFunction find_fold_function(Op op, DType dtype) {
  if (is_integer(dtype)) return op == Op::Sum ? fold<int64_t, Op::Sum> : fold<int64_t, Op::Max>;
  if (op == Op::Mul) return fold<float, Op::Mul>;
  return op == Op::Sum ? fold<float, Op::Sum> : fold<float, Op::Max>;
}

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_fold_function);

FoldFunction fold_function(Op op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_fold_function)(op, dtype); }

}  // namespace bivy::cpu
#endif
