#include "xla/plugin.h"

#include <dlfcn.h>
#include <fmt/ranges.h>
#include <glob.h>
#include <pthread.h>
#include <sys/utsname.h>

#include <array>
#include <optional>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"

namespace bivy::xla {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kInstallAdvice = "Install NVIDIA's with `pip install 'bivy[gpu]'`, or 'bivy[gpu-cuda12]'";
constexpr const char* kGpuPlugin = "jax_plugins/xla_cuda*/xla_cuda_plugin.so";
constexpr const char* kBundledPlugin = "pjrt_plugin.so";

std::string escaped_for_glob(const std::string& path) {
  std::string escaped;
  for (const char c : path) escaped += {'\\', c};
  return escaped;
}

/// Of several, that of the newest Python and CUDA.
std::optional<fs::path> last_found(const fs::path& folder, const std::string& pattern) {
  glob_t found{};
  std::optional<fs::path> path;
  if (glob((escaped_for_glob(folder) + "/" + pattern).c_str(), 0, nullptr, &found) == 0) {
    path = found.gl_pathv[found.gl_pathc - 1];
  }
  globfree(&found);
  return path;
}

std::vector<fs::path> places_for_packages() {
  std::vector<fs::path> places;
  Dl_info code{};
  dladdr(reinterpret_cast<void*>(&places_for_packages), &code);
  const bool is_library = fs::path(code.dli_fname).filename().string().starts_with("libbivy");
  // In a bundle or a wheel, they lie some way above this program.
  for (fs::path folder = fs::weakly_canonical(is_library ? code.dli_fname : "/proc/self/exe").parent_path();
       folder != folder.root_path(); folder = folder.parent_path()) {
    if (exists(folder / "lib/bivy")) places.push_back(folder / "device");
    if (folder.filename().string().ends_with("-packages")) places.push_back(folder);
  }
  for (const fs::path& prefix : {fs::path(environment("BIVY_PYTHON")).parent_path().parent_path(),
                                 fs::path(environment("VIRTUAL_ENV")), fs::path(environment("CONDA_PREFIX"))}) {
    if (const auto site = prefix.empty() ? std::nullopt : last_found(prefix, "lib/python3*/site-packages")) {
      places.push_back(*site);
    }
  }
  return places;
}

/// The folder that holds jax_plugins/, with NVIDIA's plugin, and nvidia/, with the CUDA libraries.
fs::path find_gpu_packages() {
  for (const fs::path& place : places_for_packages()) {
    if (last_found(place, kGpuPlugin)) return place;
  }
  throw InputError("the device gpu needs a PJRT plugin, and none was found. {}.", kInstallAdvice);
}

/// The user's, or else a bundle's: an engine may pass on a variable that names a file of the submitting machine.
std::optional<fs::path> find_other_plugin() {
  std::error_code ignored;
  if (const fs::path named = environment("BIVY_PJRT_PLUGIN"); is_regular_file(named, ignored)) return absolute(named);
  for (const fs::path& place : places_for_packages()) {
    if (exists(place / kBundledPlugin, ignored)) return place / kBundledPlugin;
  }
  return std::nullopt;
}

std::string plugin_path(std::string_view kind) {
  if (kind == "gpu") {
    const fs::path packages = find_gpu_packages();
    // cuDNN does not always find this one by itself.
    if (const auto compiler = last_found(packages, "nvidia/*/lib/libnvrtc.so.*")) dlopen(compiler->c_str(), RTLD_LAZY);
    return last_found(packages, kGpuPlugin).value();
  }
  std::string path = find_other_plugin().value_or(environment("BIVY_PJRT_PLUGIN"));
  if (path.empty()) {
    throw InputError(
        "the device xla needs a PJRT plugin. Install your device's, and set BIVY_PJRT_PLUGIN to its file.");
  }
  return path;
}

/// A worker gives its threads small stacks, and XLA's compilers count on the usual size.
void restore_stack_size() {
  constexpr size_t kUsualBytes = size_t{8} << 20U;
  pthread_attr_t attributes;
  if (pthread_getattr_default_np(&attributes) != 0) return;
  size_t bytes = 0;
  pthread_attr_getstacksize(&attributes, &bytes);
  pthread_attr_setstacksize(&attributes, std::max(bytes, kUsualBytes));
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

const pjrt::Api* load_plugin(const std::string& path) {
  restore_stack_size();
  void* const library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr)
    throw InputError("cannot load the PJRT plugin: {}. Install it, or correct its path.", dlerror());
  const auto entry = reinterpret_cast<const pjrt::Api* (*)()>(dlsym(library, "GetPjrtApi"));
  const pjrt::Api* const api = entry == nullptr ? nullptr : entry();
  if (api == nullptr) {
    throw InputError("{} is no PJRT plugin: it has no GetPjrtApi. Install your device's, and name that.", path);
  }
  if (api->major_version != pjrt::kMajorVersion || api->minor_version < pjrt::kLeastMinorVersion ||
      api->head.bytes < sizeof(pjrt::Api)) {
    throw InputError("{0} speaks PJRT {1}.{2}, and Bivy needs {3}.{4} or a later {3}.x. Install a plugin that does.",
                     path, api->major_version, api->minor_version, pjrt::kMajorVersion, pjrt::kLeastMinorVersion);
  }
  return api;
}

std::string this_host() {
  utsname system{};
  uname(&system);
  return quote(system.nodename);
}

/// Its UUID, or else what CUDA_VISIBLE_DEVICES calls it.
std::string name_of_gpu(void* driver, int number) {
  const auto get = reinterpret_cast<int (*)(int*, int)>(dlsym(driver, "cuDeviceGet"));
  const auto identify = reinterpret_cast<int (*)(unsigned char*, int)>(dlsym(driver, "cuDeviceGetUuid_v2"));
  std::array<unsigned char, 16> uuid{};
  if (int gpu = 0; get != nullptr && identify != nullptr && get(&gpu, number) == 0 && identify(uuid.data(), gpu) == 0) {
    return fmt::format("{:02x}", fmt::join(uuid, ""));
  }
  const std::vector<std::string> listed = split(environment("CUDA_VISIBLE_DEVICES"), ',');
  return number < std::ssize(listed) && !listed[number].empty() ? listed[number] : std::to_string(number);
}

}  // namespace

std::map<std::string, fs::path> files_of_device(std::string_view kind) {
  if (kind == "gpu") {
    const fs::path packages = find_gpu_packages();
    if (!exists(packages / "nvidia")) {
      throw InputError(
          "{} has NVIDIA's plugin, but not the CUDA libraries. Install them with `pip install 'bivy[gpu]'`.",
          packages.string());
    }
    // The plugin finds its libraries by where they lie beside it.
    return {{"jax_plugins", packages / "jax_plugins"}, {"nvidia", packages / "nvidia"}};
  }
  const std::optional<fs::path> plugin = kind == "xla" ? find_other_plugin() : std::nullopt;
  if (!plugin) return {};
  return {{kBundledPlugin, *plugin}};
}

std::vector<std::string> visible_gpus() {
  void* const driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL);
  if (driver == nullptr) {
    throw InputError(
        "the device gpu needs NVIDIA's driver, and libcuda.so.1 is not on {}. Install the driver, or ask "
        "for nodes that have it.",
        this_host());
  }
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int gpus = 0;
  if (start == nullptr || count == nullptr || start(0) != 0 || count(&gpus) != 0 || gpus == 0) {
    throw InputError("NVIDIA's driver shows no GPU on {}, and CUDA_VISIBLE_DEVICES is {}. See what nvidia-smi says.",
                     this_host(), quote(environment("CUDA_VISIBLE_DEVICES")));
  }
  std::vector<std::string> names(gpus);
  for (int number = 0; number < gpus; ++number) names[number] = name_of_gpu(driver, number);
  return names;
}

Plugin::Plugin(std::string_view kind) : path_(plugin_path(kind)), api_(load_plugin(path_)) { call(pjrt::Initialize{}); }

void Plugin::check(pjrt::Error* error) const {
  if (error == nullptr) return;
  Padded<pjrt::ErrorMessage> asked{{sizeof(asked)}, {error}};
  api_->functions[pjrt::ErrorMessage::kSlot](&asked);
  constexpr size_t kMostShown = 2000;
  const std::string message(asked.arguments.text, std::min(asked.arguments.length, kMostShown));
  call_quietly(pjrt::DestroyError{error});
  throw Error("XLA: {}", message);
}

}  // namespace bivy::xla
