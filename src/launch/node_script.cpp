#include "launch/node_script.h"

#include <fmt/ranges.h>
#include <sys/utsname.h>

#include "base/error.h"
#include "data/storage/storage.h"
#include "launch/shell.h"
#include "net/acceptor.h"

namespace bivy::launch {
namespace {

std::string set_arguments(const std::vector<std::string>& arguments) {
  return "set -- " + shell_words(arguments) + "\n";
}

std::string worker_with(const Needs& needs, std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(), "worker");
  if (needs.rdma) arguments.emplace_back("--rdma");
  return set_arguments(arguments);
}

/// Packed and unpacked together.
std::string room_for_bundle(const Needs& needs) {
  if (needs.wants_gpu()) return "5 GB";
  return needs.device.empty() ? "250 MB" : "1 GB";
}

}  // namespace

std::string node_script(const Needs& needs, const Bundle& bundle, std::vector<std::string> places) {
  if (bundle.file.empty()) places = {needs.bundle};
  utsname system{};
  uname(&system);
  std::string script = fmt::format("sum={} machine={} places={} room={} device={}\n", shell_word(bundle.sha256),
                                   shell_word(system.machine), shell_word(fmt::format("{}", fmt::join(places, "\n"))),
                                   shell_word(room_for_bundle(needs)), shell_word(needs.device));
  if (needs.wants_one_arena()) script += "export MALLOC_ARENA_MAX=1\n";
  return script + data::read_file(launch_file(needs.program, "start.sh").string());
}

std::string granted_cores(std::string_view shell_expression) {
  return fmt::format("export BIVY_CORES=\"${{BIVY_CORES:-{}}}\"\n", shell_expression);
}

std::string worker_script(const Needs& needs, const LaunchRequest& request) {
  std::vector<std::string> places = {request.bundle.file};
  // A mirror may be out of reach, or gone.
  for (const std::string_view path : {net::kMirroredPath, net::kDownloadPath}) {
    for (const std::string& route : request.routes) places.push_back(fmt::format("http://{}{}", route, path));
  }
  const std::string mirrors =
      request.bundle.file.empty() ? "" : fmt::format("export BIVY_MIRROR_PORTS={}\n", shell_word(needs.ports));
  // The coordinator is listening already, so if it does not answer it is gone.
  return worker_with(needs, {"--join", fmt::format("{}", fmt::join(request.routes, ",")), "--wait", "4s"}) + mirrors +
         node_script(needs, request.bundle, places);
}

std::string as_worker(const Needs& needs, const Submission& submission) {
  return worker_with(needs, {"--run", submission.run});
}

// The shell outlives a SIGTERM, or the program under it would be orphaned before it had saved its work.
// A trap runs at once only while the shell is in `wait`, which then returns early.
std::string restarted(const std::string& script, std::string_view statuses, std::string_view result) {
  return fmt::format(
      "ending=\ntrap 'ending=yes' TERM\nfor try in 1 2 3 4 5; do\nsh -c {} &\nchild=$!\n"
      "while wait $child; status=$?; kill -0 $child 2>/dev/null; do :; done\n"
      "case $ending$status in yes*) break ;; {}) ;; *) break ;; esac\ndone\nexit {}\n",
      shell_word(script), statuses, result);
}

std::string as_coordinator(const Submission& submission) { return set_arguments(submission.coordinator); }

std::string script_from_shared_bundle(const Needs& needs, const Submission& submission) {
  const std::filesystem::path& file = submission.bundle.file;
  if (data::is_url(needs.bundle) && !needs.bundle.starts_with("http")) {
    throw InputError("the nodes cannot read cluster.bundle before they have Bivy. Give a path, or an http(s):// URL.");
  }
  const bool beside_run = !file.empty() && data::is_local(submission.run);
  return node_script(needs, submission.bundle, {beside_run ? submission.publish(file, "bivy.tar.gz") : file.string()});
}

}  // namespace bivy::launch
