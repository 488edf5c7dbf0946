#pragma once

#include <algorithm>
#include <memory>

#include "base/thread_pool.h"
#include "compile/backend.h"

namespace bivy::cpu {
namespace onednn {
class Device;
}

std::unique_ptr<Kernel> loop_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> pad_kernel(const Step& step);
std::unique_ptr<Kernel> concat_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> take_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> scatter_kernel(const Step& step, ThreadPool& pool);
std::unique_ptr<Kernel> unique_kernel(const Step& step);
std::unique_ptr<Kernel> argsort_kernel(const Step& step, ThreadPool& pool);
// These two take no empty tensor.
std::unique_ptr<Kernel> matmul_kernel(const Step& step, const onednn::Device& device);
std::unique_ptr<Kernel> convolution_kernel(const Step& step, const onednn::Device& device);

/// Whether a stack of matrices is dense once each of them is transposed.
bool is_transposed(const View& view);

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

}  // namespace bivy::cpu
