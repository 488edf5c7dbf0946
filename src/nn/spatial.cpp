#include "nn/spatial.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/text.h"
#include "nn/arrays.h"
#include "nn/axes.h"

namespace bivy::nn {
namespace {

using namespace ops;

// Keeps the arithmetic on windows from overflowing, and their tables small.
constexpr int64_t kLongestAxis = int64_t{1} << 24;
// A window up to this long is a few strided slices, which fuse into one loop.
constexpr int64_t kMostSlices = 8;

bool within(int64_t value, int64_t least) { return value >= least && value <= kLongestAxis; }

Value channels_last(std::string_view op, const Value& x) {
  axes::require(x.rank() >= 3 && x.rank() <= 5, op, "it needs [batch, channels] and one to three axes of space", {x});
  Extents order = all_axes(x.shape());
  std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return transpose(x, order);
}

Value channels_first(const Value& x) {
  Extents order = all_axes(x.shape());
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return transpose(x, order);
}

// One number for each position along `axis` of x.
Value factors(const std::vector<float>& numbers, const Value& x, int64_t axis) {
  if (!numbers.empty() && std::ranges::count(numbers, numbers[0]) == std::ssize(numbers)) {
    return x.graph().scalar(numbers[0]);
  }
  return axes::along(x.graph().constant(Tensor::of<float>({std::ssize(numbers)}, numbers)), axis, x.rank());
}

// Windows along one axis of a channels-last tensor. Pooling is done an axis at a time.
struct Sweep {
  int64_t axis;
  int64_t length;
  int64_t kernel;
  int64_t stride;
  int64_t dilation = 1;
  int64_t before = 0;
  int64_t after = 0;
  int64_t count = 0;

  bool tiles() const { return stride == kernel && dilation == 1; }

  // Padded or cut to just what the windows cover.
  Value covered(const Value& x, const Operand& filler) const {
    const int64_t reach = ((count - 1) * stride) + ((kernel - 1) * dilation) + 1;
    return pad_constant(x, axis, before, std::max(reach - before - length, -length), filler);
  }

  // Where windows tile, the taps' gradients are then joined, and not each padded to the whole and added.
  std::vector<Value> taps(const Value& covered) const {
    const Value source = tiles() ? windows(covered) : covered;
    std::vector<Value> all;
    all.reserve(kernel);
    for (int64_t i = 0; i < kernel; ++i) {
      all.push_back(tiles() ? axes::without(slice(source, axis + 1, i, 1), {axis + 1})
                            : slice(source, axis, i * dilation, count, stride));
    }
    return all;
  }

  // With `axis` replaced by [count, kernel].
  Value windows(const Value& covered) const {
    if (!tiles()) {
      const Value starts = iota(covered.graph(), count) * static_cast<double>(stride);
      return take(covered, expand_dims(starts, 1) + iota(covered.graph(), kernel) * static_cast<double>(dilation),
                  axis);
    }
    Shape shape = covered.shape();
    shape[axis] = kernel;
    shape.insert(shape.begin() + axis, count);
    return reshape(slice(covered, axis, 0, count * kernel), shape);
  }

  // How many of each window's taps lie in [low, high).
  std::vector<float> taps_within(int64_t low, int64_t high) const {
    std::vector<float> counts;
    for (int64_t window = 0; window < count; ++window) {
      const auto taps_below = [&](int64_t end) {
        return std::clamp<int64_t>((end - (window * stride) + before + dilation - 1) / dilation, 0, kernel);
      };
      counts.push_back(static_cast<float>(std::max<int64_t>(taps_below(high) - taps_below(low), 1)));
    }
    return counts;
  }
};

// The last axis comes first, so that of equal maxima the first in row-major order wins.
std::vector<Sweep> sweeps(std::string_view op, const Value& x, const Extents& kernel, const Window& given,
                          bool ceil_mode) {
  axes::require(std::ssize(kernel) == x.rank() - 2, op, "the kernel needs a length for each axis of space", {x});
  const Window window = given.completed(kernel.size());
  std::vector<Sweep> all;
  for (int64_t i = std::ssize(kernel) - 1; i >= 0; --i) {
    Sweep s{i + 1,
            axes::fixed_length(op, x, i + 2),
            kernel[i],
            window.strides[i],
            window.dilations[i],
            window.before[i],
            window.after[i]};
    axes::require(within(s.length, 1) && within(s.kernel, 1) && within(s.stride, 1) && within(s.dilation, 1) &&
                      within(s.before, 0) && within(s.after, 0),
                  op, "lengths, strides and dilations must be from 1 to 2^24, and padding from 0", {x});
    const int64_t room =
        s.before + s.length + s.after - ((s.kernel - 1) * s.dilation) - 1 + (ceil_mode ? s.stride - 1 : 0);
    axes::require(room >= 0, op, "the kernel must fit in the padded input", {x});
    s.count = (room / s.stride) + 1;
    if (ceil_mode && (s.count - 1) * s.stride >= s.before + s.length) --s.count;
    all.push_back(s);
  }
  return all;
}

// Unlike `max`, it gives the whole gradient to one element.
Value first_maximum(const Value& x, int64_t axis) {
  return axes::without(take_along(x, argmax(x, axis, true), axis), {axis});
}

Value largest(const Value& x, const Sweep& sweep) {
  const double lowest = x.dtype() == DType::Int32 ? -0x1p31 : -0x1p63;
  const double filler = is_integer(x.dtype()) ? lowest : -std::numeric_limits<double>::infinity();
  const Value covered = sweep.covered(x, x.graph().scalar(filler, x.dtype()));
  if (sweep.kernel > kMostSlices) return first_maximum(sweep.windows(covered), sweep.axis + 1);
  const std::vector<Value> taps = sweep.taps(covered);
  Value best = taps[0];
  for (const Value& next : std::span(taps).subspan(1)) best = where(logical_or(next > best, is_nan(next)), next, best);
  return best;
}

Value average(const Value& x, const Sweep& sweep, bool count_padding) {
  const Value covered = sweep.covered(x, 0);
  const bool by_slices = !sweep.tiles() && sweep.kernel <= kMostSlices;
  const std::vector<Value> terms =
      by_slices ? sweep.taps(covered) : std::vector{sum(sweep.windows(covered), {sweep.axis + 1})};
  Value total = terms[0];
  for (const Value& term : std::span(terms).subspan(1)) total = total + term;
  const std::vector<float> counts =
      count_padding ? sweep.taps_within(-sweep.before, sweep.length + sweep.after) : sweep.taps_within(0, sweep.length);
  return total / factors(counts, total, sweep.axis);
}

// Window i of `count` runs from floor(i * length / count) up to ceil((i + 1) * length / count).
Value adapted(const Value& x, int64_t axis, int64_t length, int64_t count, bool maximal) {
  if (length % count == 0) {
    const Sweep even{
        .axis = axis, .length = length, .kernel = length / count, .stride = length / count, .count = count};
    return maximal ? largest(x, even) : average(x, even, true);
  }
  const Graph& graph = x.graph();
  const auto n = static_cast<double>(length);
  const auto m = static_cast<double>(count);
  const Value window = expand_dims(iota(graph, count), 1);
  const Value start = quotient(window * n, m);
  const Value end = quotient((window + 1) * n + (m - 1), m);
  const Value ids = start + iota(graph, (length / count) + 2);
  const Value windows = take(x, minimum(ids, end - 1), axis);
  if (maximal) return first_maximum(windows, axis + 1);
  Shape spread = ids.shape();
  spread.resize(windows.rank() - axis, 1);
  const Value sizes = axes::along(cast(axes::without(end - start, {1}), DType::Float32), axis, x.rank());
  return sum(where(reshape(ids < end, spread), windows, 0), {axis + 1}) / sizes;
}

Value adaptive_pool(std::string_view op, const Value& x, const Extents& lengths, bool maximal) {
  Value y = channels_last(op, x);
  axes::require(std::ssize(lengths) == x.rank() - 2, op, "it needs a length for each axis of space", {x});
  for (int64_t axis = std::ssize(lengths); axis >= 1; --axis) {
    const int64_t length = axes::fixed_length(op, x, axis + 1);
    axes::require(within(length, 1) && within(lengths[axis - 1], 1), op, "lengths must be from 1 to 2^24", {x});
    if (length != lengths[axis - 1]) y = adapted(y, axis, length, lengths[axis - 1], maximal);
  }
  return channels_first(y);
}

// Keys's kernel, at a distance of up to 2.
double cubic(double distance, double a) {
  if (distance <= 1) return ((((a + 2) * distance) - (a + 3)) * distance * distance) + 1;
  return a * (((((distance - 5) * distance) + 8) * distance) - 4);
}

}  // namespace

Value conv(const Value& x, const Value& weight, const Window& window, int64_t groups) {
  return channels_first(convolution(channels_last("conv", x), weight, window, groups));
}

Value conv_transpose(const Value& x, const Value& weight, const Window& window, int64_t groups) {
  constexpr std::string_view kOp = "conv_transpose";
  const Value rows = channels_last(kOp, x);
  axes::require(weight.rank() == x.rank() && weight.shape()[0] == x.shape()[1] && groups >= 1, kOp,
                "the weight must be [channels, outputs / groups, kernel...]", {x, weight});
  const Window given = window.completed(x.rank() - 2);
  // The result is the input of a convolution, which may be up to a stride longer than its windows reach. Zeros make up
  // any further length.
  Window inner = given;
  Shape shape = {x.shape()[0]};
  Extents zeros_after;
  for (int64_t i = 0; i < x.rank() - 2; ++i) {
    axes::require(
        within(given.strides[i], 1) && within(given.before[i], -kLongestAxis) && within(given.after[i], -kLongestAxis),
        kOp, "strides must be from 1 to 2^24, and padding no larger", {x, weight});
    inner.before[i] = std::max<int64_t>(given.before[i], 0);
    inner.after[i] = std::max<int64_t>(given.after[i], 0);
    const int64_t slack = std::min(inner.after[i] - given.after[i], given.strides[i] - 1);
    zeros_after.push_back(inner.after[i] - given.after[i] - slack);
    shape.push_back((x.shape()[i + 2] - 1) * given.strides[i] + (weight.shape()[i + 2] - 1) * given.dilations[i] + 1 -
                    inner.before[i] - inner.after[i] + slack);
  }
  shape.push_back(weight.shape()[1] * groups);
  Value y = convolution_input(rows, weight, shape, inner, groups);
  for (int64_t i = 0; i < x.rank() - 2; ++i) {
    y = pad_constant(y, i + 1, inner.before[i] - given.before[i], zeros_after[i], 0);
  }
  return channels_first(y);
}

Value max_pool(const Value& x, const Extents& kernel, const Window& window, bool ceil_mode) {
  Value y = channels_last("max_pool", x);
  axes::require(x.dtype() != DType::Bool, "max_pool", "it needs numbers", {x});
  for (const Sweep& sweep : sweeps("max_pool", x, kernel, window, ceil_mode)) y = largest(y, sweep);
  return channels_first(y);
}

Value average_pool(const Value& x, const Extents& kernel, const Window& window, bool ceil_mode, bool count_padding) {
  Value y = channels_last("average_pool", x);
  axes::require(x.dtype() == DType::Float32, "average_pool", "it needs float32", {x});
  for (const Sweep& sweep : sweeps("average_pool", x, kernel, window, ceil_mode)) y = average(y, sweep, count_padding);
  return channels_first(y);
}

Value adaptive_max_pool(const Value& x, const Extents& lengths) {
  axes::require(x.dtype() != DType::Bool, "adaptive_max_pool", "it needs numbers", {x});
  return adaptive_pool("adaptive_max_pool", x, lengths, true);
}

Value adaptive_average_pool(const Value& x, const Extents& lengths) {
  axes::require(x.dtype() == DType::Float32, "adaptive_average_pool", "it needs float32", {x});
  return adaptive_pool("adaptive_average_pool", x, lengths, false);
}

Value resample(const Value& x, int64_t axis, const std::vector<double>& positions, std::string_view method,
               double cubic_a) {
  axis = axes::resolve("resample", x, axis);
  const auto last = static_cast<double>(axes::fixed_length("resample", x, axis) - 1);
  axes::require(last >= 0 && std::ranges::all_of(positions, [](double at) { return std::isfinite(at); }), "resample",
                "the axis must not be empty, and the positions must be finite", {x});
  // The element `offset` places from the one at or below each position.
  const auto neighbour = [&](int offset) {
    std::vector<int64_t> ids;
    ids.reserve(positions.size());
    for (const double at : positions)
      ids.push_back(static_cast<int64_t>(std::clamp(std::floor(at) + offset, 0.0, last)));
    return take(x, x.graph().constant(Tensor::of<int64_t>({std::ssize(ids)}, ids)), axis);
  };
  const auto share = [&](int offset) {
    std::vector<float> weights;
    for (const double at : positions) {
      const double distance = std::abs(at - std::floor(at) - offset);
      weights.push_back(static_cast<float>(method == "linear" ? 1 - distance : cubic(distance, cubic_a)));
    }
    return neighbour(offset) * factors(weights, x, axis);
  };
  if (method == "nearest") return neighbour(0);
  if (method != "linear" && method != "cubic") {
    throw InputError("resample: the method must be nearest, linear or cubic, but is {}.", quote(method));
  }
  axes::require(x.dtype() == DType::Float32, "resample", "to interpolate it needs float32", {x});
  return method == "linear" ? share(0) + share(1) : share(-1) + share(0) + share(1) + share(2);
}

}  // namespace bivy::nn
