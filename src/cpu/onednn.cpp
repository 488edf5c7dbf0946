#include "cpu/onednn.h"

#include <oneapi/dnnl/dnnl_debug.h>
#include <oneapi/dnnl/dnnl_threadpool.h>

namespace bivy::cpu::onednn {

void check(dnnl_status_t status) {
  if (status != dnnl_success) throw Error("oneDNN failed: {}.", dnnl_status2str(status));
}

Owned<dnnl_memory_desc> describe(const Extents& shape, const Extents& strides) {
  return make(dnnl_memory_desc_destroy, dnnl_memory_desc_create_with_strides, static_cast<int>(shape.size()),
              shape.data(), dnnl_f32, strides.data());
}

Device::Device(ThreadPool& pool)
    : pool_(pool),
      engine_(make(dnnl_engine_destroy, dnnl_engine_create, dnnl_cpu, size_t{0})),
      stream_(make(dnnl_stream_destroy, dnnl_threadpool_interop_stream_create, engine(),
                   static_cast<threadpool_iface*>(this))) {
  check(dnnl_threadpool_interop_set_max_concurrency(pool.size()));
}

void Device::parallel_for(int count, const std::function<void(int, int)>& task) {
  pool_.run(count, [&](int64_t i) { task(static_cast<int>(i), count); });
}

}  // namespace bivy::cpu::onednn
