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
#include <hwy/contrib/math/math-inl.h>
#include "cpu/tile_math-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace bivy::cpu::HWY_NAMESPACE {
namespace {

// Light ops go four vectors at a time, or the loop's own counting would be half their work.
template <typename T, typename F, size_t kVectors, size_t... kOperand>
void map_vectors(void* out, const Tile* operands, size_t count) {
  const hn::ScalableTag<T> d;
  constexpr size_t kLanes = hn::MaxLanes(d);
  const T* lanes[] = {static_cast<const T*>(operands[kOperand].lanes)...};
  const size_t step[] = {(kVectors * kLanes) & operands[kOperand].mask...};
  T* results = static_cast<T*>(out);
  for (T* const end = results + (count / (kVectors * kLanes) * (kVectors * kLanes)); results != end;
       results += kVectors * kLanes) {
#pragma GCC unroll 4
    for (size_t v = 0; v < kVectors; ++v) {
      hn::StoreU(F()(hn::LoadU(d, lanes[kOperand] + (v * kLanes))...), d, results + (v * kLanes));
    }
    ((lanes[kOperand] += step[kOperand]), ...);
  }
  count %= kVectors * kLanes;
#pragma GCC unroll 1
  for (size_t i = 0; i < count; i += kLanes) {
    hn::StoreN(F()(hn::LoadN(d, lanes[kOperand] + i, count - i)...), d, results + i, count - i);
  }
}

template <typename F>
TileFunction heavy(F /*f*/) {
  return map_vectors<float, F, 1, 0>;
}

template <typename T, typename F>
TileFunction unary(F /*f*/) {
  return map_vectors < T, F, sizeof(T) == 4 ? 4 : 1, 0 > ;
}

template <typename T, typename F>
TileFunction binary(F /*f*/) {
  return map_vectors < T, F, sizeof(T) == 4 ? 4 : 1, 0, 1 > ;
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

HWY_INLINE Floats relu(Floats x) { return hn::IfThenZeroElse(hn::Le(x, all(0)), x); }

Floats as_lanes(hn::Mask<FloatTag> mask) { return hn::IfThenElseZero(mask, all(1)); }

// Highway's sine and cosine hold up to 39,000.
template <bool kSine>
void sine_or_cosine(void* out, const Tile* operands, size_t count) {
  const auto* x = static_cast<const float*>(operands[0].lanes);
  const bool in_range = operands[0].mask != 0 && std::all_of(x, x + count, [](float v) { return std::abs(v) < 39000; });
  const TileFunction function =
      in_range ? heavy([](Floats v) HWY_ATTR { return kSine ? hn::Sin(FloatTag(), v) : hn::Cos(FloatTag(), v); })
               : by_lane<float, float>([](float v) { return kSine ? std::sin(v) : std::cos(v); });
  function(out, operands, count);
}

TileFunction float_function(Op op) {
  using V = Floats;
  const auto select = [](V condition, V a, V b) HWY_ATTR { return hn::IfThenElse(hn::Eq(condition, all(0)), b, a); };
  // clang-format off
  switch (op) {
    case Op::Relu: return unary<float>([](V x) HWY_ATTR { return relu(x); });
    case Op::Floor: return heavy([](V x) HWY_ATTR { return hn::Floor(x); });
    case Op::Exp: return heavy([](V x) HWY_ATTR { return exp(x); });
    case Op::Log: return heavy([](V x) HWY_ATTR { return log(x); });
    case Op::Log1p: return heavy([](V x) HWY_ATTR { return log1p(x); });
    case Op::Sqrt: return heavy([](V x) HWY_ATTR { return hn::Sqrt(x); });
    case Op::Tanh: return heavy([](V x) HWY_ATTR { return tanh(x); });
    case Op::Sigmoid: return heavy([](V x) HWY_ATTR { return sigmoid(x); });
    case Op::Erf: return heavy([](V x) HWY_ATTR { return erf(x); });
    case Op::Sin: return sine_or_cosine<true>;
    case Op::Cos: return sine_or_cosine<false>;
    case Op::Atan: return heavy([](V x) HWY_ATTR { return keeping_nan(x, hn::Atan(FloatTag(), x)); });
    case Op::Div: return binary<float>([](V a, V b) HWY_ATTR { return hn::Div(a, b); });
    case Op::Pow: return by_lane<float, float>([](float a, float b) { return std::pow(a, b); });
    case Op::Equal: return binary<float>([](V a, V b) HWY_ATTR { return as_lanes(hn::Eq(a, b)); });
    case Op::Less: return binary<float>([](V a, V b) HWY_ATTR { return as_lanes(hn::Lt(a, b)); });
    case Op::LessEqual: return binary<float>([](V a, V b) HWY_ATTR { return as_lanes(hn::Le(a, b)); });
    case Op::Select: return map_vectors<float, decltype(select), 4, 0, 1, 2>;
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
    case Op::Add: return binary<T>([](V a, V b) HWY_ATTR { return hn::Add(a, b); });
    case Op::Sub: return binary<T>([](V a, V b) HWY_ATTR { return hn::Sub(a, b); });
    case Op::Mul: return binary<T>([](V a, V b) HWY_ATTR { return hn::Mul(a, b); });
    case Op::Maximum: return binary<T>([](V a, V b) HWY_ATTR { return maximum(a, b); });
    case Op::Minimum:
      return binary<T>([](V a, V b) HWY_ATTR { return hn::IfThenElse(hn::Or(hn::Lt(a, b), is_nan(a)), a, b); });
    default: return std::is_same_v<T, float> ? float_function(op) : integer_function(op);
  }
  // clang-format on
}

template <Op kOp>
HWY_INLINE Floats arithmetic(Floats a, Floats b) {
  return kOp == Op::Add ? hn::Add(a, b) : (kOp == Op::Sub ? hn::Sub(a, b) : hn::Mul(a, b));
}

template <Op kInner, Op kOuter, bool kSecond = false>
struct Paired {
  HWY_INLINE Floats operator()(Floats a, Floats b, Floats c) const {
    return kSecond ? arithmetic<kOuter>(c, arithmetic<kInner>(a, b)) : arithmetic<kOuter>(arithmetic<kInner>(a, b), c);
  }
};

template <Op kInner>
TileFunction after_arithmetic(Op outer, int place) {
  if (outer == Op::Add) return map_vectors<float, Paired<kInner, Op::Add>, 4, 0, 1, 2>;
  if (outer == Op::Mul) return map_vectors<float, Paired<kInner, Op::Mul>, 4, 0, 1, 2>;
  if (outer == Op::Sub && place == 0) return map_vectors<float, Paired<kInner, Op::Sub>, 4, 0, 1, 2>;
  if (outer == Op::Sub) return map_vectors<float, Paired<kInner, Op::Sub, true>, 4, 0, 1, 2>;
  if (outer == Op::Relu)
    return binary<float>([](Floats a, Floats b) HWY_ATTR { return relu(arithmetic<kInner>(a, b)); });
  return nullptr;
}

template <Op kComparison>
struct Chosen {
  HWY_INLINE Floats operator()(Floats a, Floats b, Floats yes, Floats no) const {
    return hn::IfThenElse(
        kComparison == Op::Less ? hn::Lt(a, b) : (kComparison == Op::Equal ? hn::Eq(a, b) : hn::Le(a, b)), yes, no);
  }
};

TileFunction find_paired_function(Op inner, Op outer, int place) {
  if (inner == Op::Add) return after_arithmetic<Op::Add>(outer, place);
  if (inner == Op::Sub) return after_arithmetic<Op::Sub>(outer, place);
  if (inner == Op::Mul) return after_arithmetic<Op::Mul>(outer, place);
  if (outer != Op::Select || place != 0) return nullptr;
  if (inner == Op::Less) return map_vectors<float, Chosen<Op::Less>, 4, 0, 1, 2, 3>;
  if (inner == Op::Equal) return map_vectors<float, Chosen<Op::Equal>, 4, 0, 1, 2, 3>;
  return inner == Op::LessEqual ? map_vectors<float, Chosen<Op::LessEqual>, 4, 0, 1, 2, 3> : nullptr;
}

TileFunction find_tile_function(Op op, DType operand, DType result) {
  return is_integer(operand) ? function_on<int64_t>(op, result) : function_on<float>(op, result);
}

}  // namespace
}  // namespace bivy::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace bivy::cpu {

HWY_EXPORT(find_tile_function);
HWY_EXPORT(find_paired_function);

TileFunction tile_function(Op op, DType operand, DType result) {
  const TileFunction function = HWY_DYNAMIC_DISPATCH(find_tile_function)(op, operand, result);
  BIVY_CHECK(function != nullptr);
  return function;
}

TileFunction paired_function(Op inner, Op outer, int place) {
  return HWY_DYNAMIC_DISPATCH(find_paired_function)(inner, outer, place);
}

}  // namespace bivy::cpu
#endif
