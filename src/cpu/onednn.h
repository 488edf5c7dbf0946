#pragma once

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_threadpool_iface.hpp>

#include <memory>

#include "base/thread_pool.h"
#include "compile/view.h"

// oneDNN through its C interface, whose headers compile in a fraction of the time of the C++ ones.
namespace bivy::cpu::onednn {

void check(dnnl_status_t status);

template <typename T>
using Owned = std::unique_ptr<T, dnnl_status_t (*)(T*)>;

/// Calls one of oneDNN's `create(&object, arguments...)` functions.
template <typename T, typename Create, typename... Arguments>
Owned<T> make(dnnl_status_t (*destroy)(T*), Create create, Arguments... arguments) {
  T* object = nullptr;
  check(create(&object, arguments...));
  return {object, destroy};
}

Owned<dnnl_memory_desc> describe(const Extents& shape, const Extents& strides);

/// An engine and a stream that run on Bivy's pool. Primitives made on this thread afterwards are tuned for its size.
class Device final : private dnnl::threadpool_interop::threadpool_iface {
 public:
  explicit Device(ThreadPool& pool);

  dnnl_engine_t engine() const { return engine_.get(); }
  dnnl_stream_t stream() const { return stream_.get(); }

 private:
  int get_num_threads() const override { return pool_.size(); }
  bool get_in_parallel() const override { return pool_.busy(); }
  void parallel_for(int count, const std::function<void(int, int)>& task) override;
  uint64_t get_flags() const override { return 0; }
  void wait() override {}

  ThreadPool& pool_;
  Owned<dnnl_engine> engine_;
  Owned<dnnl_stream> stream_;
};

}  // namespace bivy::cpu::onednn
