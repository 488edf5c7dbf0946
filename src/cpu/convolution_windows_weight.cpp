// The weight's gradient: for each group, the windows transposed times the output. It is summed as [channels * taps,
// outputs], and then turned round.
#include "cpu/kernels.h"
#include "cpu/product.h"
#include "cpu/windows.h"

namespace bivy::cpu {
namespace {

// A job sums one cell, of some channels and outputs, over one set of images. A small weight has a set for each task. A
// large one has a single set, and cells that stay in the cache until they have been turned.
class WindowsWeightKernel final : public Kernel {
 public:
  WindowsWeightKernel(const Step& step, ThreadPool& pool, Precision precision)
      : products_(panel_kernels(precision)),
        c_(step),
        pool_(pool),
        tasks_(c_.tasks(pool)),
        is_large_(c_.weight.size() > kLargeWeight),
        windows_(c_, is_large_ ? 1 : tasks_, kernels_),
        sets_(is_large_ ? 1 : std::min(tasks_, windows_.bunches())),
        channels_(c_.weight.shape[1]),
        outputs_(c_.weight.shape[0] / c_.groups),
        cell_outputs_(std::min(outputs_, is_large_ ? kMostCellOutputs : outputs_)),
        across_(parts_of(outputs_, cell_outputs_)),
        cell_channels_(choose_cell_channels()),
        cells_(across_ * parts_of(channels_, cell_channels_)),
        group_floats_(cell_channels_ * c_.taps * cell_outputs_),
        layout_(kernels_.layout(cell_outputs_, kMostDepth)),
        task_bytes_(windows_.room_bytes() + whole_lines(layout_.words(cell_outputs_) * sizeof(float))) {
    for (int64_t first = 0; first < channels_; first += cell_channels_) {
      for (const Windows::Phase& phase : windows_.phases()) rows_.push_back(rows_of(phase, first));
    }
  }

  size_t scratch_bytes() const override {
    return (tasks_ * task_bytes_) + ((sets_ == 1 ? tasks_ : sets_ * cells_) * cell_floats() * sizeof(float));
  }

  void run(const Frame& frame) override {
    auto* const all_sums = reinterpret_cast<float*>(frame.scratch + (tasks_ * task_bytes_));
    // No phase writes the sums of a tap that never leaves the padding.
    const auto clear_sums = [&](int64_t set) {
      if (windows_.goes_by_tap()) std::fill_n(all_sums + (set * cell_floats()), cell_floats(), 0.F);
    };
    const auto start = [&](int64_t task) {
      windows_.clear(frame.scratch + (task * task_bytes_));
      if (sets_ == 1) clear_sums(task);
    };
    take_jobs(pool_, tasks_, cells_ * sets_, start, [&](int64_t task, int64_t job) {
      std::byte* const room = frame.scratch + (task * task_bytes_);
      float* const sums = all_sums + ((sets_ == 1 ? task : job) * cell_floats());
      if (sets_ > 1) clear_sums(job);
      const int64_t first = windows_.bunches() * (job % sets_) / sets_;
      for (int64_t bunch = first; bunch < windows_.bunches() * ((job % sets_) + 1) / sets_; ++bunch) {
        add_bunch(frame, bunch, cell_at(job / sets_), sums, bunch > first, room);
      }
      if (sets_ == 1) turn_round(sums, cell_at(job), frame.data<float>(c_.weight));
    });
    for (int64_t cell = 0; sets_ > 1 && cell < cells_; ++cell) {
      float* const sums = all_sums + (cell * sets_ * cell_floats());
      for (int64_t set = 1; set < sets_; ++set) {
        std::transform(sums, sums + cell_floats(), sums + (set * cell_floats()), sums, std::plus());
      }
      turn_round(sums, cell_at(cell), frame.data<float>(c_.weight));
    }
  }

 private:
  static constexpr int64_t kLargeWeight = int64_t{1} << 16;
  static constexpr int64_t kMostCellOutputs = 64;
  static constexpr int64_t kMostCellFloats = int64_t{96} << 10;
  static constexpr int64_t kMostDepth = 256;

  struct Cell {
    int64_t slice, first_output, outputs;
  };
  // Of one phase, for a cell's channels: where each row lies in a window, and where in the sums.
  struct Rows {
    std::vector<int64_t> in_window;
    std::vector<int64_t> in_sums;
  };

  int64_t choose_cell_channels() const {
    const int64_t to_go_round = parts_of(channels_, parts_of(tasks_ / sets_, across_));
    return block_length(channels_, std::clamp<int64_t>(kMostCellFloats / (c_.taps * cell_outputs_), 1, to_go_round));
  }

  int64_t cell_floats() const { return c_.groups * group_floats_; }

  Cell cell_at(int64_t number) const {
    const int64_t first = number % across_ * cell_outputs_;
    return {number / across_, first, std::min(cell_outputs_, outputs_ - first)};
  }

  Rows rows_of(const Windows::Phase& phase, int64_t first) const {
    Rows rows;
    for (int64_t i = 0; i < std::ssize(phase.taps); ++i) {
      for (int64_t channel = first; channel < std::min(channels_, first + cell_channels_); ++channel) {
        rows.in_window.push_back(phase.depth_at[(i * channels_) + channel]);
        rows.in_sums.push_back((((channel - first) * c_.taps) + phase.taps[i]) * cell_outputs_);
      }
    }
    return rows;
  }

  // A run of evenly spaced pixels at a time.
  void pack_pixels(const Frame& frame, int64_t at, std::span<const int64_t> places, int64_t outputs,
                   float* packed) const {
    for (size_t first = 0, end = 1; first < places.size(); first = end++) {
      const int64_t step = end < places.size() ? places[end] - places[first] : 0;
      while (end < places.size() && places[end] - places[end - 1] == step) ++end;
      const Operand all{frame.data<float>(c_.output), c_.output.size(), 1, 1, step, c_.output.narrow};
      kernels_.pack(all.part(at + places[first], outputs, 0, static_cast<int64_t>(end - first)),
                    packed + (first * layout_.pitch), layout_);
    }
  }

  void add_bunch(const Frame& frame, int64_t bunch, const Cell& cell, float* sums, bool adds, std::byte* room) const {
    const float* const input = windows_.padded(frame, bunch, room);
    const int64_t output = c_.output.size() / c_.output.shape[0] * windows_.first_image(bunch);
    auto* const packed = reinterpret_cast<float*>(room + windows_.room_bytes());
    for (size_t number = cell.slice * windows_.phases().size(); const Windows::Phase& phase : windows_.phases()) {
      const Rows& rows = rows_[number++];
      const int64_t pixels = windows_.rows_in(bunch, phase);
      const int64_t block = block_length(pixels, kMostDepth);
      for (int64_t group = 0; group < c_.groups; ++group) {
        for (int64_t k = 0; k < pixels; k += block) {
          const int64_t depth = std::min(block, pixels - k);
          pack_pixels(frame, output + (group * outputs_) + cell.first_output,
                      std::span(phase.result_at).subspan(k, depth), cell.outputs, packed);
          multiply_in_blocks(products_, {.left = input + (group * channels_),
                                         .row_at = rows.in_window.data(),
                                         .depth_at = phase.row_at.data() + k,
                                         .right = packed,
                                         .panels = layout_,
                                         .result = sums + (group * group_floats_),
                                         .result_at = rows.in_sums.data(),
                                         .rows = std::ssize(rows.in_window),
                                         .depth = depth,
                                         .columns = cell.outputs,
                                         .adds = adds || k > 0});
        }
      }
    }
  }

  // A few outputs at a time, so that the weight is written as a few streams.
  void turn_round(const float* sums, const Cell& cell, float* weight) const {
    constexpr int64_t kStreams = 8;
    const int64_t first = cell.slice * cell_channels_;
    const int64_t per_output = channels_ * c_.taps;
    for (int64_t group = 0; group < c_.groups; ++group) {
      const Operand all{sums + (group * group_floats_), std::min(cell_channels_, channels_ - first) * c_.taps,
                        cell.outputs, cell_outputs_, 1};
      for (int64_t o = 0; o < cell.outputs; o += kStreams) {
        transpose(all.part(0, all.count, o, std::min(kStreams, cell.outputs - o)),
                  weight + (((group * outputs_) + cell.first_output + o) * per_output) + (first * c_.taps), per_output);
      }
    }
  }

  // Where the products are in bfloat16 the operands are words already, which these move unchanged.
  PanelKernels kernels_ = panel_kernels(Precision::Float32);
  PanelKernels products_;
  Convolution c_;
  ThreadPool& pool_;
  int64_t tasks_;
  bool is_large_;
  Windows windows_;
  int64_t sets_;
  // These two are of one group.
  int64_t channels_;
  int64_t outputs_;
  int64_t cell_outputs_;
  int64_t across_;
  int64_t cell_channels_;
  int64_t cells_;
  int64_t group_floats_;
  PanelLayout layout_;
  size_t task_bytes_;
  // For each slice of the channels, and then each phase.
  std::vector<Rows> rows_;
};

// The gradient is a sum over images. So in bfloat16 a word holds the same element of two, and there are half as many.
class PairedImagesKernel final : public Kernel {
 public:
  PairedImagesKernel(const Step& step, ThreadPool& pool)
      : step_(step), pool_(pool), paired_(with_half_the_images(step)), inner_(paired_, pool, Precision::BFloat16) {}

  size_t scratch_bytes() const override { return bytes_of(0) + bytes_of(1) + inner_.scratch_bytes(); }

  void run(const Frame& frame) override {
    std::array buffers = {frame.scratch, frame.scratch + bytes_of(0), frame.data(step_.outputs[0])};
    for (const int i : {0, 1}) pair_up(frame, step_.inputs[i], reinterpret_cast<float*>(buffers.at(i)));
    inner_.run({buffers, {}, buffers[1] + bytes_of(1)});
  }

 private:
  static Step with_half_the_images(Step step) {
    for (const int i : {0, 1}) {
      View& view = step.inputs[i];
      view.shape[0] = parts_of(view.shape[0], 2);
      view = {i, view.dtype, view.shape, view.strides};
    }
    step.outputs[0] = {2, DType::Float32, step.outputs[0].shape, step.outputs[0].strides};
    return step;
  }

  size_t bytes_of(int input) const { return whole_lines(paired_.inputs[input].bytes()); }

  void pair_up(const Frame& frame, const View& images, float* words) const {
    const int64_t length = images.size() / images.shape[0];
    const Operand all{frame.data<float>(images), length, images.shape[0], 1, length, images.narrow};
    in_parts(pool_, parts_of(all.depth, 2), 2 * length, [&](int64_t first, int64_t last) {
      for (int64_t pair = first; pair < last; ++pair) {
        pair_floats(all.part(0, length, 2 * pair, std::min<int64_t>(2, all.depth - (2 * pair))),
                    words + (pair * length));
      }
    });
  }

  const Step& step_;
  ThreadPool& pool_;
  Step paired_;
  WindowsWeightKernel inner_;
};

}  // namespace

std::unique_ptr<Kernel> windows_weight_kernel(const Step& step, ThreadPool& pool, Precision precision) {
  if (precision == Precision::BFloat16) return std::make_unique<PairedImagesKernel>(step, pool);
  return std::make_unique<WindowsWeightKernel>(step, pool, precision);
}

}  // namespace bivy::cpu
