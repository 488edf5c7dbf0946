#include "cpu/kernels.h"
#include "cpu/rows.h"

namespace bivy::cpu {
namespace {

// Copies a few rows of each table to scratch memory, runs the loop on them there, and copies them back.
class RowUpdateKernel final : public Kernel {
 public:
  RowUpdateKernel(const Step& step, ThreadPool& pool)
      : step_(step),
        pool_(pool),
        tables_(step.outputs.size()),
        width_(element_count(std::span(step.outputs[0].shape).subspan(1))),
        rows_(std::max<int64_t>(1, kElementsAtOnce / std::max<int64_t>(width_, 1))),
        rows_at_(whole_lines(step.inputs.size() * sizeof(std::byte*))),
        rows_bytes_(whole_lines(rows_ * width_ * sizeof(int64_t)) + 64),
        inner_{.work = std::get<RowUpdate>(step.work).loop} {
    for (int i = 0; i + 1 < std::ssize(step.inputs); ++i) {
      View& view = inner_.inputs.emplace_back(step.inputs[i]);
      view.buffer = i;
      view.offset = 0;
      view.shape[0] = rows_;
      view.live = LiveLength();
    }
    inner_.outputs.assign(inner_.inputs.begin(), inner_.inputs.begin() + tables_);
    loop_ = loop_kernel(inner_, alone_);
    task_bytes_ = rows_at_ + (tables_ * rows_bytes_) + whole_lines(loop_->scratch_bytes());
  }

  size_t scratch_bytes() const override { return pool_.size() * task_bytes_; }

  void run(const Frame& frame) override {
    const auto fewer_rows = [](const View& a, const View& b) { return a.shape[0] < b.shape[0]; };
    const int64_t shortest = std::ranges::min_element(step_.outputs, fewer_rows)->shape[0];
    with_checked_ids(frame, step_.inputs.back(), shortest, step_.scope, [&](const auto* ids) {
      for (size_t i = 0; i < tables_; ++i) {
        const std::span<std::byte> old = frame.bytes(step_.inputs[i]);
        if (old.data() != frame.data(step_.outputs[i])) std::ranges::copy(old, frame.data(step_.outputs[i]));
      }
      const int64_t count = frame.count(step_.inputs.back());
      const int64_t tasks = task_count(count * width_ * 16, pool_);
      const int64_t jobs = tasks == 1 ? 1 : 4 * tasks;
      take_jobs(pool_, tasks, jobs, [&](int64_t task, int64_t job) {
        const int64_t end = count * (job + 1) / jobs;
        for (int64_t first = count * job / jobs; first < end; first += rows_) {
          update(frame, std::span(ids, end), first, frame.scratch + (task * task_bytes_));
        }
      });
    });
  }

 private:
  static constexpr int64_t kElementsAtOnce = 1024;

  // Each row that it copies asks for one of the next lot, which arrives while the loop runs.
  template <typename Id>
  void update(const Frame& frame, std::span<const Id> ids, int64_t first, std::byte* room) const {
    int64_t count = std::min(rows_, std::ssize(ids) - first);
    const std::span buffers(reinterpret_cast<std::byte**>(room), inner_.inputs.size());
    for (size_t i = 0; i < buffers.size(); ++i) {
      const View& view = step_.inputs[i];
      buffers[i] = i < tables_ ? room + rows_at_ + (i * rows_bytes_)
                               : frame.data(view) + (first * view.strides[0] * size_of(view.dtype));
    }
    const auto for_each_row = [&](const auto& visit) {
      for (size_t i = 0; i < tables_; ++i) {
        std::byte* const table = frame.data(step_.outputs[i]);
        const int64_t bytes = width_ * size_of(step_.outputs[i].dtype);
        for (int64_t row = 0; row < count; ++row) visit(table, first + row, buffers[i] + (row * bytes), bytes);
      }
    };
    for_each_row([&](std::byte* table, int64_t at, std::byte* copy, int64_t bytes) {
      prefetch_row(table + (ids[std::min(at + rows_, std::ssize(ids) - 1)] * bytes), bytes);
      copy_row(table + (ids[at] * bytes), bytes, copy);
    });
    loop_->run({buffers, {&count, 1}, room + rows_at_ + (tables_ * rows_bytes_)});
    for_each_row([&](std::byte* table, int64_t at, std::byte* copy, int64_t bytes) {
      copy_row(copy, bytes, table + (ids[at] * bytes));
    });
  }

  const Step& step_;
  ThreadPool& pool_;
  size_t tables_;
  int64_t width_;
  int64_t rows_;
  // A task's scratch holds its buffers' addresses, the copies of the rows, and the loop's scratch.
  size_t rows_at_;
  size_t rows_bytes_;
  size_t task_bytes_ = 0;
  Step inner_;
  ThreadPool alone_{1};
  std::unique_ptr<Kernel> loop_;
};

}  // namespace

std::unique_ptr<Kernel> row_update_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<RowUpdateKernel>(step, pool);
}

}  // namespace bivy::cpu
