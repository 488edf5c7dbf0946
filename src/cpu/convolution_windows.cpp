#include "cpu/kernels.h"
#include "cpu/product.h"
#include "cpu/windows.h"

namespace bivy::cpu {
namespace {

int64_t tasks_for(const Convolution& c, const ThreadPool& pool) {
  return task_count(c.positions * c.weight.size() / 8, pool);
}

// The output or the input: for each group and phase, windows [pixels, taps * channels] times the packed weight.
class WindowsKernel final : public SharingKernel {
 public:
  WindowsKernel(const Step& step, ThreadPool& pool)
      : c_(step),
        pool_(pool),
        backwards_(step.is(Op::ConvolutionInput)),
        tasks_(tasks_for(c_, pool)),
        windows_(c_, tasks_),
        slices_(parts_of(tasks_, windows_.bunches())),
        outputs_(c_.weight.shape[0] / c_.groups),
        depth_(backwards_ ? outputs_ : c_.weight.shape[1]),
        columns_(backwards_ ? c_.weight.shape[1] : outputs_),
        layout_(kernels_.layout(columns_, c_.taps * depth_)),
        weight_bytes_(whole_lines(c_.groups * layout_.words(columns_) * sizeof(float))) {
    for (const Windows::Phase& phase : windows_.phases())
      taps_.insert(taps_.end(), phase.taps.begin(), phase.taps.end());
  }

  size_t scratch_bytes() const override { return scratch_bytes_once_shared() + weight_bytes_; }
  size_t scratch_bytes_once_shared() const override { return tasks_ * windows_.room_bytes(); }

  void run(const Frame& frame) override {
    std::byte* const own = frame.scratch + scratch_bytes_once_shared();
    if (shared_ == nullptr) {
      const int64_t parts = task_count(4 * c_.weight.size(), pool_);
      pool_.run(parts, [&](int64_t part) { prepare(frame, own, part, parts); });
    }
    const auto* const packed = reinterpret_cast<const float*>(shared_ == nullptr ? own : shared_);
    const View& made = backwards_ ? c_.input : c_.output;
    take_jobs(pool_, tasks_, windows_.bunches() * slices_, [&](int64_t task, int64_t job) {
      std::byte* const room = frame.scratch + (task * windows_.room_bytes());
      if (job == task) windows_.clear(room);
      const int64_t bunch = job / slices_;
      const float* const source = windows_.padded(frame.data<float>(backwards_ ? c_.output : c_.input), bunch, room);
      float* const result = frame.data<float>(made) + (made.size() / made.shape[0] * windows_.first_image(bunch));
      for (int64_t group = 0; group < c_.groups; ++group) {
        multiply(source + (group * depth_), packed + (group * layout_.words(columns_)), result + (group * columns_),
                 job);
      }
    });
  }

  size_t shared_bytes() const override { return weight_bytes_; }

  // The taps go in the order of the phases.
  void prepare(const Frame& frame, std::byte* shared, int64_t part, int64_t parts) const override {
    const float* const weight = frame.data<float>(c_.weight);
    auto* const packed = reinterpret_cast<float*>(shared);
    const int64_t per_output = c_.weight.shape[1] * c_.taps;
    const int64_t taps = std::ssize(taps_);
    for (int64_t i = c_.groups * taps * part / parts; i < c_.groups * taps * (part + 1) / parts; ++i) {
      const Operand tap{weight + (i / taps * outputs_ * per_output) + taps_[i % taps], columns_, depth_,
                        backwards_ ? c_.taps : per_output, backwards_ ? per_output : c_.taps};
      kernels_.pack(tap, packed + (i / taps * layout_.words(columns_)) + (i % taps * depth_ * layout_.pitch), layout_);
    }
  }

  void use(const std::byte* shared) override { shared_ = shared; }

 private:
  void multiply(const float* source, const float* packed, float* result, int64_t job) const {
    for (const Windows::Phase& phase : windows_.phases()) {
      const int64_t rows = windows_.rows_in(job / slices_, phase);
      const int64_t first = rows * (job % slices_) / slices_;
      multiply_in_blocks(kernels_, {.left = source,
                                    .row_at = phase.row_at.data() + first,
                                    .depth_at = phase.depth_at.data(),
                                    .right = packed,
                                    .panels = layout_,
                                    .result = result,
                                    .result_at = phase.result_at.data() + first,
                                    .rows = (rows * ((job % slices_) + 1) / slices_) - first,
                                    .depth = std::ssize(phase.depth_at),
                                    .columns = columns_,
                                    .run_step = depth_ % kDepthRun == 0 ? 1 : 0});
      packed += std::ssize(phase.depth_at) * layout_.pitch;
    }
  }

  PanelKernels kernels_ = panel_kernels(Precision::Float32);
  Convolution c_;
  ThreadPool& pool_;
  bool backwards_;
  int64_t tasks_;
  Windows windows_;
  int64_t slices_;  // of a bunch's rows, when the bunches are too few to go round
  // These three are of one group, and the depth is of one tap.
  int64_t outputs_;
  int64_t depth_;
  int64_t columns_;
  PanelLayout layout_;
  size_t weight_bytes_;
  std::vector<int64_t> taps_;
  const std::byte* shared_ = nullptr;
};

// The weight: for each group, the windows transposed times the output, summed as [taps * channels, outputs]. Tasks
// share out the images of a small weight, each with sums of its own, and the rows of a large one.
class WindowsWeightKernel final : public Kernel {
 public:
  WindowsWeightKernel(const Step& step, ThreadPool& pool)
      : c_(step),
        pool_(pool),
        windows_(c_, tasks_for(c_, pool)),
        sets_(c_.weight.size() > kLargeWeight ? 1 : std::min(tasks_for(c_, pool), windows_.bunches())),
        slices_(tasks_for(c_, pool) / sets_),
        outputs_(c_.weight.shape[0] / c_.groups),
        rows_(c_.taps * c_.weight.shape[1]),
        block_(block_length(std::ssize(windows_.phases()[0].row_at), 256)),
        layout_(kernels_.layout(outputs_, block_)),
        result_at_(multiples(rows_, outputs_)),
        task_bytes_(windows_.room_bytes() + whole_lines(layout_.words(outputs_) * sizeof(float))) {}

  size_t scratch_bytes() const override { return (sets_ * slices_ * task_bytes_) + (sets_ * c_.weight.bytes()); }

  void run(const Frame& frame) override {
    auto* const sums = reinterpret_cast<float*>(frame.scratch + (sets_ * slices_ * task_bytes_));
    pool_.run(sets_ * slices_, [&](int64_t task) {
      const FlushSubnormals flush;
      std::byte* const room = frame.scratch + (task * task_bytes_);
      windows_.clear(room);
      const int64_t set = task / slices_;
      const int64_t first = windows_.bunches() * set / sets_;
      for (int64_t bunch = first; bunch < windows_.bunches() * (set + 1) / sets_; ++bunch) {
        add_bunch(frame, bunch, task % slices_, sums + (set * c_.weight.size()), bunch > first, room);
      }
    });
    for (int64_t set = 1; set < sets_; ++set) {
      std::transform(sums, sums + c_.weight.size(), sums + (set * c_.weight.size()), sums, std::plus());
    }
    turn_round(sums, frame.data<float>(c_.weight));
  }

 private:
  static constexpr int64_t kLargeWeight = int64_t{1} << 16;

  void add_bunch(const Frame& frame, int64_t bunch, int64_t slice, float* sums, bool adds, std::byte* room) const {
    const Windows::Phase& phase = windows_.phases()[0];
    const float* const input = windows_.padded(frame.data<float>(c_.input), bunch, room);
    auto* const packed = reinterpret_cast<float*>(room + windows_.room_bytes());
    const int64_t positions = windows_.rows_in(bunch, phase);
    const int64_t first = rows_ * slice / slices_;
    const Operand output{
        frame.data<float>(c_.output) + (c_.output.size() / c_.output.shape[0] * windows_.first_image(bunch)),
        c_.weight.shape[0], positions, 1, c_.weight.shape[0]};
    for (int64_t group = 0; group < c_.groups; ++group) {
      for (int64_t k = 0; k < positions; k += block_) {
        const int64_t depth = std::min(block_, positions - k);
        kernels_.pack(output.part(group * outputs_, outputs_, k, depth), packed, layout_);
        multiply_in_blocks(kernels_, {.left = input + (group * c_.weight.shape[1]),
                                      .row_at = phase.depth_at.data() + first,
                                      .depth_at = phase.row_at.data() + k,
                                      .right = packed,
                                      .panels = layout_,
                                      .result = sums + (group * rows_ * outputs_),
                                      .result_at = result_at_.data() + first,
                                      .rows = (rows_ * (slice + 1) / slices_) - first,
                                      .depth = depth,
                                      .columns = outputs_,
                                      .adds = adds || k > 0});
      }
    }
  }

  // A line of outputs at a time, so that each line of the sums is read once.
  void turn_round(const float* sums, float* weight) const {
    constexpr int64_t kLine = 16;
    const int64_t channels = c_.weight.shape[1];
    const int64_t lines = parts_of(outputs_, kLine);
    in_parts(pool_, c_.groups * lines, 4 * kLine * rows_, [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        const int64_t start = i % lines * kLine;
        const float* const from = sums + (i / lines * rows_ * outputs_) + start;
        float* const to = weight + (((i / lines * outputs_) + start) * rows_);
        for (int64_t row = 0; row < rows_; ++row) {
          const float* const line = from + (((row % c_.taps * channels) + (row / c_.taps)) * outputs_);
          for (int64_t o = 0; o < std::min(kLine, outputs_ - start); ++o) to[(o * rows_) + row] = line[o];
        }
      }
    });
  }

  PanelKernels kernels_ = panel_kernels(Precision::Float32);
  Convolution c_;
  ThreadPool& pool_;
  Windows windows_;
  int64_t sets_;
  int64_t slices_;
  int64_t outputs_;
  int64_t rows_;
  int64_t block_;
  PanelLayout layout_;
  std::vector<int64_t> result_at_;
  size_t task_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> windows_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<WindowsKernel>(step, pool);
}

std::unique_ptr<Kernel> windows_weight_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<WindowsWeightKernel>(step, pool);
}

}  // namespace bivy::cpu
