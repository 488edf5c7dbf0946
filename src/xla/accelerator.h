#pragma once

#include <functional>
#include <map>
#include <memory>

#include "compile/backend.h"
#include "xla/client.h"

namespace bivy::xla {

/// What one device holds for a back end, between calls and between steps.
class Accelerator {
 public:
  explicit Accelerator(std::shared_ptr<const Client> client) : client_(std::move(client)) {}

  const Client& client() const { return *client_; }

  // Variables are known by their places in host memory, since views of one may go by other names.
  void keep(const Tensor& variable) { variables_.try_emplace(variable.bytes().data(), Variable{variable}); }
  bool keeps(const Tensor& variable) const { return variables_.contains(variable.bytes().data()); }
  const DeviceBuffer& variable(const std::byte* place);
  void set_variable(const std::byte* place, DeviceBuffer value);
  /// Brings the host's copies up to date, and drops the device's.
  void settle();

  /// A copy of host memory, which `stage` may have made already.
  DeviceBuffer copy_of(DType dtype, const Extents& shape, const std::byte* data) const;
  /// In place of what was staged before.
  void stage(const TensorMap& feeds);

  /// The values that a step's later calls need.
  std::map<std::string, DeviceBuffer, std::less<>>& held() { return held_; }

 private:
  struct Variable {
    Tensor host;
    DeviceBuffer device;
    bool changed = false;
  };

  std::shared_ptr<const Client> client_;
  std::map<const std::byte*, Variable> variables_;
  std::map<const std::byte*, Variable> staged_;
  std::map<std::string, DeviceBuffer, std::less<>> held_;
};

/// The kernel of a call. It calls `meanwhile` once the device has the work.
std::unique_ptr<Kernel> call_kernel(const Step& step, Accelerator& accelerator, bool bfloat16,
                                    std::function<void()> meanwhile);

}  // namespace bivy::xla
