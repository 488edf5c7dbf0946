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
constexpr size_t kBookkeepingBytes = 1024;
std::atomic<size_t> bookkeeping_bytes = kBookkeepingBytes;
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
  if (bytes > bookkeeping_bytes) ++tensor_allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
#endif

namespace bivy::testing {
namespace {

class Memory : public ::testing::Test {
 protected:
  void SetUp() override {
    bookkeeping_bytes = kBookkeepingBytes;
    if ((hwy::SupportedTargets() & HWY_AVX2) == 0)
      GTEST_SKIP() << "oneDNN's products for older CPUs allocate their own buffers";
  }

  static void expect_steady(const Value& loss, const Value& update, const TensorMap& full, const TensorMap& last) {
    Machine machine(loss.graph(), 2);
    exec::Function step({loss}, {update}, machine.environment());
    const auto allocations_in_an_epoch = [&] {
      const int64_t before = tensor_allocations;
      for (const TensorMap* batch : {&full, &full, &last}) step.run(*batch);
      return tensor_allocations - before;
    };
    EXPECT_GT(allocations_in_an_epoch(), 0);
    EXPECT_EQ(allocations_in_an_epoch(), 0);
  }
};

TEST_F(Memory, ASteadyStepAllocatesNoTensorMemory) {
  const SmallModel model;
  expect_steady(model.loss, model.update, SmallModel::batch(1024), SmallModel::batch(77));
}

TEST_F(Memory, NorDoConvolutions) {
  bookkeeping_bytes = 4096;  // oneDNN's convolutions hand their threads closures of up to 2.5 KB
  const Graph graph;
  Value x = graph.input("x", {kBatch, 12, 12, 3});
  const auto layer = [&](const Extents& weight, const ops::Window& window, int64_t groups) {
    x = ops::convolution(x, graph.variable({"w" + std::to_string(graph.size()), weight, init::Uniform{}}), window,
                         groups);
  };
  layer({16, 3, 3, 3}, {.before = {1, 1}, .after = {1, 1}}, 1);
  layer({16, 1, 3, 3}, {}, 16);
  layer({32, 16, 3, 3}, {.strides = {2, 2}}, 1);
  layer({32, 32, 1, 1}, {}, 1);
  const Value loss = ops::mean(ops::tanh(x));
  const auto images = [](int64_t rows) { return TensorMap{{"x", {DType::Float32, {rows, 12, 12, 3}}}}; };
  expect_steady(loss, optim::Optimizer{}.minimize(loss), images(8), images(3));
}

}  // namespace
}  // namespace bivy::testing
