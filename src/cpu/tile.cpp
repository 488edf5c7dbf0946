#include "cpu/tile.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "base/random.h"

// Highway compiles this file once for each instruction set.
// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/tile.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "cpu/tile_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

template <typename T, typename F, size_t... kOperand>
void map_vectors(void* out, const Tile* operands, size_t count) {
  const hn::ScalableTag<T> d;
  const T* const lanes[] = {static_cast<const T*>(operands[kOperand].lanes)...};
  const size_t mask[] = {operands[kOperand].mask...};
  T* const results = static_cast<T*>(out);
  size_t i = 0;
  for (; i + hn::Lanes(d) <= count; i += hn::Lanes(d)) {
    hn::StoreU(F()(hn::LoadU(d, lanes[kOperand] + (i & mask[kOperand]))...), d, results + i);
  }
  if (i < count) {
    hn::StoreN(F()(hn::LoadN(d, lanes[kOperand] + (i & mask[kOperand]), count - i)...), d, results + i, count - i);
  }
}

template <typename T, typename F>
TileFunction unary(F /*f*/) {
  return map_vectors<T, F, 0>;
}

template <typename T, typename F>
TileFunction binary(F /*f*/) {
  return map_vectors<T, F, 0, 1>;
}

// For ops that change the lane type or have no vector form. A plain loop, which the compiler vectorises where it can.
template <typename Out, typename In, typename F>
TileFunction by_lane(F /*f*/) {
  return [](void* out, const Tile* operands, size_t count) HWY_ATTR {
    const Tile first = operands[0];
    const Tile second = operands[std::is_invocable_v<F, In> ? 0 : 1];
    const auto* a = static_cast<const In*>(first.lanes);
    const auto* b = static_cast<const In*>(second.lanes);
    auto* results = static_cast<Out*>(out);
    if constexpr (std::is_invocable_v<F, In>) {
      for (size_t i = 0; i < count; ++i) results[i] = static_cast<Out>(F()(a[i & first.mask]));
    } else if (first.mask != 0 && second.mask == 0) {
      const In scalar = *b;
      for (size_t i = 0; i < count; ++i) results[i] = static_cast<Out>(F()(a[i], scalar));
    } else {
      for (size_t i = 0; i < count; ++i) results[i] = static_cast<Out>(F()(a[i & first.mask], b[i & second.mask]));
    }
  };
}

void select_integers(void* out, const Tile* operands, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    const Tile& chosen = operands[static_cast<const float*>(operands[0].lanes)[i & operands[0].mask] != 0 ? 1 : 2];
    static_cast<int64_t*>(out)[i] = static_cast<const int64_t*>(chosen.lanes)[i & chosen.mask];
  }
}

// Towards zero. Out of range it saturates, and NaN gives 0.
template <typename Integer>
Integer truncate(float x) {
  using Limits = std::numeric_limits<Integer>;
  if (x >= -static_cast<float>(Limits::min())) return Limits::max();
  return std::isnan(x) ? 0 : static_cast<Integer>(std::max(x, static_cast<float>(Limits::min())));
}

// The processor traps on a divisor of 0, and on the lowest number over -1.
int64_t quotient(int64_t a, int64_t b) {
  if (b == -1) return static_cast<int64_t>(-static_cast<uint64_t>(a));
  return b == 0 ? 0 : a / b;
}

template <typename In>
TileFunction cast_function(DType to) {
  if (to == DType::Bool) return by_lane<float, In>([](In x) { return x != 0; });
  if (to == DType::Float32) return by_lane<float, In>([](In x) { return x; });
  if constexpr (std::is_same_v<In, float>) {
    if (to == DType::Int32) return by_lane<int64_t, In>([](In x) { return truncate<int32_t>(x); });
    return by_lane<int64_t, In>([](In x) { return truncate<int64_t>(x); });
  } else {
    if (to == DType::Int32) return by_lane<int64_t, In>([](In x) { return static_cast<int32_t>(x); });
    return by_lane<int64_t, In>([](In x) { return x; });
  }
}

// Not Ne(x, x), which is false for NaN with AVX. This also serves integers.
template <typename V>
auto is_nan(V x) {
  return hn::Not(hn::Eq(x, x));
}

// The instructions' own maximum and minimum lose NaN, and a diverged run must show.
struct Maximum {
  template <typename V>
  V operator()(V a, V b) const {
    return hn::IfThenElse(hn::Or(hn::Gt(a, b), is_nan(a)), a, b);
  }
};

struct Addition {
  template <typename V>
  V operator()(V a, V b) const {
    return hn::Add(a, b);
  }
};

Floats as_lanes(hn::Mask<FloatTag> mask) { return hn::IfThenElseZero(mask, all(1)); }

// Highway's sine and cosine hold up to 39,000.
template <bool kSine>
void sine_or_cosine(void* out, const Tile* operands, size_t count) {
  const auto* x = static_cast<const float*>(operands[0].lanes);
  const bool in_range = operands[0].mask != 0 && std::all_of(x, x + count, [](float v) { return std::abs(v) < 39000; });
  const TileFunction function =
      in_range ? unary<float>([](Floats v) HWY_ATTR { return kSine ? hn::Sin(FloatTag(), v) : hn::Cos(FloatTag(), v); })
               : by_lane<float, float>([](float v) { return kSine ? std::sin(v) : std::cos(v); });
  function(out, operands, count);
}

TileFunction float_function(Op op) {
  using V = Floats;
  const auto select = [](V condition, V a, V b) HWY_ATTR { return hn::IfThenElse(hn::Eq(condition, all(0)), b, a); };
  // clang-format off
  switch (op) {
    case Op::Relu: return unary<float>([](V x) HWY_ATTR { return hn::IfThenZeroElse(hn::Le(x, all(0)), x); });
    case Op::Floor: return unary<float>([](V x) HWY_ATTR { return hn::Floor(x); });
    case Op::Exp: return unary<float>([](V x) HWY_ATTR { return exp(x); });
    case Op::Log: return unary<float>([](V x) HWY_ATTR { return log(x); });
    case Op::Log1p: return unary<float>([](V x) HWY_ATTR { return log1p(x); });
    case Op::Sqrt: return unary<float>([](V x) HWY_ATTR { return hn::Sqrt(x); });
    case Op::Tanh: return unary<float>([](V x) HWY_ATTR { return tanh(x); });
    case Op::Sigmoid: return unary<float>([](V x) HWY_ATTR { return sigmoid(x); });
    case Op::Erf: return unary<float>([](V x) HWY_ATTR { return erf(x); });
    case Op::Sin: return sine_or_cosine<true>;
    case Op::Cos: return sine_or_cosine<false>;
    case Op::Atan: return unary<float>([](V x) HWY_ATTR { return keeping_nan(x, hn::Atan(FloatTag(), x)); });
    case Op::Div: return binary<float>([](V a, V b) HWY_ATTR { return hn::Div(a, b); });
    case Op::Pow: return by_lane<float, float>([](float a, float b) { return std::pow(a, b); });
    case Op::Equal: return binary<float>([](V a, V b) HWY_ATTR { return as_lanes(hn::Eq(a, b)); });
    case Op::Less: return binary<float>([](V a, V b) HWY_ATTR { return as_lanes(hn::Lt(a, b)); });
    case Op::LessEqual: return binary<float>([](V a, V b) HWY_ATTR { return as_lanes(hn::Le(a, b)); });
    case Op::Select: return map_vectors<float, decltype(select), 0, 1, 2>;
    default: return nullptr;
  }
  // clang-format on
}

TileFunction integer_function(Op op) {
  using I = int64_t;
  // clang-format off
  switch (op) {
    case Op::Equal: return by_lane<float, I>([](I a, I b) { return a == b; });
    case Op::Less: return by_lane<float, I>([](I a, I b) { return a < b; });
    case Op::LessEqual: return by_lane<float, I>([](I a, I b) { return a <= b; });
    case Op::Quotient: return by_lane<I, I>([](I a, I b) { return quotient(a, b); });
    case Op::Random: return by_lane<float, I>([](I position, I key) HWY_ATTR { return random_float(key, position); });
    case Op::Select: return select_integers;
    default: return nullptr;
  }
  // clang-format on
}

template <typename T>
TileFunction function_on(Op op, DType result) {
  using V = hn::Vec<hn::ScalableTag<T>>;
  // clang-format off
  switch (op) {
    case Op::Cast: return cast_function<T>(result);
    case Op::StopGradient: return unary<T>([](V x) HWY_ATTR { return x; });
    case Op::Neg: return unary<T>([](V x) HWY_ATTR { return hn::Neg(x); });
    case Op::Abs: return unary<T>([](V x) HWY_ATTR { return hn::Abs(x); });
    case Op::Add: return binary<T>(Addition());
    case Op::Sub: return binary<T>([](V a, V b) HWY_ATTR { return hn::Sub(a, b); });
    case Op::Mul: return binary<T>([](V a, V b) HWY_ATTR { return hn::Mul(a, b); });
    case Op::Maximum: return binary<T>(Maximum());
    case Op::Minimum:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::IfThenElse(hn::Or(hn::Lt(a, b), is_nan(a)), a, b); });
    default: return std::is_same_v<T, float> ? float_function(op) : integer_function(op);
  }
  // clang-format on
}

// Folds `count` lanes into one total.
template <typename T, typename F>
void fold_all(T* total, const T* lanes, size_t count) {
  const hn::ScalableTag<T> d;
  const hn::CappedTag<T, 1> one;
  auto result = hn::LoadU(one, total);
  size_t i = 0;
  if (count >= 2 * hn::Lanes(d)) {
    auto partial = hn::LoadU(d, lanes);
    for (i = hn::Lanes(d); i + hn::Lanes(d) <= count; i += hn::Lanes(d))
      partial = F()(partial, hn::LoadU(d, lanes + i));
    T spilled[hn::MaxLanes(d)];
    hn::StoreU(partial, d, spilled);
    for (size_t lane = 0; lane < hn::Lanes(d); ++lane) result = F()(result, hn::LoadU(one, spilled + lane));
  }
  for (; i < count; ++i) result = F()(result, hn::LoadU(one, lanes + i));
  hn::StoreU(result, one, total);
}

template <typename T, typename F>
void fold(void* erased_totals, const void* erased_lanes, int64_t count, TilePlace place) {
  const auto* lanes = static_cast<const T*>(erased_lanes);
  const bool along_rows = place.inner == 1;
  const int64_t row_length = along_rows ? place.folded : place.inner;
  const int64_t rows_per_total = along_rows ? 1 : place.folded;
  T* totals = static_cast<T*>(erased_totals) + (place.position / (place.folded * place.inner) * place.inner);
  int64_t row = place.position / row_length % rows_per_total;
  for (int64_t column = place.position % row_length; count > 0; column = 0) {
    const int64_t length = std::min(count, row_length - column);
    if (along_rows) {
      fold_all<T, F>(totals, lanes, length);
    } else {
      const Tile operands[] = {{totals + column, SIZE_MAX}, {lanes, SIZE_MAX}};
      map_vectors<T, F, 0, 1>(totals + column, operands, length);
    }
    lanes += length;
    count -= length;
    if (++row == rows_per_total) {
      row = 0;
      totals += place.inner;
    }
  }
}

void multiply_add(float* totals, const float* a, const float* b, size_t count) {
  const auto fused = [](Floats x, Floats y, Floats total) HWY_ATTR { return hn::MulAdd(x, y, total); };
  const Tile operands[] = {{a, SIZE_MAX}, {b, SIZE_MAX}, {totals, SIZE_MAX}};
  map_vectors<float, decltype(fused), 0, 1, 2>(totals, operands, count);
}

MultiplyAdd find_multiply_add() { return multiply_add; }

TileFunction find_tile_function(Op op, DType operand, DType result) {
  return is_integer(operand) ? function_on<int64_t>(op, result) : function_on<float>(op, result);
}

FoldFunction find_fold_function(Op op, DType dtype) {
  if (is_integer(dtype)) return op == Op::Sum ? fold<int64_t, Addition> : fold<int64_t, Maximum>;
  return op == Op::Sum ? fold<float, Addition> : fold<float, Maximum>;
}

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_tile_function);
HWY_EXPORT(find_fold_function);
HWY_EXPORT(find_multiply_add);

TileFunction tile_function(Op op, DType operand, DType result) {
  const TileFunction function = HWY_DYNAMIC_DISPATCH(find_tile_function)(op, operand, result);
  BIVY_CHECK(function != nullptr);
  return function;
}

FoldFunction fold_function(Op op, DType dtype) { return HWY_DYNAMIC_DISPATCH(find_fold_function)(op, dtype); }

MultiplyAdd multiply_add_function() { return HWY_DYNAMIC_DISPATCH(find_multiply_add)(); }

}  // namespace bivy::cpu
#endif
