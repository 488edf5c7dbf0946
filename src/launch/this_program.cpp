#include "launch/this_program.h"

#include <dlfcn.h>

#include <string_view>

namespace bivy::launch {

std::filesystem::path this_program() {
  std::string running = std::filesystem::read_symlink("/proc/self/exe");
  // To the kernel, a bundle that runs on its own libc is that libc's loader.
  constexpr std::string_view kLoader = "/lib/bivy/bundle/libc/ld.so";
  if (running.ends_with(kLoader)) return running.substr(0, running.size() - kLoader.size()) + "/bin/bivy";
  return running;
}

std::filesystem::path installed_program() {
  Dl_info code{};
  const bool found = dladdr(reinterpret_cast<void*>(&installed_program), &code) != 0;
  const std::filesystem::path file = found ? code.dli_fname : "";
  if (!file.filename().string().starts_with("libbivy.so")) return this_program();
  return weakly_canonical(file).parent_path().parent_path() / "bin/bivy";
}

}  // namespace bivy::launch
