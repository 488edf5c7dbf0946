#include "floor.h"

#include <array>
#include <cmath>
#include <memory>

#include "base/random.h"
#include "cpu/onednn.h"
#include "timing.h"

namespace bivy::bench {
namespace {

using cpu::onednn::check;
using cpu::onednn::make;
using cpu::onednn::Owned;

// One product with its own operands. With `dnnl_format_tag_any`, oneDNN chooses a layout, and packing is free.
class Product {
 public:
  Product(ThreadPool& pool, const std::array<Extents, 3>& shapes, const std::array<dnnl_format_tag_t, 3>& layouts)
      : device_(pool) {
    const auto describe = [&](size_t i) {
      return make(dnnl_memory_desc_destroy, dnnl_memory_desc_create_with_tag, 2, shapes[i].data(), dnnl_f32,
                  layouts[i]);
    };
    const auto description = make(dnnl_primitive_desc_destroy, dnnl_matmul_primitive_desc_create, device_.engine(),
                                  describe(0).get(), describe(1).get(), nullptr, describe(2).get(), nullptr);
    primitive_ = make(dnnl_primitive_destroy, dnnl_primitive_create, description.get());
    for (const int argument : {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST}) {
      const auto* layout = dnnl_primitive_desc_query_md(description.get(), dnnl_query_exec_arg_md, argument);
      const auto count = static_cast<int64_t>(dnnl_memory_desc_get_size(layout) / sizeof(float));
      const std::span<float> values = operands_.emplace_back(DType::Float32, Extents{count}).values<float>();
      for (int64_t i = 0; i < count; ++i) values[i] = random_float(argument, i) - 0.5F;
      memories_.push_back(make(dnnl_memory_destroy, dnnl_memory_create, layout, device_.engine(), values.data()));
      arguments_.push_back({argument, memories_.back().get()});
    }
  }

  void run() {
    check(dnnl_primitive_execute(primitive_.get(), device_.stream(), arguments_.size(), arguments_.data()));
  }

 private:
  cpu::onednn::Device device_;
  Owned<dnnl_primitive> primitive_{nullptr, dnnl_primitive_destroy};
  std::vector<Tensor> operands_;
  std::vector<Owned<dnnl_memory>> memories_;
  std::vector<dnnl_exec_arg_t> arguments_;
};

}  // namespace

void Floor::add_product(int64_t rows, int64_t depth, int64_t columns) {
  std::vector<std::function<void()>> candidates;
  // The transposed product holds the same numbers.
  for (const auto& [m, n] : {std::pair(rows, columns), std::pair(columns, rows)}) {
    for (const dnnl_format_tag_t left : {dnnl_ab, dnnl_ba}) {
      for (const dnnl_format_tag_t right : {dnnl_ab, dnnl_ba, dnnl_format_tag_any}) {
        const std::array<Extents, 3> shapes = {{{m, depth}, {depth, n}, {m, n}}};
        const auto product = std::make_shared<Product>(pool_, shapes, std::array{left, right, dnnl_ab});
        candidates.emplace_back([product] { product->run(); });
      }
    }
  }
  std::vector<double> best(candidates.size(), INFINITY);
  for (int round = 0; round < 5; ++round) {
    for (size_t i = 0; i < candidates.size(); ++i) best[i] = std::min(best[i], warm_milliseconds(3, candidates[i]));
  }
  products_.push_back(candidates[std::ranges::min_element(best) - best.begin()]);
}

double Floor::milliseconds(int repeats) const {
  double total = 0;
  for (const std::function<void()>& product : products_) total += warm_milliseconds(repeats, product);
  return total;
}

}  // namespace bivy::bench
