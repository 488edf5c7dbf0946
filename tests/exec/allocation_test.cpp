#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <new>

#include "exec/machine.h"

// This file replaces the allocators of the whole test program, oneDNN's calls included, to count what they give.
namespace {

// oneDNN keeps a call's arguments in a small map. Tensors and scratch memory are larger than this.
[[maybe_unused]] constexpr size_t kBookkeepingBytes = 1024;
std::atomic<int64_t> tensor_allocations = 0;

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
extern "C" [[gnu::visibility("default")]] int posix_memalign(void** memory, size_t alignment, size_t bytes) noexcept {
  ++tensor_allocations;
  *memory = std::aligned_alloc(alignment, (bytes + alignment - 1) / alignment * alignment);
  return *memory == nullptr ? ENOMEM : 0;
}

#ifndef __SANITIZE_ADDRESS__  // which needs its own
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
void* operator new(size_t bytes) {
  if (bytes > kBookkeepingBytes) ++tensor_allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#endif

namespace bivy::testing {
namespace {

TEST(Memory, ASteadyStepAllocatesNoTensorMemory) {
  if ((hwy::SupportedTargets() & HWY_AVX2) == 0)
    GTEST_SKIP() << "oneDNN's products for older CPUs allocate their own buffers";
  const SmallModel model;
  Machine machine(model.graph, 2);
  exec::Function step({model.loss}, {model.update}, machine.environment());
  const TensorMap full = SmallModel::batch(1024);
  const TensorMap last = SmallModel::batch(77);
  const auto allocations_in_an_epoch = [&] {
    const int64_t before = tensor_allocations;
    for (const TensorMap* batch : {&full, &full, &last}) step.run(*batch);
    return tensor_allocations - before;
  };
  EXPECT_GT(allocations_in_an_epoch(), 0);
  EXPECT_EQ(allocations_in_an_epoch(), 0);
}

}  // namespace
}  // namespace bivy::testing
