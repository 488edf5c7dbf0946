#include <utility>

#include "base/range.h"
#include "cpu/kernels.h"
#include "cpu/narrow.h"
#include "cpu/product.h"
#include "cpu/windows.h"

namespace bivy::cpu {
namespace {

// The output or the input: for each group and phase, windows [pixels, taps * channels] times the packed weight.
class WindowsKernel final : public SharingKernel {
 public:
  WindowsKernel(const Step& step, ThreadPool& pool, Precision precision)
      : kernels_(panel_kernels(precision)),
        c_(step),
        pool_(pool),
        backwards_(step.is(Op::ConvolutionInput)),
        tasks_(c_.tasks(pool)),
        windows_(c_, tasks_, kernels_),
        outputs_(c_.weight.shape[0] / c_.groups),
        depth_(kernels_.words_in(backwards_ ? outputs_ : c_.weight.shape[1])),
        columns_(backwards_ ? c_.weight.shape[1] : outputs_),
        layout_(kernels_.layout(columns_, c_.taps * depth_)),
        weight_bytes_(whole_lines(c_.groups * layout_.words(columns_) * sizeof(float))),
        slices_(std::min(parts_of(tasks_, windows_.bunches()), windows_.goes_by_tap() ? panels() : tasks_)),
        image_floats_(made().size() / made().shape[0]),
        sums_bytes_(whole_lines(made().narrow ? windows_.images_in(0) * image_floats_ * sizeof(float) : 0)),
        tap_at_(c_.taps, kUnused) {
    int64_t at = 0;
    for (const Windows::Phase& phase : windows_.phases()) {
      for (const int64_t tap : phase.taps) tap_at_[tap] = std::exchange(at, at + (depth_ * layout_.pitch));
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_once_shared() + weight_bytes_; }
  size_t scratch_bytes_once_shared() const override {
    return (tasks_ * windows_.room_bytes()) + (std::min(tasks_, windows_.bunches()) * sums_bytes_);
  }

  void run(const Frame& frame) override {
    std::byte* const own = frame.scratch + scratch_bytes_once_shared();
    if (shared_ == nullptr) {
      const int64_t parts = task_count(4 * c_.weight.size(), pool_);
      pool_.run(parts, [&](int64_t part) { prepare(frame, own, part, parts); });
    }
    const auto* const packed = reinterpret_cast<const float*>(shared_ == nullptr ? own : shared_);
    const auto room_of = [&](int64_t task) { return frame.scratch + (task * windows_.room_bytes()); };
    const auto start = [&](int64_t task) { windows_.clear(room_of(task)); };
    take_jobs(pool_, tasks_, windows_.bunches() * slices_, start, [&](int64_t task, int64_t job) {
      std::byte* const room = room_of(task);
      const int64_t bunch = job / slices_;
      const float* const source = windows_.padded(frame, bunch, room);
      const int64_t first = image_floats_ * windows_.first_image(bunch);
      std::byte* const sums = room_of(tasks_) + ((windows_.bunches() < tasks_ ? bunch : task) * sums_bytes_);
      float* const result = made().narrow ? reinterpret_cast<float*>(sums) : frame.data<float>(made()) + first;
      for (int64_t group = 0; group < c_.groups; ++group) {
        multiply(source + (group * depth_), packed + (group * layout_.words(columns_)), result + (group * columns_),
                 job);
      }
      if (made().narrow) round_result(result, frame.data<BFloat16>(made()) + first, job);
    });
  }

  size_t shared_bytes() const override { return weight_bytes_; }

  // The taps go in the order of the phases.
  void prepare(const Frame& frame, std::byte* shared, int64_t part, int64_t parts) const override {
    const int64_t per_output = c_.weight.shape[1] * c_.taps;
    const int64_t jobs = c_.groups * panels();
    for (int64_t job = jobs * part / parts; job < jobs * (part + 1) / parts; ++job) {
      const int64_t first = job % panels() * layout_.width;
      const Operand group{frame.data<float>(c_.weight) + (job / panels() * outputs_ * per_output), columns_,
                          depth_ * kernels_.floats_per_word, backwards_ ? c_.taps : per_output,
                          backwards_ ? per_output : c_.taps};
      pack_panel(group.part(first, std::min(layout_.width, columns_ - first), 0, group.depth),
                 reinterpret_cast<float*>(shared) + (job * layout_.step));
    }
  }

  void use(const std::byte* shared) override { shared_ = shared; }

 private:
  static constexpr int64_t kUnused = -1;

  const View& made() const { return backwards_ ? c_.input : c_.output; }
  int64_t panels() const { return parts_of(columns_, layout_.width); }

  void pack_panel(Operand weight, float* panel) const {
    std::array<float*, 64> places{};
    for (int64_t first = 0; first < c_.taps; first += std::ssize(places), weight.data += places.size()) {
      const int64_t count = std::min(std::ssize(places), c_.taps - first);
      std::ranges::transform(std::span(tap_at_).subspan(first, count), places.begin(),
                             [&](int64_t at) { return at == kUnused ? nullptr : panel + at; });
      kernels_.pack_taps(weight, std::span(places).first(count), layout_.pitch);
    }
  }

  // Phases that add up may meet in any row, so a job has some of their columns. Of other phases it has some rows.
  Range columns_of(int64_t job) const {
    if (!windows_.goes_by_tap()) return {0, columns_};
    const Range own = share_of(panels(), job % slices_, slices_);
    return {own.begin * layout_.width, std::min(columns_, own.end * layout_.width)};
  }

  Range rows_of(int64_t job, const Windows::Phase& phase) const {
    const int64_t rows = windows_.rows_in(job / slices_, phase);
    return windows_.goes_by_tap() ? Range{0, rows} : share_of(rows, job % slices_, slices_);
  }

  int64_t floats_of(int64_t job) const { return image_floats_ * windows_.images_in(job / slices_); }

  void multiply(const float* source, const float* packed, float* result, int64_t job) const {
    const bool adds = windows_.goes_by_tap();
    const Range columns = columns_of(job);
    packed += layout_.words(columns.begin);
    result += columns.begin;
    for (int64_t at = 0; adds && at < floats_of(job); at += made().shape.back()) {
      std::fill_n(result + at, columns.size(), 0.F);
    }
    for (const Windows::Phase& phase : windows_.phases()) {
      const Range rows = rows_of(job, phase);
      multiply_in_blocks(kernels_, {.left = source,
                                    .row_at = phase.row_at.data() + rows.begin,
                                    .depth_at = phase.depth_at.data(),
                                    .right = packed,
                                    .panels = layout_,
                                    .result = result,
                                    .result_at = phase.result_at.data() + rows.begin,
                                    .rows = rows.size(),
                                    .depth = std::ssize(phase.depth_at),
                                    .columns = columns.size(),
                                    .run_step = depth_ % kDepthRun == 0 ? 1 : 0,
                                    .adds = adds});
      packed += std::ssize(phase.depth_at) * layout_.pitch;
    }
  }

  // A narrow result has one group.
  void round_result(const float* sums, BFloat16* result, int64_t job) const {
    const Range columns = columns_of(job);
    const auto round_pixel = [&](int64_t at) {
      convert(sums + at + columns.begin, columns.size(), result + at + columns.begin);
    };
    if (slices_ == 1) {
      convert(sums, floats_of(job), result);
    } else if (windows_.goes_by_tap()) {
      for (int64_t at = 0; at < floats_of(job); at += columns_) round_pixel(at);
    } else {
      for (const Windows::Phase& phase : windows_.phases()) {
        const Range rows = rows_of(job, phase);
        std::ranges::for_each(std::span(phase.result_at).subspan(rows.begin, rows.size()), round_pixel);
      }
    }
  }

  PanelKernels kernels_;
  Convolution c_;
  ThreadPool& pool_;
  bool backwards_;
  int64_t tasks_;
  Windows windows_;
  // These three are of one group, and the depth is in words of one tap.
  int64_t outputs_;
  int64_t depth_;
  int64_t columns_;
  PanelLayout layout_;
  size_t weight_bytes_;
  int64_t slices_;               // of a bunch, when the bunches are too few to go round
  int64_t image_floats_;         // of the result
  size_t sums_bytes_;            // of a bunch of a narrow result, before it is rounded
  std::vector<int64_t> tap_at_;  // in a panel
  const std::byte* shared_ = nullptr;
};

}  // namespace

std::unique_ptr<Kernel> windows_kernel(const Step& step, ThreadPool& pool, Precision precision) {
  return std::make_unique<WindowsKernel>(step, pool, precision);
}

}  // namespace bivy::cpu
