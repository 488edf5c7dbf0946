#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "xla/plugin.h"

namespace bivy::xla {

/// Neither may outlive its client.
using DeviceBuffer = std::shared_ptr<pjrt::Buffer>;
using Executable = std::shared_ptr<pjrt::Executable>;

/// One device of a PJRT plugin.
class Client {
 public:
  /// `unit` is such as "gpu:1". Without a number, it is the device for a host's worker number `place`.
  explicit Client(std::string_view unit, int place = 0);
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Such as `device 0 ("NVIDIA H100") of PATH`.
  const std::string& description() const { return description_; }

  Executable compile(std::string_view module) const;
  /// Returns before the work is done. An error in it shows when a result is read.
  std::vector<DeviceBuffer> start(const Executable& executable, std::span<const DeviceBuffer> arguments,
                                  size_t results) const;

  /// `data` is not needed afterwards.
  DeviceBuffer upload(DType dtype, const Extents& shape, const std::byte* data) const;
  void download(const DeviceBuffer& buffer, size_t rank, std::span<std::byte> into) const;

 private:
  void create(std::span<const pjrt::NamedValue> options);
  void await(pjrt::Event* event) const;
  DeviceBuffer owned(pjrt::Buffer* buffer) const;

  Plugin plugin_;
  pjrt::Client* client_ = nullptr;
  pjrt::Device* device_ = nullptr;
  std::string description_;
};

}  // namespace bivy::xla
