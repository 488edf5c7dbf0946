// Kernels that follow ids. graph/primitives/indexing.cpp gives the shapes.
#include <array>
#include <bit>

#include "cpu/kernels.h"
#include "cpu/rows.h"

namespace bivy::cpu {
namespace {

// Rows this many picks ahead are fetched early: in a large table, each is a cache miss.
constexpr int64_t kLookAhead = 24;

// The table is [batches, outer, rows, inner] and the ids are [batches, picks].
struct Geometry {
  int64_t batches, outer, rows, inner, picks;
};

class IndexedKernel : public Kernel {
 public:
  IndexedKernel(const Step& step, ThreadPool& pool)
      : step_(step),
        pool_(pool),
        node_(std::get<Node>(step.work)),
        axis_(node_.get<int64_t>("axis")),
        batch_axes_(node_.get<int64_t>("batch_axes")) {}

 protected:
  // Checks the ids, then calls `body(geometry, ids, table)` with pointers of the right types.
  template <typename Body>
  void with_operands(const Frame& frame, const Body& body) const {
    const View& table = step_.inputs[0];
    const View& ids = step_.inputs[1];
    const Geometry geometry{frame.count(table, 0, batch_axes_), frame.count(table, batch_axes_, axis_),
                            frame.count(table, axis_, axis_ + 1), frame.count(table, axis_ + 1),
                            frame.count(ids, batch_axes_)};
    with_checked_ids(frame, ids, geometry.rows, node_.scope, [&](const auto* typed_ids) {
      with_type(table.dtype, [&]<typename T>(T) { body(geometry, typed_ids, frame.data<const T>(table)); });
    });
  }

  const Step& step() const { return step_; }
  ThreadPool& pool() const { return pool_; }
  Op op() const { return node_.op; }
  bool distinct() const { return node_.attributes.contains("distinct"); }

 private:
  const Step& step_;
  ThreadPool& pool_;
  const Node& node_;
  size_t axis_;
  size_t batch_axes_;
};

class TakeKernel final : public IndexedKernel {
 public:
  using IndexedKernel::IndexedKernel;

  void run(const Frame& frame) override {
    with_operands(frame, [&]<typename T>(const Geometry g, const auto* all_ids, const T* table) {
      T* const taken = frame.data<T>(step().outputs[0]);
      in_parts(pool(), g.batches * g.outer * g.picks, g.inner + 2, [&](int64_t at, int64_t last) {
        while (at < last) {
          const int64_t slab = at / g.picks;
          const int64_t count = std::min(last, (slab + 1) * g.picks) - at;
          const auto* ids = all_ids + (slab / g.outer * g.picks) + (at % g.picks);
          copy_rows(table + (slab * g.rows * g.inner), ids, count, g.inner, taken + (at * g.inner));
          at += count;
        }
      });
    });
  }

 private:
  template <typename T, typename Id>
  static void copy_rows(const T* table, const Id* ids, int64_t count, int64_t width, T* out) {
    if (width == 1) {
      for (int64_t i = 0; i < count; ++i) out[i] = table[ids[i]];
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      prefetch_row(table + (ids[std::min(i + kLookAhead, count - 1)] * width), width);
      copy_row(table + (ids[i] * width), width, out + (i * width));
    }
  }
};

class ScatterKernel final : public IndexedKernel {
 public:
  using IndexedKernel::IndexedKernel;

  void run(const Frame& frame) override {
    with_operands(frame, [&]<typename T>(const Geometry g, const auto* all_ids, const T* base) {
      T* const table = frame.data<T>(step().outputs[0]);
      if (table != base) std::copy_n(base, frame.count(step().outputs[0]), table);
      const T* const updates = frame.data<T>(step().inputs[2]);
      const int64_t tasks = task_count(frame.count(step().inputs[2]), pool());
      const int64_t slabs = g.batches * g.outer;
      pool().run(tasks, [&](int64_t task) {
        // Distinct ids are shared out as a take's are, so that each task finds its rows in its own cache.
        if (slabs == 1 && distinct()) {
          const int64_t first = g.picks * task / tasks;
          const Geometry own{1, 1, g.rows, g.inner, (g.picks * (task + 1) / tasks) - first};
          return scatter(own, all_ids + first, updates + (first * g.inner), table, {0, 1});
        }
        // Tasks share out the slabs if they can, and else the rows.
        const Share rows = slabs >= tasks ? Share{0, 1} : Share{task, tasks};
        const Share own = slabs >= tasks ? Share{task, tasks} : Share{0, 1};
        for (int64_t slab = slabs * own.part / own.parts; slab < slabs * (own.part + 1) / own.parts; ++slab) {
          scatter(g, all_ids + (slab / g.outer * g.picks), updates + (slab * g.picks * g.inner),
                  table + (slab * g.rows * g.inner), rows);
        }
      });
    });
  }

 private:
  struct Share {
    int64_t part, parts;
  };

  // Each row belongs to one task, so its updates land in order on any number of threads. A hash deals them out, a few
  // cache lines at a time, because the popular ones are often neighbours.
  template <typename T, typename Id>
  void scatter(const Geometry& g, const Id* ids, const T* updates, T* table, Share share) const {
    constexpr int64_t kAtOnce = 512;
    std::array<int64_t, kAtOnce> own;
    for (int64_t first = 0; first < g.picks; first += kAtOnce) {
      int64_t count = 0;
      for (int64_t pick = first; pick < std::min(first + kAtOnce, g.picks); ++pick) {
        const uint32_t hash = static_cast<uint32_t>(ids[pick] * g.inner / 64) * 0x9e3779b9U;
        own[count] = pick;
        count += (hash * share.parts) >> 32U == share.part ? 1 : 0;
      }
      for (int64_t i = 0; i < count; ++i) {
        prefetch_row(table + (ids[own[std::min(i + kLookAhead, count - 1)]] * g.inner), g.inner);
        land(updates + (own[i] * g.inner), g.inner, table + (ids[own[i]] * g.inner));
      }
    }
  }

  template <typename T>
  void land(const T* __restrict update, int64_t width, T* __restrict row) const {
    if (op() == Op::ScatterSet) {
      copy_row(update, width, row);
    } else if constexpr (std::is_same_v<T, float>) {
      for (int64_t i = 0; i < width; ++i) row[i] += update[i];
    } else {
      for (int64_t i = 0; i < width; ++i) row[i] = static_cast<T>(static_cast<uint64_t>(row[i]) + update[i]);
    }
  }
};

// An open-addressed table in the scratch memory maps each id to its position among the distinct ones.
class UniqueKernel final : public Kernel {
 public:
  explicit UniqueKernel(const Step& step)
      : step_(step),
        slots_(std::bit_ceil<size_t>((2 * step.inputs[0].size()) + 2)),
        length_(step.outputs[0].live.value_or(LiveLength()).slot) {
    BIVY_CHECK(step.inputs[0].size() <= INT32_MAX);
  }

  size_t scratch_bytes() const override { return slots_ * sizeof(int32_t); }

  void run(const Frame& frame) override {
    frame.live_lengths[length_] = step_.inputs[0].dtype == DType::Int32 ? find<int32_t>(frame) : find<int64_t>(frame);
  }

 private:
  template <typename Id>
  int32_t find(const Frame& frame) const {
    constexpr int32_t kVacant = -1;
    auto* const table = reinterpret_cast<int32_t*>(frame.scratch);
    std::fill_n(table, slots_, kVacant);
    Id* const distinct = frame.data<Id>(step_.outputs[0]);
    Id* position = frame.data<Id>(step_.outputs[1]);
    const int shift = 64 - std::countr_zero(slots_);
    int32_t count = 0;
    for (const Id id : std::span(frame.data<Id>(step_.inputs[0]), frame.count(step_.inputs[0]))) {
      // A vacant slot stands for the next position, so that whether an id is new needs no branch.
      distinct[count] = id;
      size_t slot = (static_cast<uint64_t>(id) * 0x9e3779b97f4a7c15ULL) >> shift;
      const auto position_in = [&] { return std::min<uint32_t>(table[slot], count); };
      while (distinct[position_in()] != id) slot = (slot + 1) & (slots_ - 1);
      *position++ = table[slot] = position_in();
      count += table[slot] == count ? 1 : 0;
    }
    return count;
  }

  const Step& step_;
  size_t slots_;
  int length_;
};

}  // namespace

std::unique_ptr<Kernel> take_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<TakeKernel>(step, pool);
}

std::unique_ptr<Kernel> scatter_kernel(const Step& step, ThreadPool& pool) {
  return std::make_unique<ScatterKernel>(step, pool);
}

std::unique_ptr<Kernel> unique_kernel(const Step& step) { return std::make_unique<UniqueKernel>(step); }

}  // namespace bivy::cpu
