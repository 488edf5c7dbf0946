#include "cpu/onednn.h"

#include <oneapi/dnnl/dnnl_debug.h>
#include <oneapi/dnnl/dnnl_threadpool.h>

#include <utility>

namespace bivy::cpu::onednn {

void check(dnnl_status_t status) {
  if (status != dnnl_success) throw Error("oneDNN failed: {}.", dnnl_status2str(status));
}

bool has_matrix_unit() {
  constexpr unsigned kWanted = dnnl_cpu_isa_avx512_core_amx;
  return (static_cast<unsigned>(dnnl_get_effective_cpu_isa()) & kWanted) == kWanted;
}

Layout describe(const Extents& shape, const Extents& strides) {
  return make(dnnl_memory_desc_destroy, dnnl_memory_desc_create_with_strides, static_cast<int>(shape.size()),
              shape.data(), dnnl_f32, strides.data());
}

Layout describe_freely(const Extents& shape) {
  return make(dnnl_memory_desc_destroy, dnnl_memory_desc_create_with_tag, static_cast<int>(shape.size()), shape.data(),
              dnnl_f32, dnnl_format_tag_any);
}

Device::Device(ThreadPool& pool, bool may_narrow)
    : pool_(pool),
      may_narrow_(may_narrow),
      engine_(make(dnnl_engine_destroy, dnnl_engine_create, dnnl_cpu, size_t{0})),
      stream_(make(dnnl_stream_destroy, dnnl_threadpool_interop_stream_create, engine(),
                   static_cast<threadpool_iface*>(this))) {}

Owned<dnnl_primitive_attr> Device::attributes() const {
  check(dnnl_threadpool_interop_set_max_concurrency(pool_.size()));  // oneDNN keeps it for each calling thread
  auto attributes = make(dnnl_primitive_attr_destroy, dnnl_primitive_attr_create);
  check(dnnl_primitive_attr_set_scratchpad_mode(attributes.get(), dnnl_scratchpad_mode_user));
  check(dnnl_primitive_attr_set_deterministic(attributes.get(), 1));
  if (may_narrow_) check(dnnl_primitive_attr_set_fpmath_mode(attributes.get(), dnnl_fpmath_mode_bf16));
  return attributes;
}

void Device::parallel_for(int count, const std::function<void(int, int)>& task) {
  pool_.run(count, [&](int64_t i) { task(static_cast<int>(i), count); });
}

Operation::Operation(const Device& device, Owned<dnnl_primitive_desc> description, std::initializer_list<int> arguments)
    : stream_(device.stream()),
      description_(std::move(description)),
      primitive_(make(dnnl_primitive_destroy, dnnl_primitive_create, description_.get())) {
  const auto add = [&](int argument) {
    memories_.push_back(make(dnnl_memory_destroy, dnnl_memory_create, layout(argument), device.engine(), nullptr));
    arguments_.push_back({argument, memories_.back().get()});
  };
  for (const int argument : arguments) add(argument);
  add(DNNL_ARG_SCRATCHPAD);
}

Operation Operation::reorder(const Device& device, const_dnnl_memory_desc_t from, const_dnnl_memory_desc_t to) {
  const auto create = [&](dnnl_primitive_desc_t* description, dnnl_engine_t engine, dnnl_primitive_attr_t attributes) {
    return dnnl_reorder_primitive_desc_create(description, from, engine, to, engine, attributes);
  };
  return {device, device.choose(create), {DNNL_ARG_FROM, DNNL_ARG_TO}};
}

const_dnnl_memory_desc_t Operation::layout(int argument) const {
  return dnnl_primitive_desc_query_md(description_.get(), dnnl_query_exec_arg_md, argument);
}

void Operation::run(std::initializer_list<void*> data, void* scratch) const {
  auto memory = memories_.begin();
  for (void* const address : data) check(dnnl_memory_set_data_handle((memory++)->get(), address));
  check(dnnl_memory_set_data_handle(memory->get(), scratch));
  check(dnnl_primitive_execute(primitive_.get(), stream_, static_cast<int>(arguments_.size()), arguments_.data()));
}

}  // namespace bivy::cpu::onednn
