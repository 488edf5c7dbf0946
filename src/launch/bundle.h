#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace bivy::launch {

/// An archive that unpacks to bivy/bin/bivy.
struct Bundle {
  /// Empty if the nodes find one of the user's instead.
  std::filesystem::path file;
  std::string sha256;
};

/// Files and folders, by the names that they get in a bundle's bivy/device.
using DeviceFiles = std::map<std::string, std::filesystem::path>;

/// Packs the installation of `program` into `out`, which may be on any storage.
void write_bundle(const std::filesystem::path& program, const std::string& out, const DeviceFiles& device_files = {});

/// The bundle of `program` in the user's cache. If it must be made first, `note` is told.
Bundle cached_bundle(const std::filesystem::path& program, const std::function<void(std::string_view)>& note,
                     const DeviceFiles& device_files = {});

/// A file of the installation's lib/bivy/launch.
std::filesystem::path launch_file(const std::filesystem::path& program, std::string_view name);

}  // namespace bivy::launch
