#include "launch/this_program.h"

#include <string_view>

namespace bivy::launch {

std::filesystem::path this_program() {
  std::string running = std::filesystem::read_symlink("/proc/self/exe");
  // To the kernel, a bundle that runs on its own libc is that libc's loader.
  constexpr std::string_view kLoader = "/lib/bivy/bundle/libc/ld.so";
  if (running.ends_with(kLoader)) return running.substr(0, running.size() - kLoader.size()) + "/bin/bivy";
  return running;
}

}  // namespace bivy::launch
