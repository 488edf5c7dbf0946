// spark-submit, running bivy.spark.Driver of our jar.
#include <fmt/format.h>
#include <openssl/evp.h>

#include "base/error.h"
#include "data/storage/http.h"
#include "launch/clients.h"
#include "launch/engines.h"
#include "launch/node_script.h"

namespace bivy::launch {
namespace {

/// The executor's JVM only watches a child. This is the least that Spark accepts.
constexpr int kExecutorMegabytes = 512;
constexpr int kJvmOverheadMegabytes = 384;
/// For each worker. Spark would end them all at the fourth.
constexpr int kMostLostExecutors = 1000;

/// Arguments pass through shells on their way to a driver in the cluster.
std::string base64(const std::string& text) {
  std::string encoded((text.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(encoded.data()), reinterpret_cast<const unsigned char*>(text.data()),
                  static_cast<int>(text.size()));
  return encoded;
}

/// Spark reads a URL's escapes, and takes a local path as it is.
std::string as_spark_spells(const std::string& path) {
  if (data::is_local(path) || path.starts_with("http")) return path;
  const data::Location place = data::Location::parse(path);
  return data::Location{place.scheme == "s3" ? "s3a" : place.scheme, place.authority, data::url_escaped(place.path)}
      .text();
}

class Spark final : public Scheduler {
 public:
  explicit Spark(const Needs& wanted) : Scheduler(wanted), master_(wanted.target()) {
    if (master_.starts_with("spark://")) check_reachable("Spark's master", master_);
  }

  std::unique_ptr<Launcher> launch(const LaunchRequest& request) override {
    Command spark = submit_with({"--deploy-mode", "client"});
    spark.variables["BIVY_TOKEN"] = request.secret;
    spark.add({jar_, as_spark_spells(or_users(request.bundle.file)), std::to_string(needs().workers),
               base64(worker_script(needs(), request))});
    auto clients = std::make_unique<Clients>(request.logs, std::chrono::seconds(5));
    clients->start(spark, needs().workers);
    return clients;
  }

  std::string submit(const Submission& submission) override {
    Command spark = submit_with({"--deploy-mode", "cluster", "--supervise"});
    const std::filesystem::path& bundle = submission.bundle.file;
    const std::string node = node_script(needs(), submission.bundle);
    spark.add({as_spark_spells(submission.publish(jar_, "bivy.jar")),
               as_spark_spells(or_users(bundle.empty() ? "" : submission.publish(bundle, "bivy.bundle"))),
               std::to_string(needs().workers), base64(as_worker(needs(), submission) + node),
               base64(as_coordinator(submission) + node)});
    return last_match(output_of(spark), "(driver-[0-9]+-[0-9]+|application_[0-9]+_[0-9]+)");
  }

  JobState describe(const std::string& id) override {
    if (const std::unique_ptr<Scheduler> yarn = yarn_for(id)) return yarn->describe(id);
    if (!id.starts_with("driver-")) return {};
    return JobState::of(last_match(answer_to(with_master().add({"--status", id})),
                                   "(SUBMITTED|RUNNING|FINISHED|RELAUNCHING|KILLED|FAILED|ERROR)\"?,?$"),
                        {"FINISHED", "KILLED", "FAILED", "ERROR"});
  }

  // Where it cannot be cancelled, a driver whose job was withdrawn ends as soon as it starts.
  void cancel(const std::string& id) override {
    if (const std::unique_ptr<Scheduler> yarn = yarn_for(id)) yarn->cancel(id);
    if (id.starts_with("driver-")) answer_to(with_master().add({"--kill", id}));
  }

 private:
  /// spark-submit tells nothing of a job on YARN. Null for any other job, or without Hadoop's client.
  std::unique_ptr<Scheduler> yarn_for(const std::string& id) const try {
    return id.starts_with("application_") ? open_yarn({.program = needs().program}) : nullptr;
  } catch (const InputError&) {
    return nullptr;
  }

  std::string or_users(const std::string& bundle) const { return bundle.empty() ? needs().bundle : bundle; }

  Command with_master() const {
    Command spark{{submit_}};
    return master_.empty() ? spark : spark.add({"--master", master_});
  }

  Command submit_with(const std::vector<std::string>& mode) const {
    Command spark = with_master().add(mode).add({"--name", "bivy", "--class", "bivy.spark.Driver"});
    const auto set = [&](std::string_view key, const auto& value) {
      spark.add({"--conf", fmt::format("spark.{}={}", key, value)});
    };
    const int cores = needs().cores.value_or(1);
    set("executor.instances", needs().workers);
    set("executor.cores", cores);
    set("task.cpus", cores);
    set("cores.max", cores * needs().workers);
    if (needs().wants_gpu()) set("executor.resource.gpu.amount", 1);
    if (needs().wants_gpu()) set("task.resource.gpu.amount", 1);
    for (const std::string role : {"executor", "driver"}) {
      set(role + ".memory", fmt::format("{}m", kExecutorMegabytes));
      set(role + ".memoryOverhead", fmt::format("{}m", needs().megabytes() + kJvmOverheadMegabytes));
    }
    set("dynamicAllocation.enabled", false);
    set("speculation", false);
    set("task.maxFailures", kMostLostExecutors);
    set("yarn.submit.waitAppCompletion", mode.at(1) == "client");
    set("kubernetes.submission.waitAppCompletion", false);
    if (!needs().queue.empty()) set("yarn.queue", needs().queue);
    for (const std::string role : {"executor", "am"}) {
      if (!needs().node_label.empty()) set("yarn." + role + ".nodeLabelExpression", needs().node_label);
    }
    return spark.add(needs().arguments);
  }

  std::string submit_ = need_program("spark-submit", {"SPARK_HOME"});
  std::string jar_ = launch_file(needs().program, "bivy.jar");
  std::string master_;
};

}  // namespace

std::unique_ptr<Scheduler> open_spark(const Needs& needs) { return std::make_unique<Spark>(needs); }

}  // namespace bivy::launch
