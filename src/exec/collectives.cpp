#include "exec/collectives.h"

#include <algorithm>

#include "base/range.h"

namespace bivy::exec {
namespace {

class AllReduceKernel final : public Kernel {
 public:
  AllReduceKernel(const Step& step, net::Communicator& group)
      : step_(step),
        group_(group),
        reduction_(std::get<Node>(step.work).get<std::string>("reduction") == "sum" ? net::Reduction::Sum
                                                                                    : net::Reduction::Max) {}

  void run(const Frame& frame) override {
    const std::span<std::byte> own = frame.bytes(step_.inputs[0]);
    const std::span<std::byte> total = frame.bytes(step_.outputs[0]);
    if (own.data() != total.data()) std::ranges::copy(own, total.begin());
    group_.all_reduce(total, step_.outputs[0].dtype, reduction_);
  }

 private:
  const Step& step_;
  net::Communicator& group_;
  net::Reduction reduction_;
};

class AllGatherKernel final : public Kernel {
 public:
  AllGatherKernel(const Step& step, net::Communicator& group, int64_t batch) : step_(step), group_(group) {
    const size_t row_bytes = step.outputs[0].bytes() / std::max<int64_t>(batch, 1);
    for (int rank = 0; rank < group.size(); ++rank) {
      bytes_per_rank_.push_back(share_of(batch, rank, group.size()).size() * row_bytes);
    }
    own_offset_ = share_of(batch, group.rank(), group.size()).begin * row_bytes;
  }

  void run(const Frame& frame) override {
    const std::span<std::byte> whole = frame.bytes(step_.outputs[0]);
    std::ranges::copy(frame.bytes(step_.inputs[0]), whole.data() + own_offset_);
    group_.all_gather(whole, bytes_per_rank_);
  }

 private:
  const Step& step_;
  net::Communicator& group_;
  std::vector<size_t> bytes_per_rank_;
  size_t own_offset_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> collective_kernel(const Step& step, net::Communicator& group, int64_t batch) {
  if (std::get<Node>(step.work).op == Op::AllReduce) return std::make_unique<AllReduceKernel>(step, group);
  return std::make_unique<AllGatherKernel>(step, group, batch);
}

}  // namespace bivy::exec
