// Works through the tiles a block at a time. At each of the 36 points, a block has three matrices: the source
// [tiles, channels], the weight [channels, outputs] and the result [tiles, outputs]. The input's gradient is the
// forward convolution of the output's, with the kernel turned round.
#include "cpu/convolution.h"
#include "cpu/kernels.h"
#include "cpu/product.h"
#include "cpu/winograd.h"

namespace bivy::cpu {
namespace {

constexpr int64_t kTaps = 9;
constexpr int64_t kTileSide = 4;

// An odd number of cache lines, so that the points fall in different sets.
int64_t point_stride(int64_t floats) { return (parts_of(floats, 16) | 1) * 16; }

// A tensor [images, height, width, channels], whose first tile begins `above` and `beside` its corner.
struct Images {
  Images(const View& of, int64_t rows_above, int64_t columns_beside)
      : view(of),
        height(of.shape[1]),
        width(of.shape[2]),
        channels(of.shape[3]),
        above(rows_above),
        beside(columns_beside) {}

  const View& view;
  int64_t height, width, channels, above, beside;
};

template <typename Interface>
class WinogradBase : public Interface {
 public:
  WinogradBase(const Step& step, ThreadPool& pool)
      : c(step),
        backwards(step.is(Op::ConvolutionInput)),
        source(backwards ? Images(c.output, 2 - c.axes[1].before, 2 - c.axes[2].before)
                         : Images(c.input, c.axes[1].before, c.axes[2].before)),
        result(backwards ? c.input : c.output, 0, 0),
        threads(pool),
        images_(c.input.shape[0]),
        down_(parts_of(result.height, kTileSide)),
        across_(parts_of(result.width, kTileSide)),
        zeros_(std::max(source.channels, result.channels)) {}

  int64_t tiles() const { return images_ * down_ * across_; }

 protected:
  // Calls `visit(i, pixels)` for `count` tiles from `first` on. What lies outside the image is `outside`.
  template <int kSide, typename Visit>
  // NOLINTNEXTLINE(readability-non-const-parameter): some visitors write to it
  void for_each_tile(const Frame& frame, const Images& in, float* outside, int64_t first, int64_t count,
                     const Visit& visit) const {
    int64_t column = first % across_;
    int64_t row = first / across_ % down_;
    float* image = frame.data<float>(in.view) + (first / across_ / down_ * in.height * in.width * in.channels);
    std::array<float*, size_t{kSide} * kSide> pixels{};
    for (int64_t i = 0; i < count; ++i) {
      const int64_t top = (row * kTileSide) - in.above;
      const int64_t left = (column * kTileSide) - in.beside;
      const int64_t first_x = std::max<int64_t>(-left, 0);
      for (int64_t y = 0; y < kSide; ++y) {
        const int64_t end_x = top + y >= 0 && top + y < in.height ? in.width - left : 0;
        const int64_t line = (((top + y) * in.width) + left) * in.channels;
        for (int64_t x = 0; x < kSide; ++x) {
          pixels[(y * kSide) + x] = x >= first_x && x < end_x ? image + line + (x * in.channels) : outside;
        }
      }
      visit(i, pixels.data());
      if (++column < across_) continue;
      column = 0;
      if (++row < down_) continue;
      row = 0;
      image += in.height * in.width * in.channels;
    }
  }

  template <int kSide>
  void spread(const Frame& frame, const Images& in, int64_t first, int64_t count, float* points, int64_t stride) {
    const WinogradTransforms::Spread rule = kSide == kTileSide ? transforms.from_output : transforms.from_input;
    for_each_tile<kSide>(frame, in, zeros_.data(), first, count, [&](int64_t i, float* const* pixels) {
      rule(pixels, points + (i * in.channels), stride, in.channels);
    });
  }

  // The products leave memory idle. So each point fetches its share of about where `count` tiles from `first` on lie.
  void prefetch(const Frame& frame, const Images& in, int64_t first, int64_t count, int64_t point) const {
    const int64_t per_tile = in.height * in.width * in.channels / (down_ * across_);
    const int64_t share = count * per_tile / kWinogradPoints;
    const int64_t start = (first * per_tile) + (point * share);
    const float* const data = frame.data<float>(in.view);
    for (int64_t at = start; at < std::min(start + share, per_tile * tiles()); at += 16)
      __builtin_prefetch(data + at, 0, 2);
  }

  int64_t tiles_across() const { return across_; }

  // As many as fit the cache, but enough to pay for a pass over the weight.
  int64_t tiles_in_a_block(int64_t least, int64_t tasks) const {
    constexpr int64_t kBlockFloats = int64_t{24} << 10;
    const int64_t fitting = kBlockFloats / (kWinogradPoints * (source.channels + result.channels));
    return block_length(parts_of(tiles(), tasks), std::max(least, fitting), kStripRows);
  }

  PanelKernels kernels = panel_kernels(Precision::Float32);
  WinogradTransforms transforms = winograd_transforms();
  Convolution c;
  bool backwards;
  Images source;
  Images result;
  ThreadPool& threads;

 private:
  int64_t images_;
  int64_t down_;
  int64_t across_;
  std::vector<float> zeros_;
};

class WinogradKernel final : public WinogradBase<SharingKernel> {
 public:
  WinogradKernel(const Step& step, ThreadPool& pool)
      : WinogradBase(step, pool),
        tasks_(std::min<int64_t>(pool.size(), parts_of(tiles(), kStripRows))),
        block_(tiles_in_a_block(24, tasks_)),
        layout_(kernels.layout(result.channels, source.channels)),
        weight_stride_(point_stride(layout_.words(result.channels))),
        source_stride_(point_stride(block_ * source.channels)),
        result_stride_(point_stride(block_ * result.channels)),
        task_floats_((kWinogradPoints * (source_stride_ + result_stride_)) + point_stride(result.channels)),
        row_at_(multiples(block_, source.channels)),
        depth_at_(multiples(source.channels, 1)),
        result_at_(multiples(block_, result.channels)) {}

  size_t scratch_bytes() const override { return scratch_bytes_once_shared() + shared_bytes(); }
  size_t scratch_bytes_once_shared() const override { return tasks_ * task_floats_ * sizeof(float); }

  // The weight at each point, and then its taps as they were packed on the way there.
  size_t shared_bytes() const override {
    return whole_lines(((kWinogradPoints * weight_stride_) + (kTaps * layout_.words(result.channels))) * sizeof(float));
  }

  void prepare(const Frame& frame, std::byte* shared, int64_t part, int64_t parts) const override {
    const FlushSubnormals flush;
    auto* const points = reinterpret_cast<float*>(shared);
    for (int64_t panel = part; panel < panels(); panel += parts) {
      spread_weight(frame.data<float>(c.weight), panel, points + (panel * layout_.step),
                    points + (kWinogradPoints * weight_stride_) + (panel * kTaps * layout_.step));
    }
  }

  void use(const std::byte* shared) override { shared_ = shared; }

  void run(const Frame& frame) override {
    std::byte* const own = frame.scratch + scratch_bytes_once_shared();
    if (shared_ == nullptr) {
      const int64_t parts = std::min(tasks_, panels());
      threads.run(parts, [&](int64_t part) { prepare(frame, own, part, parts); });
    }
    const auto* const weight = reinterpret_cast<const float*>(shared_ == nullptr ? own : shared_);
    const auto room = [&](int64_t task) { return reinterpret_cast<float*>(frame.scratch) + (task * task_floats_); };
    const int64_t in_a_job = block_ * parts_of(tiles(), 4 * tasks_ * block_);
    take_jobs(threads, tasks_, parts_of(tiles(), in_a_job), [&](int64_t task, int64_t job) {
      for (int64_t first = job * in_a_job; first < std::min(tiles(), (job + 1) * in_a_job); first += block_) {
        convolve(frame, first, std::min(block_, tiles() - first), weight, room(task));
      }
    });
  }

 private:
  int64_t panels() const { return parts_of(result.channels, layout_.width); }

  void spread_weight(const float* weight, int64_t panel, float* points, float* room) const {
    const int64_t per_output = c.weight.shape[1] * kTaps;
    const int64_t first = panel * layout_.width;
    std::array<const float*, kTaps> taps{};
    for (int64_t tap = 0; tap < kTaps; ++tap) {
      const Operand whole{weight + (backwards ? kTaps - 1 - tap : tap), result.channels, source.channels,
                          backwards ? kTaps : per_output, backwards ? per_output : kTaps};
      float* const packed = room + (tap * layout_.step);
      kernels.pack(whole.part(first, std::min(layout_.width, whole.count - first), 0, whole.depth), packed, layout_);
      taps.at(tap) = packed;
    }
    transforms.from_weight(taps.data(), points, weight_stride_, layout_.step);
  }

  void convolve(const Frame& frame, int64_t first, int64_t count, const float* weight, float* room) {
    float* const products = room + (kWinogradPoints * source_stride_);
    float* const discarded = products + (kWinogradPoints * result_stride_);
    spread<6>(frame, source, first, count, room, source_stride_);
    Multiplication m{.row_at = row_at_.data(),
                     .depth_at = depth_at_.data(),
                     .panels = layout_,
                     .result_at = result_at_.data(),
                     .rows = count,
                     .depth = source.channels,
                     .columns = result.channels,
                     .run_step = 1};
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      prefetch(frame, source, first + count + tiles_across(), count, point);
      prefetch(frame, result, first + (tiles_across() / 2), count, point);
      m.left = room + (point * source_stride_);
      m.right = weight + (point * weight_stride_);
      m.result = products + (point * result_stride_);
      m.depth* m.columns > 256 * 256 ? multiply_in_blocks(kernels, m) : kernels.multiply(m);
    }
    for_each_tile<kTileSide>(frame, result, discarded, first, count, [&](int64_t i, float* const* pixels) {
      transforms.to_output(products + (i * result.channels), result_stride_, pixels, result.channels);
    });
  }

  int64_t tasks_;
  int64_t block_;
  PanelLayout layout_;
  int64_t weight_stride_;
  int64_t source_stride_;
  int64_t result_stride_;
  int64_t task_floats_;
  std::vector<int64_t> row_at_;
  std::vector<int64_t> depth_at_;
  std::vector<int64_t> result_at_;
  const std::byte* shared_ = nullptr;
};

// Each task sums its own tiles' points, and the sums meet at the end.
class WinogradWeightKernel final : public WinogradBase<Kernel> {
 public:
  WinogradWeightKernel(const Step& step, ThreadPool& pool)
      : WinogradBase(step, pool),
        tasks_(std::clamp<int64_t>(tiles() / 16, 1, pool.size())),
        block_(tiles_in_a_block(48, tasks_)),
        sum_stride_(point_stride(source.channels * result.channels)),
        source_stride_(point_stride(block_ * source.channels)),
        result_stride_(point_stride((block_ * result.channels) + kernels.lanes)),
        task_floats_(kWinogradPoints * (sum_stride_ + source_stride_ + result_stride_)),
        row_at_(multiples(source.channels, 1)),
        depth_at_(multiples(block_, source.channels)),
        result_at_(multiples(source.channels, result.channels)) {}

  size_t scratch_bytes() const override { return tasks_ * task_floats_ * sizeof(float); }

  void run(const Frame& frame) override {
    auto* const scratch = reinterpret_cast<float*>(frame.scratch);
    threads.run(tasks_, [&](int64_t task) {
      const FlushSubnormals flush;
      const int64_t start = tiles() * task / tasks_;
      const int64_t end = tiles() * (task + 1) / tasks_;
      for (int64_t first = start; first < end; first += block_) {
        add_block(frame, first, std::min(block_, end - first), scratch + (task * task_floats_), first > start);
      }
    });
    threads.run(tasks_, [&](int64_t task) {
      for (int64_t i = source.channels * task / tasks_; i < source.channels * (task + 1) / tasks_; ++i) {
        finish_channel(scratch, i, frame.data<float>(c.weight),
                       scratch + (task * task_floats_) + (kWinogradPoints * (sum_stride_ + source_stride_)));
      }
    });
  }

 private:
  void add_block(const Frame& frame, int64_t first, int64_t count, float* sums, bool adds) {
    float* const inputs = sums + (kWinogradPoints * sum_stride_);
    float* const outputs = inputs + (kWinogradPoints * source_stride_);
    spread<6>(frame, source, first, count, inputs, source_stride_);
    spread<kTileSide>(frame, result, first, count, outputs, result_stride_);
    for (int64_t point = 0; point < kWinogradPoints; ++point) {
      prefetch(frame, source, first + count + tiles_across(), count, point);
      prefetch(frame, result, first + count + (tiles_across() / 2), count, point);
      kernels.multiply({.left = inputs + (point * source_stride_),
                        .row_at = row_at_.data(),
                        .depth_at = depth_at_.data(),
                        .right = outputs + (point * result_stride_),
                        .panels = {kernels.widest_panel, result.channels, kernels.widest_panel},
                        .result = sums + (point * sum_stride_),
                        .result_at = result_at_.data(),
                        .rows = source.channels,
                        .depth = count,
                        .columns = result.channels,
                        .adds = adds});
    }
  }

  void finish_channel(float* scratch, int64_t channel, float* weight, float* room) const {
    const int64_t outputs = result.channels;
    float* const sums = scratch + (channel * outputs);
    for (int64_t task = 1; task < tasks_; ++task) {
      for (float* total = sums; total < sums + (kWinogradPoints * sum_stride_); total += sum_stride_) {
        std::transform(total, total + outputs, total + (task * task_floats_), total, std::plus());
      }
    }
    std::array<float*, kTaps> taps{};
    for (int64_t tap = 0; tap < kTaps; ++tap) taps.at(tap) = room + (tap * outputs);
    transforms.to_weight(sums, sum_stride_, taps.data(), outputs);
    for (int64_t o = 0; o < outputs; ++o) {
      float* const kernel = weight + (((o * source.channels) + channel) * kTaps);
      for (int64_t tap = 0; tap < kTaps; ++tap) kernel[tap] = room[(tap * outputs) + o];
    }
  }

  int64_t tasks_;
  int64_t block_;
  int64_t sum_stride_;
  int64_t source_stride_;
  int64_t result_stride_;
  int64_t task_floats_;
  std::vector<int64_t> row_at_;
  std::vector<int64_t> depth_at_;
  std::vector<int64_t> result_at_;
};

// The weight grows fourfold and must be transformed, so there must be tiles enough, and they must be mostly full.
bool pays(const Convolution& c) {
  constexpr int64_t kLeastTiles = 32;
  constexpr int64_t kLargestWeight = kTaps * 512 * 512;
  const auto fits = [](const Convolution::Axis& axis) {
    return axis.taps == 3 && axis.stride == 1 && axis.dilation == 1;
  };
  if (c.groups > 1 || c.input.shape.size() != 4 || !fits(c.axes[1]) || !fits(c.axes[2])) return false;
  const int64_t tiles =
      c.input.shape[0] * parts_of(c.axes[1].positions, kTileSide) * parts_of(c.axes[2].positions, kTileSide);
  const int64_t fewest_channels = std::min(c.weight.shape[0], c.weight.shape[1]);
  return fewest_channels >= std::max<int64_t>(8, winograd_transforms().lanes) && c.weight.size() <= kLargestWeight &&
         tiles >= kLeastTiles && 2 * kWinogradPoints * tiles <= kTaps * c.positions;
}

}  // namespace

std::unique_ptr<Kernel> winograd_kernel(const Step& step, ThreadPool& pool) {
  if (!pays(Convolution(step))) return nullptr;
  if (step.is(Op::ConvolutionWeight)) return std::make_unique<WinogradWeightKernel>(step, pool);
  return std::make_unique<WinogradKernel>(step, pool);
}

}  // namespace bivy::cpu
