#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "base/tensor.h"
#include "xla/claim.h"
#include "xla/plugin.h"

namespace bivy::xla {

/// Neither may outlive its client.
using DeviceBuffer = std::shared_ptr<pjrt::Buffer>;
using Executable = std::shared_ptr<pjrt::Executable>;

/// What every module is compiled with, as a CompileOptionsProto.
std::string compile_options();

/// One device of a PJRT plugin. Safe to use from many threads.
class Client {
 public:
  /// `unit` is such as "gpu:1". Without a number, it claims the device that the host's other processes use least.
  /// `on_compiling` is told when a compilation begins and ends, since one may take minutes.
  explicit Client(std::string_view unit, std::function<void(bool)> on_compiling = [](bool) {});
  ~Client();
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  /// Such as `device 0 ("NVIDIA H100") of PATH`.
  const std::string& description() const { return description_; }

  /// It keeps the recent ones, since each new group of workers makes its plans anew.
  Executable compile(const std::string& module) const;
  /// Returns before the work is done. An error in it shows when a result is read.
  std::vector<DeviceBuffer> start(const Executable& executable, std::span<const DeviceBuffer> arguments,
                                  size_t results) const;

  /// `data` is not needed afterwards.
  DeviceBuffer upload(DType dtype, const Extents& shape, const std::byte* data) const;
  /// The one copy of a tensor, for as long as anything holds it. The tensor must not change meanwhile.
  DeviceBuffer shared_copy(const Tensor& tensor) const;
  void download(const DeviceBuffer& buffer, size_t rank, std::span<std::byte> into) const;

 private:
  int64_t choose(std::string_view unit, std::span<const std::string> devices);
  void create(std::span<const pjrt::NamedValue> options);
  void await(pjrt::Event* event) const;
  DeviceBuffer owned(pjrt::Buffer* buffer) const;

  Plugin plugin_;
  std::function<void(bool)> on_compiling_;
  std::optional<Claim> claim_;
  pjrt::Client* client_ = nullptr;
  pjrt::Device* device_ = nullptr;
  std::string description_;

  mutable std::mutex compiled_mutex_;
  /// With their modules, the most recently used first.
  mutable std::list<std::pair<std::string, Executable>> compiled_;
  mutable std::mutex copies_mutex_;
  mutable std::map<std::tuple<const std::byte*, DType, Extents>, std::weak_ptr<pjrt::Buffer>> copies_;
};

}  // namespace bivy::xla
