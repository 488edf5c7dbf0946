// Kernels that follow ids. graph/primitives/indexing.cpp gives the shapes.
#include <bit>

#include "base/random.h"
#include "base/text.h"
#include "cpu/kernels.h"

namespace bivy::cpu {
namespace {

// Rows this many picks ahead are fetched early: in a large table, each is a cache miss.
constexpr int64_t kLookAhead = 16;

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
  void with_checked_ids(const Frame& frame, const Body& body) const {
    const View& table = step_.inputs[0];
    const View& ids = step_.inputs[1];
    const Geometry geometry{frame.count(table, 0, batch_axes_), frame.count(table, batch_axes_, axis_),
                            frame.count(table, axis_, axis_ + 1), frame.count(table, axis_ + 1),
                            frame.count(ids, batch_axes_)};
    const auto call = [&](const auto* typed_ids) {
      const auto* const end = typed_ids + frame.count(ids);
      const auto* bad = std::find_if(typed_ids, end, [&](int64_t id) { return id < 0 || id >= geometry.rows; });
      if (bad != end) {
        throw InputError("{}the index {} is outside a table of {}. Correct the data, or make the table larger.",
                         node_.scope.empty() ? "" : quote(node_.scope) + ": ", *bad, counted(geometry.rows, "row"));
      }
      with_type(table.dtype, [&]<typename T>(T) { body(geometry, typed_ids, frame.data<const T>(table)); });
    };
    ids.dtype == DType::Int32 ? call(frame.data<const int32_t>(ids)) : call(frame.data<const int64_t>(ids));
  }

  const Step& step() const { return step_; }
  ThreadPool& pool() const { return pool_; }
  Op op() const { return node_.op; }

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
    with_checked_ids(frame, [&]<typename T>(const Geometry g, const auto* all_ids, const T* table) {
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
      __builtin_prefetch(table + (ids[std::min(i + kLookAhead, count - 1)] * width));
      std::copy_n(table + (ids[i] * width), width, out + (i * width));
    }
  }
};

class ScatterKernel final : public IndexedKernel {
 public:
  using IndexedKernel::IndexedKernel;

  void run(const Frame& frame) override {
    with_checked_ids(frame, [&]<typename T>(const Geometry g, const auto* all_ids, const T* base) {
      T* const table = frame.data<T>(step().outputs[0]);
      if (table != base) std::copy_n(base, frame.count(step().outputs[0]), table);
      const T* const updates = frame.data<T>(step().inputs[2]);
      // Each row belongs to one task, so its updates land in order on any number of threads.
      const int64_t tasks = task_count(frame.count(step().inputs[2]), pool());
      const int64_t all_rows = g.batches * g.outer * g.rows;
      pool().run(tasks, [&](int64_t task) {
        const int64_t first = all_rows * task / tasks;
        const int64_t last = all_rows * (task + 1) / tasks;
        for (int64_t slab = first / std::max<int64_t>(g.rows, 1); slab * g.rows < last; ++slab) {
          const auto* ids = all_ids + (slab / g.outer * g.picks);
          for (int64_t pick = 0; pick < g.picks; ++pick) {
            const int64_t row = (slab * g.rows) + ids[pick];
            const int64_t coming = (slab * g.rows) + ids[std::min(pick + kLookAhead, g.picks - 1)];
            if (coming >= first && coming < last) __builtin_prefetch(table + (coming * g.inner), 1);
            if (row < first || row >= last) continue;
            land(updates + (((slab * g.picks) + pick) * g.inner), g.inner, table + (row * g.inner));
          }
        }
      });
    });
  }

 private:
  template <typename T>
  void land(const T* update, int64_t width, T* row) const {
    if (op() == Op::ScatterSet) {
      std::copy_n(update, width, row);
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
        slots_(std::bit_ceil<size_t>(2 * step.inputs[0].size())),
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
    int32_t count = 0;
    for (const Id id : std::span(frame.data<Id>(step_.inputs[0]), frame.count(step_.inputs[0]))) {
      size_t slot = mix64(id) & (slots_ - 1);
      while (table[slot] != kVacant && distinct[table[slot]] != id) slot = (slot + 1) & (slots_ - 1);
      if (table[slot] == kVacant) {
        distinct[count] = id;
        table[slot] = count++;
      }
      *position++ = table[slot];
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
