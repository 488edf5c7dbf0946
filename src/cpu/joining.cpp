// Kernels that put parts into a larger whole.
#include <cstring>

#include "cpu/kernels.h"
#include "cpu/narrow.h"
#include "cpu/strided.h"

namespace bivy::cpu {
namespace {

// Copies one view's elements to another of the same shape.
class Copy {
 public:
  Copy(const View& from, View to) : from_(from), to_(std::move(to)) {
    for (size_t axis = from.shape.size(); axis-- > 0;) {
      const int64_t length = from.shape[axis];
      if (length == 1) continue;
      const auto continues = [&](const std::vector<Run>& runs, const View& view) {
        return !runs.empty() && view.strides[axis] == runs.back().length * runs.back().stride;
      };
      if (continues(reads_, from_) && continues(writes_, to_)) {
        writes_.back().length = reads_.back().length *= length;
      } else {
        reads_.push_back({length, from_.strides[axis]});
        writes_.push_back({length, to_.strides[axis]});
      }
    }
    if (reads_.empty()) reads_ = writes_ = {{1, 1}};
  }

  void run(const Frame& frame, int64_t part, int64_t parts) const {
    const int64_t first = from_.size() * part / parts;
    const int64_t count = (from_.size() * (part + 1) / parts) - first;
    if (count == 0) return;
    if (from_.narrow && to_.narrow) {
      copy<BFloat16, BFloat16>(frame, first, count);
    } else if (from_.narrow) {
      copy<BFloat16, float>(frame, first, count);
    } else if (to_.narrow) {
      copy<float, BFloat16>(frame, first, count);
    } else {
      with_type(to_.dtype, [&]<typename T>(T) { copy<T, T>(frame, first, count); });
    }
  }

 private:
  template <typename From, typename To>
  void copy(const Frame& frame, int64_t first, int64_t count) const {
    const From* const source = frame.data<From>(from_);
    To* const target = frame.data<To>(to_);
    const int64_t read_stride = reads_[0].stride;
    const int64_t write_stride = writes_[0].stride;
    Odometer writing(writes_, first);
    for_each_stretch(reads_, first, count, [&](int64_t offset, int64_t length) {
      const From* const from = source + offset;
      To* const to = target + writing.offset();
      if (read_stride != 1 || write_stride != 1) {
        for (int64_t i = 0; i < length; ++i) to[i * write_stride] = static_cast<To>(from[i * read_stride]);
      } else if constexpr (std::is_same_v<From, To>) {
        std::memcpy(to, from, length * sizeof(To));
      } else {
        convert(from, length, to);
      }
      writing.next_stretch();
    });
  }

  const View& from_;
  View to_;
  std::vector<Run> reads_;
  std::vector<Run> writes_;
};

class JoiningKernel final : public Kernel {
 public:
  JoiningKernel(const Step& step, ThreadPool& pool)
      : whole_(step.outputs[0]), pads_(step.is(Op::Pad)), pool_(pool), tasks_(task_count(whole_.size(), pool)) {
    const Node& node = std::get<Node>(step.work);
    if (pads_) {
      copies_.emplace_back(step.inputs[0], rearrange(whole_, node, step.inputs[0].shape).value_or(View()));
      return;
    }
    const int64_t axis = node.get<int64_t>("axis");
    View window = whole_;
    for (const View& part : step.inputs) {
      window.shape = part.shape;
      copies_.emplace_back(part, window);
      window.offset += part.shape[axis] * window.strides[axis];
    }
    // Parts that interleave are copied a few rows of each at a time, so that the whole is written from end to end.
    constexpr int64_t kElementsAtATime = 1024;
    const int64_t rows = element_count(Extents(whole_.shape.begin(), whole_.shape.begin() + axis));
    const int64_t turns = std::min(rows, whole_.size() / (std::ssize(copies_) * kElementsAtATime));
    turns_ = std::max<int64_t>(turns / tasks_, 1);
  }

  void run(const Frame& frame) override {
    if (pads_) {
      const std::span<std::byte> bytes = frame.bytes(whole_);
      in_parts(pool_, std::ssize(bytes), 1, [&](int64_t first, int64_t last) {
        std::ranges::fill(bytes.subspan(first, last - first), std::byte{0});
      });
    }
    pool_.run(tasks_, [&](int64_t task) {
      for (int64_t turn = task * turns_; turn < (task + 1) * turns_; ++turn) {
        for (const Copy& copy : copies_) copy.run(frame, turn, tasks_ * turns_);
      }
    });
  }

 private:
  const View& whole_;
  bool pads_;
  ThreadPool& pool_;
  int64_t tasks_;
  int64_t turns_ = 1;  // of each task
  std::vector<Copy> copies_;
};

}  // namespace

std::unique_ptr<Kernel> joining_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<JoiningKernel>(step, pool);
}

}  // namespace bivy::cpu
