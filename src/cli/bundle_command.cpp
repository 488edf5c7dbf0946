#include <fmt/format.h>

#include "base/error.h"
#include "cli/commands.h"
#include "cli/stop_signals.h"
#include "data/storage/storage.h"
#include "launch/bundle.h"
#include "launch/this_program.h"
#include "xla/plugin.h"

namespace bivy::cli {

void bundle_command(const std::string& out, const train::Job& job) {
  if (!out.ends_with(".tar.gz") && !out.ends_with(".tgz")) {
    throw InputError("--out: {} would not be known for a bundle. End its name in .tar.gz or .tgz.", out);
  }
  const StopSignals signals({SIGINT, SIGTERM, SIGHUP});
  const std::string device = *job.text("device");
  const launch::DeviceFiles files = xla::files_of_device(device);
  if (device != "cpu" && files.empty()) {
    throw InputError("--device: there is no plugin to pack. Set BIVY_PJRT_PLUGIN to its file.");
  }
  launch::write_bundle(launch::this_program(), out, files);
  fmt::println(stderr, "Wrote {} ({} MB). It unpacks to bivy/bin/bivy.", out, data::file_info(out).size / 1'000'000);
}

}  // namespace bivy::cli
