#include <cmath>
#include <numeric>

#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

template <typename T>
bool comes_before(T a, T b) {
  if constexpr (std::is_floating_point_v<T>) return a < b || (std::isnan(b) && !std::isnan(a));
  return a < b;
}

// Ties go by position, because std::stable_sort would allocate.
template <typename T>
void sort_positions(const T* keys, std::span<int64_t> positions) {
  std::iota(positions.begin(), positions.end(), int64_t{0});
  std::ranges::sort(positions, [&](int64_t a, int64_t b) {
    return a < b ? !comes_before(keys[b], keys[a]) : comes_before(keys[a], keys[b]);
  });
}

class ArgsortKernel final : public Kernel {
 public:
  ArgsortKernel(const Step& step, ThreadPool& pool) : step_(step), pool_(pool) {}

  void run(const Frame& frame) override {
    constexpr int64_t kWorkPerElement = 32;
    const View& keys = step_.inputs[0];
    const size_t axis = keys.shape.size() - 1;
    const int64_t length = frame.count(keys, axis);
    auto* const positions = frame.data<int64_t>(step_.outputs[0]);
    with_type(keys.dtype, [&]<typename T>(T) {
      in_parts(pool_, frame.count(keys, 0, axis), length * kWorkPerElement, [&](int64_t first, int64_t last) {
        for (int64_t row = first; row < last; ++row) {
          sort_positions(frame.data<T>(keys) + (row * length), std::span(positions + (row * length), length));
        }
      });
    });
  }

 private:
  const Step& step_;
  ThreadPool& pool_;
};

}  // namespace

std::unique_ptr<Kernel> argsort_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<ArgsortKernel>(step, pool);
}

}  // namespace bivy::cpu
