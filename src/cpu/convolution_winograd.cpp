// The output, and the input's gradient. That is the forward convolution of the output's, with the kernel turned round.
#include "cpu/winograd_tiles.h"

namespace bivy::cpu {
namespace {

// Works through the tiles a block at a time or, if the weight is the larger and is not shared, through its panels.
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
        all_tiles_(source.channels, source.channels, tiles()),
        panel_result_at_(multiples(weight_outweighs_tiles() ? tiles() : 0, layout_.width)),
        row_at_(multiples(std::max(block_, std::ssize(panel_result_at_)), source.channels)),
        depth_at_(multiples(source.channels, 1)),
        result_at_(multiples(block_, result.channels)) {}

  size_t scratch_bytes() const override {
    const size_t by_panels = (all_tiles_.floats() + (threads.size() * floats_for_a_panel())) * sizeof(float);
    // It may yet be given a shared weight.
    return weight_outweighs_tiles() ? std::max(by_panels, scratch_bytes_once_shared())
                                    : scratch_bytes_once_shared() + shared_bytes();
  }
  size_t scratch_bytes_once_shared() const override { return tasks_ * task_floats_ * sizeof(float); }

  // The weight at each point, and then its taps as they were packed on the way there.
  size_t shared_bytes() const override {
    return whole_lines(((kWinogradPoints * weight_stride_) + (c.taps * panels() * point_stride(layout_.step))) *
                       sizeof(float));
  }

  void prepare(const Frame& frame, std::byte* shared, int64_t part, int64_t parts) const override {
    const FlushSubnormals flush;
    auto* const points = reinterpret_cast<float*>(shared);
    for (int64_t panel = part; panel < panels(); panel += parts) {
      spread_weight(frame.data<float>(c.weight), panel, points + (panel * layout_.step), weight_stride_,
                    points + (kWinogradPoints * weight_stride_) + (panel * c.taps * point_stride(layout_.step)));
    }
  }

  void use(const std::byte* shared) override { shared_ = shared; }

  void run(const Frame& frame) override {
    if (shared_ == nullptr && weight_outweighs_tiles()) {
      run_by_panels(frame);
      return;
    }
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

  int64_t floats_for_a_panel() const {
    return ((kWinogradPoints + c.taps) * point_stride(layout_.step)) +
           (kWinogradPoints * point_stride(tiles() * layout_.width)) + point_stride(result.channels);
  }

  void run_by_panels(const Frame& frame) {
    auto* const inputs = reinterpret_cast<float*>(frame.scratch);
    spread_all(frame, source, all_tiles_, inputs);
    const int64_t weight_stride = point_stride(layout_.step);
    const int64_t result_stride = point_stride(tiles() * layout_.width);
    take_jobs(threads, threads.size(), panels(), [&](int64_t task, int64_t panel) {
      float* const weight = inputs + all_tiles_.floats() + (task * floats_for_a_panel());
      float* const products = weight + ((kWinogradPoints + c.taps) * weight_stride);
      float* const discarded = products + (kWinogradPoints * result_stride);
      spread_weight(frame.data<float>(c.weight), panel, weight, weight_stride,
                    weight + (kWinogradPoints * weight_stride));
      Multiplication m{.row_at = row_at_.data(),
                       .depth_at = depth_at_.data(),
                       .panels = layout_,
                       .result_at = panel_result_at_.data(),
                       .rows = tiles(),
                       .depth = source.channels,
                       .columns = std::min(layout_.width, result.channels - (panel * layout_.width)),
                       .run_step = 1,
                       .prefetches = true};
      for (int64_t point = 0; point < kWinogradPoints; ++point) {
        m.left = inputs + all_tiles_.at(0, point);
        m.right = weight + (point * weight_stride);
        m.result = products + (point * result_stride);
        kernels.multiply(m);
      }
      for_each_tile(frame, result, discarded, 0, tiles(), [&](int64_t i, const Square& pixels) {
        result.transforms.to_output(products + panel_result_at_[i], result_stride,
                                    shifted(result, pixels, panel * layout_.width).data(), m.columns);
      });
    });
  }

  void spread_weight(const float* weight, int64_t panel, float* points, int64_t stride, float* room) const {
    const int64_t per_output = c.weight.shape[1] * c.taps;
    const int64_t first = panel * layout_.width;
    Square square{};
    const std::span taps = std::span(square).first(c.taps);
    for (int64_t tap = 0; tap < c.taps; ++tap) taps[tap] = room + (tap * point_stride(layout_.step));
    const Operand whole{weight, result.channels, source.channels, backwards ? c.taps : per_output,
                        backwards ? per_output : c.taps};
    kernels.pack_taps(whole.part(first, std::min(layout_.width, whole.count - first), 0, whole.depth), taps,
                      layout_.pitch);
    if (backwards) std::ranges::reverse(taps);
    transforms.from_weight(taps.data(), points, stride, layout_.step);
  }

  void convolve(const Frame& frame, int64_t first, int64_t count, const float* weight, float* room) {
    float* const products = room + (kWinogradPoints * source_stride_);
    float* const discarded = products + (kWinogradPoints * result_stride_);
    spread(frame, source, first, count, room, source_stride_);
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
      if (m.depth * m.columns > int64_t{256} * 256) {
        multiply_in_blocks(kernels, m);
      } else {
        kernels.multiply(m);
      }
    }
    for_each_tile(frame, result, discarded, first, count, [&](int64_t i, const Square& pixels) {
      result.transforms.to_output(products + (i * result.channels), result_stride_, pixels.data(), result.channels);
    });
  }

  int64_t tasks_;
  int64_t block_;
  PanelLayout layout_;
  int64_t weight_stride_;
  int64_t source_stride_;
  int64_t result_stride_;
  int64_t task_floats_;
  Slabs all_tiles_;
  std::vector<int64_t> panel_result_at_;
  std::vector<int64_t> row_at_;
  std::vector<int64_t> depth_at_;
  std::vector<int64_t> result_at_;
  const std::byte* shared_ = nullptr;
};

// The weight grows and must be transformed, so there must be tiles enough, and they must be mostly full.
bool pays(const Convolution& c, Precision rival) {
  constexpr int64_t kLeastTiles = 32;
  constexpr int64_t kLargestPoint = int64_t{512} * 512;
  const int64_t kernel = c.axes[1].taps;
  const auto fits = [&](const Convolution::Axis& axis) {
    return axis.taps == kernel && axis.stride == 1 && axis.dilation == 1;
  };
  if (c.groups > 1 || c.input.shape.size() != 4 || !fits(c.axes[1]) || !fits(c.axes[2])) return false;
  if (kernel != 3 && kernel != 5) return false;
  const Extents& result = (c.node.op == Op::ConvolutionInput ? c.input : c.output).shape;
  const int64_t tiles = result[0] * parts_of(result[1], output_side(kernel)) * parts_of(result[2], output_side(kernel));
  const auto [fewest_channels, most_channels] = std::minmax(c.weight.shape[0], c.weight.shape[1]);
  if (rival == Precision::BFloat16) {  // which multiplies twice as fast
    if (tiles <= most_channels || 7 * kWinogradPoints * tiles > 2 * c.taps * c.positions) return false;
  }
  // Smaller tiles need more transforms, which only more channels pay for.
  const int64_t least_channels = std::max(32 / output_side(kernel), winograd_transforms(kernel).lanes);
  return fewest_channels >= least_channels && fewest_channels * most_channels <= kLargestPoint &&
         tiles >= kLeastTiles && 2 * kWinogradPoints * tiles <= c.taps * c.positions;
}

}  // namespace

std::unique_ptr<Kernel> winograd_kernel(const Step& step, ThreadPool& pool, Precision rival) {
  if (!pays(Convolution(step), rival)) return nullptr;
  if (step.is(Op::ConvolutionWeight)) return winograd_weight_kernel(step, pool);
  return std::make_unique<WinogradKernel>(step, pool);
}

}  // namespace bivy::cpu
