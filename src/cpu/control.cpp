#include "cpu/control.h"

#include <algorithm>

#include "base/range.h"
#include "compile/compiler.h"
#include "graph/body.h"

namespace bivy::cpu {
namespace {

/// A compiled body, with its own memory.
class Routine {
 public:
  Routine(const Graph& body, Backend& backend)
      : plan_(make_plan(prepare(extract_program(results_of(body), {}), /*split=*/false, {}), {}, backend, {})),
        buffers_(plan_.buffers.size()),
        live_lengths_(plan_.live_lengths) {
    size_t scratch = 0;
    for (const Step& step : plan_.steps) {
      scratch = std::max(scratch, kernels_.emplace_back(backend.compile(step))->scratch_bytes());
    }
    memory_ = allocate_aligned(plan_.arena_bytes + scratch);
    frame_ = {buffers_, live_lengths_, memory_.get() + plan_.arena_bytes};
    for (size_t i = 0; i < buffers_.size(); ++i) {
      const Buffer& buffer = plan_.buffers[i];
      if (buffer.kind == Buffer::Kind::Feed) feeds_.emplace_back(i, std::stoul(buffer.name));
      buffers_[i] =
          buffer.kind == Buffer::Kind::Constant ? buffer.constant.bytes().data() : memory_.get() + buffer.offset;
    }
  }

  /// `address(i)` says where its input i is.
  template <typename Address>
  void run(const Address& address) {
    for (const auto& [buffer, input] : feeds_) buffers_[buffer] = address(input);
    for (const std::unique_ptr<Kernel>& kernel : kernels_) kernel->run(frame_);
  }

  std::span<std::byte> result(size_t i) const { return frame_.bytes(plan_.fetches[i]); }

 private:
  Plan plan_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<std::byte*> buffers_;
  std::vector<int64_t> live_lengths_;
  std::vector<std::pair<size_t, size_t>> feeds_;
  std::shared_ptr<std::byte> memory_;
  Frame frame_;
};

void add_to(std::span<std::byte> sum, std::span<const std::byte> term) {
  auto* const sums = reinterpret_cast<float*>(sum.data());
  std::transform(sums, sums + (sum.size() / sizeof(float)), reinterpret_cast<const float*>(term.data()), sums,
                 std::plus());
}

// Without a state, each thread takes one stretch of the items. With one, the threads share each item's work.
class ScanKernel final : public Kernel {
 public:
  ScanKernel(const Step& step, ThreadPool& pool, Backend& backend, const BackendMaker& make_backend)
      : step_(step),
        pool_(pool),
        states_(node().get<int64_t>("states")),
        first_whole_(states_ + node().get<int64_t>("items")),
        first_sum_(step.outputs.size() - node().get<int64_t>("sums")),
        count_(step.inputs[states_].shape[0]),
        reverse_(node().get<int64_t>("reverse") != 0),
        lanes_(states_ > 0 ? 1 : std::clamp<int64_t>(count_, 1, pool.size())) {
    for (Lane& lane : lanes_) {
      if (lanes_.size() > 1) lane.backend = make_backend(lane.pool);
      lane.body.emplace(*node().get<Subgraph>("body"), lane.backend ? *lane.backend : backend);
      for (size_t i = first_sum_; i < step.outputs.size(); ++i)
        lane.sums.emplace_back(DType::Float32, step.outputs[i].shape);
    }
  }

  void run(const Frame& frame) override {
    for (size_t i = 0; i < states_; ++i) std::ranges::copy(frame.bytes(step_.inputs[i]), frame.data(step_.outputs[i]));
    pool_.run(std::ssize(lanes_), [&](int64_t index) {
      Lane& lane = lanes_[index];
      for (const Tensor& sum : lane.sums) std::ranges::fill(sum.bytes(), std::byte{0});
      const Range own = share_of(count_, index, std::ssize(lanes_));
      for (int64_t turn = own.begin; turn < own.end; ++turn) run_item(frame, lane, reverse_ ? count_ - 1 - turn : turn);
    });
    for (size_t i = first_sum_; i < step_.outputs.size(); ++i) {
      std::ranges::fill(frame.bytes(step_.outputs[i]), std::byte{0});
      for (const Lane& lane : lanes_) add_to(frame.bytes(step_.outputs[i]), lane.sums[i - first_sum_].bytes());
    }
  }

 private:
  struct Lane {
    ThreadPool pool{1};
    std::unique_ptr<Backend> backend;
    std::optional<Routine> body;
    std::vector<Tensor> sums;
  };

  const Node& node() const { return std::get<Node>(step_.work); }

  void run_item(const Frame& frame, Lane& lane, int64_t item) const {
    const auto item_of = [&](const View& stack) { return frame.data(stack) + (stack.bytes() / count_ * item); };
    lane.body->run([&](size_t i) {
      if (i < states_) return frame.data(step_.outputs[i]);
      return i < first_whole_ ? item_of(step_.inputs[i]) : frame.data(step_.inputs[i]);
    });
    for (size_t i = 0; i < first_sum_; ++i) {
      std::ranges::copy(lane.body->result(i), i < states_ ? frame.data(step_.outputs[i]) : item_of(step_.outputs[i]));
    }
    for (size_t i = 0; i < lane.sums.size(); ++i) add_to(lane.sums[i].bytes(), lane.body->result(first_sum_ + i));
  }

  const Step& step_;
  ThreadPool& pool_;
  size_t states_;
  size_t first_whole_;
  size_t first_sum_;
  int64_t count_;
  bool reverse_;
  std::vector<Lane> lanes_;
};

class CondKernel final : public Kernel {
 public:
  CondKernel(const Step& step, Backend& backend)
      : step_(step),
        yes_(*std::get<Node>(step.work).get<Subgraph>("yes"), backend),
        no_(*std::get<Node>(step.work).get<Subgraph>("no"), backend) {}

  void run(const Frame& frame) override {
    Routine& branch = *frame.data<bool>(step_.inputs[0]) ? yes_ : no_;
    branch.run([&](size_t i) { return frame.data(step_.inputs[i + 1]); });
    for (size_t i = 0; i < step_.outputs.size(); ++i) std::ranges::copy(branch.result(i), frame.data(step_.outputs[i]));
  }

 private:
  const Step& step_;
  Routine yes_;
  Routine no_;
};

}  // namespace

std::unique_ptr<Kernel> scan_kernel(const Step& step, ThreadPool& pool, Backend& backend,
                                    const BackendMaker& make_backend) {
  return std::make_unique<ScanKernel>(step, pool, backend, make_backend);
}

std::unique_ptr<Kernel> cond_kernel(const Step& step, Backend& backend) {
  return std::make_unique<CondKernel>(step, backend);
}

}  // namespace bivy::cpu
