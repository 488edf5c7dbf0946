#include "exec/collectives.h"

#include <algorithm>
#include <utility>

#include "net/group.h"

namespace bivy::exec {

class Collectives::Exchange final : public Kernel {
 public:
  Exchange(Collectives& owner, const Step& step, int64_t batch) : owner_(owner), step_(step) {
    const net::Group& group = owner.group_;
    const Node& node = std::get<Node>(step.work);
    if (node.op == Op::AllReduce) {
      const bool sums = node.get<std::string>("reduction") == "sum";
      reduction_ = !sums ? net::Reduction::Max
                         : (node.attributes.contains("narrow") ? net::Reduction::NarrowSum : net::Reduction::Sum);
      return;
    }
    const size_t row_bytes = step.outputs[0].bytes() / std::max<int64_t>(batch, 1);
    for (int rank = 0; rank < group.size(); ++rank) {
      bytes_per_rank_.push_back(group.partition().share(batch, rank).size() * row_bytes);
    }
    own_offset_ = group.partition().share(batch, group.rank()).begin * row_bytes;
  }

  void run(const Frame& frame) override {
    const std::span<std::byte> own = frame.bytes(step_.inputs[0]);
    const std::span<std::byte> whole = frame.bytes(step_.outputs[0]);
    if (own.data() != whole.data() + own_offset_) std::ranges::copy(own, whole.data() + own_offset_);
    const std::scoped_lock lock(owner_.mutex_);
    owner_.queue_.push_back({this, whole});
  }

  void exchange(std::span<std::byte> data) const {
    if (step_.is(Op::AllReduce)) {
      owner_.group_.all_reduce(data, step_.outputs[0].dtype, reduction_);
    } else {
      owner_.group_.all_gather(data, bytes_per_rank_);
    }
  }

  const Step& step() const { return step_; }

 private:
  Collectives& owner_;
  const Step& step_;
  net::Reduction reduction_ = net::Reduction::Sum;
  std::vector<size_t> bytes_per_rank_;
  size_t own_offset_ = 0;
};

Collectives::Collectives(net::Group& group) : group_(group) {
  if (!group.shares_memory()) thread_ = std::jthread([this] { serve(); });
}

Collectives::~Collectives() {
  const std::scoped_lock lock(mutex_);
  closing_ = true;
  changed_.notify_all();
}

std::unique_ptr<Kernel> Collectives::kernel(const Step& step, int64_t batch) {
  return std::make_unique<Exchange>(*this, step, batch);
}

void Collectives::finish(size_t count, Profile* profile) {
  std::unique_lock lock(mutex_);
  awaited_ = count;
  while (ended_ < count && !failure_) {
    group_.set_overlapped(false);
    const size_t next = ended_;
    const auto begin = Profile::Clock::now();
    if (running_) {
      changed_.wait(lock, [&] { return ended_ > next; });
    } else {
      run_next(lock, false);
    }
    if (queue_[next].in_background) blocked_ += Profile::Clock::now() - begin;
    if (profile != nullptr) profile->record(queue_[next].exchange->step(), begin);
  }
  if (failure_) std::rethrow_exception(failure_);
  const bool has_new = std::exchange(offered_, queue_.size()) < queue_.size();
  if (ended_ == queue_.size() || !thread_.joinable()) return;
  place_background_thread();
  if (has_new) changed_.notify_all();
}

// With no core idle, the kernel wakes a reader on its sender's core. There it would hold up that worker, while our own
// core went to another program.
void Collectives::place_background_thread() {
  if (group_.finds_cores_busy()) {
    tether_.tie();
  } else {
    tether_.untie();
  }
}

// NOLINTNEXTLINE(bugprone-exception-escape): a collective's step always holds a node
void Collectives::reset(Profile* profile) noexcept {
  std::unique_lock lock(mutex_);
  if (ended_ < queue_.size()) group_.abort("a step failed on this worker.");
  offered_ = 0;
  group_.set_overlapped(false);
  changed_.wait(lock, [&] { return !running_; });
  group_.discount(-std::exchange(blocked_, {}));
  for (const Queued& queued : queue_) {
    if (queued.in_background) group_.discount(queued.end - queued.begin);
    if (profile != nullptr && queued.in_background) {
      profile->record_background(queued.exchange->step(), queued.begin, queued.end);
    }
  }
  queue_.clear();
  ended_ = 0;
  failure_ = nullptr;
}

void Collectives::run_next(std::unique_lock<std::mutex>& lock, bool in_background) {
  Queued next = queue_[ended_];
  running_ = true;
  group_.set_overlapped(ended_ >= awaited_);
  lock.unlock();
  std::exception_ptr failure;
  next.in_background = in_background;
  next.begin = Profile::Clock::now();
  try {
    next.exchange->exchange(next.data);
  } catch (...) {
    failure = std::current_exception();
  }
  next.end = Profile::Clock::now();
  lock.lock();
  queue_[ended_++] = next;
  failure_ = failure;
  running_ = false;
  if (in_background || ended_ < offered_) changed_.notify_all();
}

void Collectives::serve() {
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, [&] { return closing_ || (ended_ < offered_ && !running_ && !failure_); });
    if (closing_) return;
    run_next(lock, true);
  }
}

std::vector<size_t> collectives_needed(const Plan& plan) {
  std::vector<size_t> needed;
  std::vector<size_t> last_to_write(plan.buffers.size());
  size_t count = 0;
  for (const Step& step : plan.steps) {
    size_t most = step.applies ? count : 0;
    for (const View& input : step.inputs) most = std::max(most, last_to_write[input.buffer]);
    needed.push_back(most);
    if (step.is_collective()) last_to_write[step.outputs[0].buffer] = ++count;
  }
  needed.push_back(count);
  return needed;
}

}  // namespace bivy::exec
