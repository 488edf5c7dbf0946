#include <utility>

#include "cpu/kernels.h"
#include "cpu/packed.h"

namespace bivy::cpu {
namespace {

// The threads share one kernel for each step, so those keep nothing from one run to the next.
class BandKernel final : public Kernel {
 public:
  BandKernel(const Step& step, ThreadPool& pool, PackedConstants& constants,
             const std::function<std::unique_ptr<Kernel>(const Step&)>& compile)
      : step_(step),
        band_(std::get<Band>(step.work)),
        plan_(*band_.part),
        pool_(pool),
        constants_(constants),
        tasks_(std::min<int64_t>(pool.size(), band_.parts)),
        arena_at_(whole_lines(plan_.buffers.size() * sizeof(std::byte*))) {
    size_t most_scratch = 0;
    for (const Step& inner : plan_.steps) {
      Kernel* const kernel = kernels_.emplace_back(compile(inner)).get();
      auto* const sharing = dynamic_cast<SharingKernel*>(kernel);
      const bool shares = sharing != nullptr && share(*sharing, inner);
      most_scratch = std::max(most_scratch, shares ? sharing->scratch_bytes_once_shared() : kernel->scratch_bytes());
    }
    task_bytes_ = arena_at_ + whole_lines(plan_.arena_bytes) + whole_lines(most_scratch);
  }

  size_t scratch_bytes() const override { return shared_bytes_ + (tasks_ * task_bytes_); }

  void run(const Frame& frame) override {
    for (const Share& each : std::exchange(unpacked_, {})) {
      packed_.push_back(constants_.pack(*each.kernel, frame_of(frame, 0, 0), *each.input));
    }
    for (const Share& each : shares_) each.kernel->use(frame.scratch + each.at);
    pool_.run(shares_.empty() ? 0 : tasks_, [&](int64_t task) {
      const Frame first = frame_of(frame, task, 0);
      for (const Share& each : shares_) {
        if (each.prepares) each.kernel->prepare(first, frame.scratch + each.at, task, tasks_);
      }
    });
    take_jobs(pool_, tasks_, band_.parts, [&](int64_t task, int64_t part) {
      const Frame own = frame_of(frame, task, part);
      for (size_t i = 0; i < kernels_.size(); ++i) {
        pool_.timed(ThreadPool::Stint::Kind::Named, &plan_.steps[i], [&] { kernels_[i]->run(own); });
      }
    });
  }

 private:
  struct Share {
    SharingKernel* kernel;
    const View* input;
    size_t at;
    bool prepares;
  };

  bool share(SharingKernel& kernel, const Step& inner) {
    const View& input = inner.inputs[1];
    const bool same_in_all_parts = input.buffer < std::ssize(step_.inputs) && band_.shifts[input.buffer] == 0;
    if (!same_in_all_parts || kernel.shared_bytes() == 0) return false;
    if (input.constant) {
      unpacked_.push_back({&kernel, &input, 0, true});
      return true;
    }
    // Only products pack a view in one way, whatever else they are given.
    const auto alike = [&](const Share& other) { return inner.is(Op::Matmul) && *other.input == input; };
    const auto earlier = std::ranges::find_if(shares_, alike);
    const bool is_new = earlier == shares_.end();
    shares_.push_back({&kernel, &input, is_new ? shared_bytes_ : earlier->at, is_new});
    if (is_new) shared_bytes_ += whole_lines(kernel.shared_bytes());
    return true;
  }

  Frame frame_of(const Frame& whole, int64_t task, int64_t part) const {
    std::byte* const room = whole.scratch + shared_bytes_ + (task * task_bytes_);
    const std::span buffers(reinterpret_cast<std::byte**>(room), plan_.buffers.size());
    const size_t inputs = step_.inputs.size();
    for (size_t i = 0; i < buffers.size(); ++i) {
      buffers[i] = i < band_.shifts.size()
                       ? whole.data(i < inputs ? step_.inputs[i] : step_.outputs[i - inputs]) + (part * band_.shifts[i])
                       : room + arena_at_ + plan_.buffers[i].offset;
    }
    return {buffers, {}, room + arena_at_ + whole_lines(plan_.arena_bytes)};
  }

  const Step& step_;
  const Band& band_;
  const Plan& plan_;
  ThreadPool& pool_;
  PackedConstants& constants_;
  int64_t tasks_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
  std::vector<Share> shares_;
  // Of constants: before the first run, and after it.
  std::vector<Share> unpacked_;
  std::vector<std::shared_ptr<std::byte>> packed_;
  // Scratch holds what is shared; then, for each task, its buffers' addresses, its arena and its kernels' scratch.
  size_t shared_bytes_ = 0;
  size_t arena_at_;
  size_t task_bytes_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> band_kernel(const Step& step, ThreadPool& pool, PackedConstants& constants,
                                    const std::function<std::unique_ptr<Kernel>(const Step&)>& compile) {
  return std::make_unique<BandKernel>(step, pool, constants, compile);
}

}  // namespace bivy::cpu
