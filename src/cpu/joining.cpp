// Kernels that put parts into a larger whole.
#include "cpu/kernels.h"
#include "cpu/strided.h"

namespace bivy::cpu {
namespace {

class PadKernel final : public Kernel {
 public:
  explicit PadKernel(const Step& step)
      : step_(step),
        window_(rearrange(step.outputs[0], std::get<Node>(step.work), step.inputs[0].shape).value_or(View())),
        runs_(runs_of(window_)) {}

  void run(const Frame& frame) override {
    std::ranges::fill(frame.bytes(step_.outputs[0]), std::byte{0});
    with_type(window_.dtype, [&]<typename T>(T) {
      const T* in = frame.data<T>(step_.inputs[0]);
      T* const out = frame.data<T>(window_);
      for_each_stretch(runs_, 0, frame.count(window_), [&](int64_t offset, int64_t length) {
        if (runs_[0].stride == 1) {
          std::copy_n(in, length, out + offset);
        } else {
          for (int64_t i = 0; i < length; ++i) out[offset + (i * runs_[0].stride)] = in[i];
        }
        in += length;
      });
    });
  }

 private:
  const Step& step_;
  View window_;
  std::vector<Run> runs_;
};

class ConcatKernel final : public Kernel {
 public:
  ConcatKernel(const Step& step, ThreadPool& pool)
      : step_(step), pool_(pool), axis_(std::get<Node>(step.work).get<int64_t>("axis")) {}

  void run(const Frame& frame) override {
    const View& whole = step_.outputs[0];
    const size_t element = size_of(whole.dtype);
    const int64_t row_length = frame.count(whole, axis_);
    in_parts(pool_, frame.count(whole, 0, axis_), row_length, [&](int64_t first, int64_t last) {
      std::byte* column = frame.data(whole);
      for (const View& part : step_.inputs) {
        const size_t bytes = frame.count(part, axis_) * element;
        for (int64_t row = first; row < last; ++row) {
          std::copy_n(frame.data(part) + (row * bytes), bytes, column + (row * row_length * element));
        }
        column += bytes;
      }
    });
  }

 private:
  const Step& step_;
  ThreadPool& pool_;
  size_t axis_;
};

}  // namespace

std::unique_ptr<Kernel> pad_kernel(const Step& step) { return std::make_unique<PadKernel>(step); }

std::unique_ptr<Kernel> concat_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<ConcatKernel>(step, pool);
}

}  // namespace bivy::cpu
