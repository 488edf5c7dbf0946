#include <Eigen/QR>

#include <limits>

#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

using RowMajor = Eigen::Matrix<float, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// In double precision. What is smaller than the inputs' own rounding does not count towards the rank.
void solve(const Eigen::MatrixXd& a, const Eigen::MatrixXd& b, Eigen::Map<RowMajor> x) {
  if (a.size() == 0 || !a.allFinite()) {
    x.setConstant(a.size() == 0 ? 0 : std::numeric_limits<float>::quiet_NaN());
    return;
  }
  Eigen::CompleteOrthogonalDecomposition<Eigen::MatrixXd> factors;
  factors.setThreshold(static_cast<double>(std::min(a.rows(), a.cols())) * std::numeric_limits<float>::epsilon());
  x = factors.compute(a).solve(b).cast<float>();
}

class LstsqKernel final : public Kernel {
 public:
  LstsqKernel(const Step& step, ThreadPool& pool) : step_(step), pool_(pool) {}

  void run(const Frame& frame) override {
    const Extents& shape = step_.inputs[0].shape;
    const int64_t rows = shape[shape.size() - 2];
    const int64_t unknowns = shape.back();
    const int64_t sides = step_.inputs[1].shape.back();
    const auto matrix = [&](const View& stack, int64_t i, int64_t height, int64_t width) {
      return Eigen::Map<RowMajor>(frame.data<float>(stack) + (i * height * width), height, width);
    };
    const int64_t count = step_.outputs[0].size() == 0 ? 0 : frame.count(step_.inputs[0], 0, shape.size() - 2);
    in_parts(pool_, count, rows * unknowns * (unknowns + sides), [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) {
        solve(matrix(step_.inputs[0], i, rows, unknowns).cast<double>(),
              matrix(step_.inputs[1], i, rows, sides).cast<double>(), matrix(step_.outputs[0], i, unknowns, sides));
      }
    });
  }

 private:
  const Step& step_;
  ThreadPool& pool_;
};

}  // namespace

std::unique_ptr<Kernel> lstsq_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<LstsqKernel>(step, pool);
}

}  // namespace bivy::cpu
