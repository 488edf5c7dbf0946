#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "compile/plan.h"
#include "compile/program.h"

namespace bivy {

/// The memory of one run of a plan.
struct Frame {
  std::span<std::byte* const> buffers;
  std::span<int64_t> live_lengths;
  /// For the running kernel alone.
  std::byte* scratch = nullptr;

  template <typename T = std::byte>
  T* data(const View& view) const {
    return reinterpret_cast<T*>(buffers[view.buffer] + (view.offset * view.element_bytes()));
  }

  /// The product of the view's axes from `first` up to `last`, as long as they are in this run.
  int64_t count(const View& view, size_t first = 0, size_t last = SIZE_MAX) const {
    int64_t product = 1;
    for (size_t axis = first; axis < last && axis < view.shape.size(); ++axis) {
      product *= axis == 0 && view.live ? live_lengths[view.live->slot] * view.live->factor : view.shape[axis];
    }
    return product;
  }

  std::span<std::byte> bytes(const View& dense) const { return {data(dense), count(dense) * dense.element_bytes()}; }
};

class Kernel {
 public:
  Kernel() = default;
  Kernel(const Kernel&) = delete;
  Kernel& operator=(const Kernel&) = delete;
  virtual ~Kernel() = default;

  virtual size_t scratch_bytes() const { return 0; }
  /// Allocates no tensor memory.
  virtual void run(const Frame& frame) = 0;
};

/// What a kind of device must offer. Collectives are not its job.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  /// Whether the kernel for `op` can read this view, which is not dense, without a copy. Loops read any view.
  virtual bool reads_in_place(Op op, const View& view) const = 0;
  /// Whether the step's kernel could take this input as bfloat16, or give this output so. Never, unless products round.
  virtual bool reads_narrow(const Step& /*step*/, int /*input*/) const { return false; }
  virtual bool writes_narrow(const Step& /*step*/, int /*output*/) const { return false; }
  /// How many threads share a band's parts, or 0 if it runs no bands.
  virtual int band_threads() const = 0;
  /// The kernel may keep a reference to `step`.
  virtual std::unique_ptr<Kernel> compile(const Step& step) = 0;

  // The rest is for devices that have memory of their own.

  /// Gathers a specialised program's work into calls to those devices. It may add fetches after the program's own.
  virtual Program offload(Program program, const TensorMap& /*variables*/) const { return program; }
  /// Lets these variables, but for scalars, stay on a device such as "gpu:1", or on the usual one. Call it before
  /// anything that uses them first runs. The host may then touch them only between a `settle` and the next run.
  virtual void keep(const TensorMap& /*variables*/, const std::string& /*unit*/) {}
  virtual void settle() {}
  /// While the next step's last work runs, `next_feeds` may be called and its result copied to the device. By then the
  /// step's own feeds are no longer needed.
  virtual void look_ahead(const std::function<const TensorMap&()>& /*next_feeds*/) {}
};

}  // namespace bivy
