// The oneDNN floor of a step: its matrix products and convolutions alone, each warm and in the layouts that are
// fastest.
//
// usage: bench_floor THREADS fp32|bf16
// It reads lines. The first two kinds add to the step, and the last prints its milliseconds.
//   product TIMES MATRICES ROWS DEPTH COLUMNS
//   convolution TIMES IMAGES CHANNELS SIDE OUTPUTS KERNEL STRIDE forward|input|weight
//   round
#include <array>
#include <cmath>
#include <iostream>

#include "cpu/onednn.h"
#include "timing.h"

namespace bivy::bench {
namespace {

using namespace cpu::onednn;

// A primitive with operands of its own.
class Call {
 public:
  Call(const Device& device, Owned<dnnl_primitive_desc> description, std::initializer_list<int> arguments)
      : operation_(device, std::move(description), arguments), scratch_(allocate_aligned(operation_.scratch_bytes())) {
    for (const int argument : arguments) {
      const size_t bytes = dnnl_memory_desc_get_size(operation_.layout(argument));
      // About 0.01, in either type.
      std::fill_n(operands_.emplace_back(allocate_aligned(bytes)).get(), bytes, std::byte{0x3C});
    }
  }

  double milliseconds() const {
    const auto run = [&] {
      operation_.run({operands_[0].get(), operands_[1].get(), operands_[2].get()}, scratch_.get());
    };
    return warm_milliseconds(3, run);
  }

 private:
  Operation operation_;
  std::shared_ptr<std::byte> scratch_;
  std::vector<std::shared_ptr<std::byte>> operands_;
};

class Floor {
 public:
  Floor(int threads, dnnl_data_type_t type) : pool_(threads), type_(type) {}

  // Some of the layouts take a weight that is already packed, which a real step never has.
  void add_product(int times, int64_t matrices, int64_t rows, int64_t depth, int64_t columns) {
    std::unique_ptr<Call> best;
    double least = INFINITY;
    for (const dnnl_format_tag_t left : {dnnl_abc, dnnl_acb}) {
      for (const dnnl_format_tag_t right : {dnnl_abc, dnnl_acb, dnnl_format_tag_any}) {
        auto description =
            device_.choose(dnnl_matmul_primitive_desc_create, layout({matrices, rows, depth}, left).get(),
                           layout({matrices, depth, columns}, right).get(), nullptr,
                           layout({matrices, rows, columns}, dnnl_abc).get());
        auto call = make_call(std::move(description), {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
        if (const double taken = call->milliseconds(); taken < least)
          std::tie(least, best) = std::pair(taken, std::move(call));
      }
    }
    calls_.emplace_back(times, std::move(best));
  }

  void add_convolution(int times, const std::array<int64_t, 6>& sizes, std::string_view made) {
    const auto [images, channels, side, outputs, kernel, stride] = sizes;
    const Layout x = layout({images, channels, side, side}, dnnl_format_tag_any);
    const Layout w = layout({outputs, channels, kernel, kernel}, dnnl_format_tag_any);
    const Layout y = layout({images, outputs, side / stride, side / stride}, dnnl_format_tag_any);
    const dnnl_dims_t strides = {stride, stride};
    const dnnl_dims_t gaps = {};
    const dnnl_dims_t padding = {kernel / 2, kernel / 2};
    auto forward =
        device_.choose(dnnl_convolution_forward_primitive_desc_create, dnnl_forward_training, dnnl_convolution_direct,
                       x.get(), w.get(), nullptr, y.get(), strides, gaps, padding, padding);
    std::unique_ptr<Call> call;
    if (made == "input") {
      call = make_call(device_.choose(dnnl_convolution_backward_data_primitive_desc_create, dnnl_convolution_direct,
                                      x.get(), w.get(), y.get(), strides, gaps, padding, padding, forward.get()),
                       {DNNL_ARG_DIFF_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DIFF_DST});
    } else if (made == "weight") {
      call =
          make_call(device_.choose(dnnl_convolution_backward_weights_primitive_desc_create, dnnl_convolution_direct,
                                   x.get(), w.get(), nullptr, y.get(), strides, gaps, padding, padding, forward.get()),
                    {DNNL_ARG_SRC, DNNL_ARG_DIFF_WEIGHTS, DNNL_ARG_DIFF_DST});
    } else {
      call = make_call(std::move(forward), {DNNL_ARG_SRC, DNNL_ARG_WEIGHTS, DNNL_ARG_DST});
    }
    calls_.emplace_back(times, std::move(call));
  }

  double milliseconds() const {
    double total = 0;
    for (const auto& [times, call] : calls_) total += times * call->milliseconds();
    return total;
  }

 private:
  Layout layout(const Extents& shape, dnnl_format_tag_t tag) const {
    return make(dnnl_memory_desc_destroy, dnnl_memory_desc_create_with_tag, static_cast<int>(shape.size()),
                shape.data(), type_, tag);
  }

  std::unique_ptr<Call> make_call(Owned<dnnl_primitive_desc> description, std::initializer_list<int> arguments) const {
    return std::make_unique<Call>(device_, std::move(description), arguments);
  }

  ThreadPool pool_;
  Device device_{pool_};
  dnnl_data_type_t type_;
  std::vector<std::pair<int, std::unique_ptr<Call>>> calls_;
};

void serve(Floor floor) {
  for (std::string word; std::cin >> word;) {
    if (word == "round") {
      std::cout << floor.milliseconds() << '\n' << std::flush;
      continue;
    }
    int times = 0;
    std::array<int64_t, 6> sizes{};
    std::cin >> times;
    for (int64_t& size : std::span(sizes).first(word == "product" ? 4 : 6)) std::cin >> size;
    if (word == "product") {
      floor.add_product(times, sizes[0], sizes[1], sizes[2], sizes[3]);
    } else if (std::cin >> word) {
      floor.add_convolution(times, sizes, word);
    }
  }
}

}  // namespace
}  // namespace bivy::bench

int main(int argc, char** argv) try {
  if (argc != 3) throw bivy::InputError("usage: bench_floor THREADS fp32|bf16");
  bivy::bench::serve({std::stoi(argv[1]), std::string_view(argv[2]) == "bf16" ? dnnl_bf16 : dnnl_f32});
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
