// bivy.yarn.Client of our jar, on the class path of the user's Hadoop.
#include <fmt/ranges.h>

#include "base/environment.h"
#include "base/error.h"
#include "launch/clients.h"
#include "launch/engines.h"
#include "launch/node_script.h"

namespace bivy::launch {
namespace {

using namespace std::chrono_literals;

std::string hadoop_class_path() {
  for (const char* name : {"yarn", "hadoop"}) {
    // Node.js has a `yarn` too, which gives no answer to this.
    const std::optional<std::string> program = find_program(name, {"HADOOP_HOME"});
    std::string path = program ? last_match(answer_to({{*program, "classpath"}}), "^(/.*[:*].*)$") : "";
    if (!path.empty()) return path;
  }
  const std::string jars = environment("HADOOP_CLASSPATH");
  if (!jars.empty()) return environment({"HADOOP_CONF_DIR", "YARN_CONF_DIR"}) + ":" + jars;
  throw InputError("Hadoop's client was not found. Put `hadoop` on PATH, or set HADOOP_HOME or HADOOP_CLASSPATH.");
}

class Yarn final : public Scheduler {
 public:
  using Scheduler::Scheduler;

  std::unique_ptr<Launcher> launch(const LaunchRequest& request) override {
    Command client = application(request.bundle, worker_script(needs(), request));
    client.variables["BIVY_TOKEN"] = request.secret;
    client.add({fmt::format("routes={}", fmt::join(request.routes, ","))});
    auto clients = std::make_unique<Clients>(request.logs, std::chrono::seconds(8));
    clients->start(client, needs().workers, {.name = "YARN's client"}, "launcher");
    return clients;
  }

  std::string submit(const Submission& submission) override {
    const std::string node = node_script(needs(), submission.bundle);
    Command client = application(submission.bundle, as_worker(needs(), submission) + node);
    client.add({"coordinator=" + as_coordinator(submission) + node, "uses=" + submission.run});
    for (const std::string& input : submission.inputs) client.add({"uses=" + input});
    return last_match(output_of(client, 5min + needs().time_to_ship()), "^Submitted (application_[0-9_]+)");
  }

  JobState describe(const std::string& id) override {
    return JobState::of(last_match(answer_to(java().add({"state", id})), "^State: (.*)"),
                        {"FINISHED", "KILLED", "FAILED"});
  }

  void cancel(const std::string& id) override { answer_to(java().add({"kill", id})); }

 private:
  Command java() const {
    Command command{{java_, "-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"}};
    return command.add(needs().arguments).add({"-cp", jar_ + ":" + class_path_, "bivy.yarn.Client"});
  }

  /// A container's own folder would keep a node's workers from sharing a device's files. YARN clears this one too.
  std::string shared_folder() const {
    return needs().device.empty() ? "" : "BIVY_TMPDIR=${BIVY_TMPDIR:-${LOCAL_DIRS%%,*}}\n";
  }

  Command application(const Bundle& bundle, const std::string& worker) const {
    return java().add(
        {"submit", "jar=" + jar_, "bundle=" + (bundle.file.empty() ? needs().bundle : bundle.file.string()),
         "queue=" + needs().queue, "label=" + needs().node_label, fmt::format("workers={}", needs().workers),
         fmt::format("cores={}", needs().cores.value_or(1)), fmt::format("gpus={:d}", needs().wants_gpu()),
         fmt::format("megabytes={}", needs().megabytes()), "worker=" + granted_cores() + shared_folder() + worker});
  }

  std::string class_path_ = hadoop_class_path();
  std::string java_ = need_program("java", {"JAVA_HOME"});
  std::string jar_ = launch_file(needs().program, "bivy.jar");
};

}  // namespace

std::unique_ptr<Scheduler> open_yarn(const Needs& needs) { return std::make_unique<Yarn>(needs); }

}  // namespace bivy::launch
