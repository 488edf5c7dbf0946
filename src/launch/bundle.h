#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace bivy::launch {

/// An archive that unpacks to bivy/bin/bivy.
struct Bundle {
  /// Empty if the nodes find one of the user's instead.
  std::filesystem::path file;
  std::string sha256;
};

/// Packs the installation of `program` into `out`, which may be on any storage. `gpu_packages`, if given, is a
/// folder whose jax_plugins/ and nvidia/ go with it.
void write_bundle(const std::filesystem::path& program, const std::string& out,
                  const std::filesystem::path& gpu_packages = {});

/// The bundle of `program` in the user's cache. If it must be made first, `note` is told.
Bundle cached_bundle(const std::filesystem::path& program, const std::function<void(std::string_view)>& note,
                     const std::filesystem::path& gpu_packages = {});

/// A file of the installation's lib/bivy/launch.
std::filesystem::path launch_file(const std::filesystem::path& program, std::string_view name);

}  // namespace bivy::launch
