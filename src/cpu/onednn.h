#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>

#include <initializer_list>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "compile/view.h"

// oneDNN through its C interface, whose headers compile in a fraction of the time of the C++ ones.
namespace bivy::cpu::onednn {

void check(dnnl_status_t status);

/// Whether the CPU has AMX, which only oneDNN can use.
bool has_matrix_unit();

template <typename T>
using Owned = std::unique_ptr<T, dnnl_status_t (*)(T*)>;

/// Calls one of oneDNN's `create(&object, arguments...)` functions.
template <typename T, typename Create, typename... Arguments>
Owned<T> make(dnnl_status_t (*destroy)(T*), Create create, Arguments... arguments) {
  T* object = nullptr;
  check(create(&object, arguments...));
  return {object, destroy};
}

using Layout = Owned<dnnl_memory_desc>;

Layout describe(const Extents& shape, const Extents& strides);
/// A tensor whose layout is for the operation to choose.
Layout describe_freely(const Extents& shape);

/// An engine and a stream that run on Bivy's pool. All of a back end's kernels share one.
class Device final : private dnnl::threadpool_interop::threadpool_iface {
 public:
  /// With `may_narrow`, products round their operands to bfloat16 wherever that is faster.
  explicit Device(ThreadPool& pool, bool may_narrow = false);

  ThreadPool& pool() const { return pool_; }
  dnnl_engine_t engine() const { return engine_.get(); }
  dnnl_stream_t stream() const { return stream_.get(); }

  /// Calls one of oneDNN's `*_primitive_desc_create(&description, engine, arguments..., attributes)` functions, for an
  /// operation that is deterministic, tuned for the pool's size, and takes its scratch memory from the caller.
  template <typename Create, typename... Arguments>
  Owned<dnnl_primitive_desc> choose(Create create, Arguments... arguments) const {
    return make(dnnl_primitive_desc_destroy, create, engine(), arguments..., attributes().get());
  }

 private:
  int get_num_threads() const override { return pool_.size(); }
  bool get_in_parallel() const override { return pool_.busy(); }
  void parallel_for(int count, const std::function<void(int, int)>& task) override;
  uint64_t get_flags() const override { return 0; }
  void wait() override {}
  Owned<dnnl_primitive_attr> attributes() const;

  ThreadPool& pool_;
  bool may_narrow_;
  Owned<dnnl_engine> engine_;
  Owned<dnnl_stream> stream_;
};

/// One of oneDNN's primitives, ready to run on any memory.
class Operation {
 public:
  /// `arguments` are DNNL_ARG_* numbers, in the order in which `run` takes them.
  Operation(const Device& device, Owned<dnnl_primitive_desc> description, std::initializer_list<int> arguments);
  /// Copies its first argument to its second, in another layout.
  static Operation reorder(const Device& device, const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to);

  const_dnnl_memory_desc_t layout(int argument) const;
  size_t scratch_bytes() const { return dnnl_memory_desc_get_size(layout(DNNL_ARG_SCRATCHPAD)); }
  void run(std::initializer_list<void*> data, void* scratch) const;

 private:
  dnnl_stream_t stream_;
  Owned<dnnl_primitive_desc> description_;
  Owned<dnnl_primitive> primitive_;
  std::vector<Owned<dnnl_memory>> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;  // the scratch memory last
};

}  // namespace bivy::cpu::onednn
