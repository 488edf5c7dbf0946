#include "launch/bundle.h"

#include <fmt/ranges.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "data/storage/scratch_folder.h"
#include "data/storage/storage.h"
#include "launch/clients.h"
#include "launch/user_cache.h"

namespace bivy::launch {
namespace {

namespace fs = std::filesystem;

/// The bundle of another installation is removed once no job has used it for this long.
constexpr std::chrono::days kKeptUnused(7);
constexpr size_t kAlwaysKept = 3;

fs::path prefix_of(const fs::path& program) { return program.parent_path().parent_path(); }

std::string sha256_of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

// With the CUDA libraries, a bundle is gigabytes.
void each_block(const fs::path& path, const std::function<void(std::string_view)>& visit) {
  std::ifstream file(path, std::ios::binary);
  std::string block(size_t{1} << 20U, '\0');
  while (file.read(block.data(), std::ssize(block)).gcount() > 0)
    visit({block.data(), static_cast<size_t>(file.gcount())});
  if (!file.eof()) throw Error("cannot read {}.", path.string());
}

std::string sha256_of_file(const fs::path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  EVP_DigestInit(context.get(), EVP_sha256());
  each_block(path, [&](std::string_view block) { EVP_DigestUpdate(context.get(), block.data(), block.size()); });
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  EVP_DigestFinal(context.get(), digest.data(), nullptr);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

/// Of NVIDIA's packages, what serves only to build programs, or only ops that Bivy never writes.
constexpr std::array kUnusedByDevice = {"*.a",        "*.ltoir",    "*/include",   "*/nvshmem",      "*/bin/nvcc",
                                        "*/bin/cicc", "*/cudafe++", "*/libcufft*", "*/libcusolver*", "*/libcusparse*"};

/// Changes whenever the file does, or any file in the folder.
std::string version_of(const fs::path& path) {
  std::vector<std::string> files;
  const auto add = [&](const fs::directory_entry& entry) {
    if (!entry.is_regular_file() || entry.path().extension() == ".pyc") return;
    files.push_back(fmt::format("{} {} {}", entry.path().string(), entry.file_size(),
                                entry.last_write_time().time_since_epoch().count()));
  };
  add(fs::directory_entry(path));
  if (is_directory(path)) {
    std::ranges::for_each(fs::recursive_directory_iterator(path, fs::directory_options::follow_directory_symlink), add);
  }
  std::ranges::sort(files);
  return fmt::format("{}\n", fmt::join(files, "\n"));
}

void remove_old_bundles(const fs::path& folder) {
  std::vector<data::FileInfo> bundles = data::list_folder(folder.string());
  std::ranges::sort(bundles, std::greater(), &data::FileInfo::modified);
  const std::chrono::nanoseconds limit = std::chrono::system_clock::now().time_since_epoch() - kKeptUnused;
  for (size_t i = kAlwaysKept; i < bundles.size(); ++i) {
    if (bundles[i].modified < limit.count()) data::remove_tree(bundles[i].path);
  }
}

}  // namespace

void write_bundle(const fs::path& program, const std::string& out, const DeviceFiles& device_files) {
  data::NewFile file(out);
  const data::ScratchFolder folder;
  const fs::path scratch = folder.path();

  fs::path prefix = prefix_of(program);
  if (const fs::path installer = prefix / "lib/bivy/install.sh"; fs::exists(installer)) {  // a build folder
    prefix = scratch / "installed";
    output_of({{"/bin/sh", installer, prefix}});
  }

  const fs::path root = scratch / "bivy";
  for (const char* name : {"bin", "lib", "libexec"}) fs::create_directories(root / name);
  fs::copy_file(prefix / "lib/bivy/bundle/start", root / "bin/bivy");
  const bool from_bundle = fs::exists(prefix / "libexec/bivy");
  fs::copy_file(prefix / (from_bundle ? "libexec/bivy" : "bin/bivy"), root / "libexec/bivy");
  fs::create_symlink(prefix / "lib/bivy", root / "lib/bivy");  // tar follows it
  for (const auto& [name, path] : device_files) {
    fs::create_directories(root / "device");
    fs::create_symlink(path, root / "device" / name);
  }

  const fs::path archive = scratch / "bivy.tar.gz";
  // A GPU's code is compressed already.
  Command tar{{need_program("tar"), device_files.empty() ? "--gzip" : "--use-compress-program=gzip -1"}};
  for (const char* pattern : kUnusedByDevice) tar.add({fmt::format("--exclude=bivy/device/{}", pattern)});
  output_of(tar.add({"-chf", archive, "-C", scratch, "bivy"}), std::chrono::hours(1));
  each_block(archive, [&](std::string_view block) { file.write(block); });
  file.commit();
}

Bundle cached_bundle(const fs::path& program, const std::function<void(std::string_view)>& note,
                     const DeviceFiles& device_files) {
  std::string versions = version_of(program);
  for (const auto& [name, path] : device_files) versions += version_of(path);
  const std::string key = sha256_of(versions).substr(0, 16);
  // Spark would unpack a file named .tar.gz, once more.
  const fs::path file = user_cache("bundles") / fmt::format("bivy-{}.bundle", key);
  if (!fs::exists(file)) {
    note(device_files.empty()
             ? "Packing Bivy for the nodes. This happens once."
             : "Packing Bivy and its device's files for the nodes. This happens once, and may take minutes.");
    write_bundle(program, file, device_files);
    remove_old_bundles(file.parent_path());
  }
  fs::last_write_time(file, fs::file_time_type::clock::now());
  return {file, sha256_of_file(file)};
}

fs::path launch_file(const fs::path& program, std::string_view name) {
  fs::path file = prefix_of(program) / "lib/bivy/launch" / name;
  if (fs::exists(file)) return file;
  throw InputError("{} is missing. Install Bivy again, or in a checkout run `make`.", file.string());
}

}  // namespace bivy::launch
