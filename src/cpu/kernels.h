#pragma once

#include <algorithm>
#include <memory>
#include <optional>

#include "cpu/backend.h"
#include "cpu/job_queue.h"
#include "cpu/subnormals.h"

namespace bivy::cpu {
namespace onednn {
class Device;
}
class PackedConstants;

/// A kernel that rearranges its second input before it works. In a band, that is done once for all the parts, and
/// for a constant once for all runs.
class SharingKernel : public Kernel {
 public:
  /// 0 if there is nothing to share.
  virtual size_t shared_bytes() const = 0;
  virtual void prepare(const Frame& frame, std::byte* shared, int64_t part, int64_t parts) const = 0;
  /// Kernels for which this is the same prepare one input alike. It is empty if only preparing it can tell.
  virtual Extents arrangement() const { return {}; }
  /// From now on, `run` reads this in place of its second input.
  virtual void use(const std::byte* shared) = 0;
  /// What it needs after that.
  virtual size_t scratch_bytes_once_shared() const { return scratch_bytes(); }
};

std::unique_ptr<Kernel> loop_kernel(const Step& step, ThreadPool& pool);
/// `compile` makes its steps' kernels, for one thread.
std::unique_ptr<Kernel> band_kernel(const Step& step, ThreadPool& pool, PackedConstants& constants,
                                    const std::function<std::unique_ptr<Kernel>(const Step&)>& compile);
/// For Pad and Concat.
std::unique_ptr<Kernel> joining_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> take_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> scatter_kernel(const Step& step, ThreadPool& pool);
/// For TakeSum and ScatterSum.
std::unique_ptr<Kernel> bag_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> row_update_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> unique_kernel(const Step& step);
std::unique_ptr<Kernel> argsort_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> lstsq_kernel(const Step& step, ThreadPool& pool);
/// Whether `matmul_kernel` could take this operand narrow: each even element and its neighbour make a word.
bool lies_in_pairs(const View& matrices);
/// Whether `convolution_kernel` could read or write these narrow.
bool may_have_narrow_images(const Step& convolution, const View& images);
// These take no empty tensor.
std::unique_ptr<SharingKernel> matmul_kernel(const Step& step, ThreadPool& pool, Precision precision);
std::unique_ptr<Kernel> onednn_matmul_kernel(const Step& step, const onednn::Device& device);
std::unique_ptr<Kernel> convolution_kernel(const Step& step, const onednn::Device& device, Precision precision,
                                           bool prefers_onednn);

/// Whether a stack of matrices is dense once each of them is transposed.
bool is_transposed(const View& view);

/// How many parts of `length` it takes to cover `total`.
constexpr int64_t parts_of(int64_t total, int64_t length) { return (total + length - 1) / length; }

/// Rounds up to cache lines.
constexpr size_t whole_lines(size_t bytes) { return (bytes + 63) / 64 * 64; }

/// How many threads are worth waking for about `work` simple operations on elements.
inline int64_t task_count(int64_t work, const ThreadPool& pool) {
  constexpr int64_t kLeastWork = 32768;
  return std::clamp<int64_t>(work / kLeastWork, 1, pool.size());
}

/// Calls `body(first, last)` on even parts of [0, count), where each item costs `work`.
template <typename Body>
void in_parts(ThreadPool& pool, int64_t count, int64_t work, const Body& body) {
  const int64_t tasks = task_count(count * work, pool);
  pool.run(tasks, [&](int64_t task) { body(count * task / tasks, count * (task + 1) / tasks); });
}

/// Calls `body(task, job)` for each job, on any task: see JobQueue. So no sum may run from one job into another.
/// A task calls `start(task)` before its first job.
template <typename Start, typename Body>
void take_jobs(ThreadPool& pool, int64_t tasks, int64_t jobs, const Start& start, const Body& body) {
  tasks = std::min(tasks, jobs);
  JobQueue queue(tasks, jobs);
  pool.run(tasks, [&](int64_t task) {
    const FlushSubnormals flush;
    std::optional<int64_t> job = queue.take(task);
    if (job) start(task);
    for (; job; job = queue.take(task)) body(task, *job);
  });
}

template <typename Body>
void take_jobs(ThreadPool& pool, int64_t tasks, int64_t jobs, const Body& body) {
  take_jobs(pool, tasks, jobs, [](int64_t /*task*/) {}, body);
}

}  // namespace bivy::cpu
