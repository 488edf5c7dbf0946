#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "launch/bundle.h"
#include "launch/launcher.h"

namespace bivy::launch {

/// What a job asks of a cluster. docs/options.md says what each means.
struct Needs {
  /// The `bivy` program.
  std::filesystem::path program;
  /// The value of --on.
  std::string on = "local";
  int workers = 1;
  int min_workers = 1;
  /// For each process.
  std::optional<int> cores;
  std::optional<int64_t> memory;
  bool rdma = false;
  /// "gpu" or "xla", and empty for the CPU. The bundle is to carry these files of it.
  std::string device;
  DeviceFiles device_files;

  std::string ports;
  std::string queue;
  std::string node_label;
  std::vector<std::string> arguments;
  std::string bundle;
  std::string image;
  std::string volume;
  std::string manifest;
  std::string pod_template;

  /// What follows the engine's name in `on`. `spark://HOST` stands for `spark:spark://HOST`.
  std::string target() const;
  /// Each further arena of glibc's allocator takes 64 MB of address space, which counts towards `memory`.
  bool wants_one_arena() const { return memory && *memory <= int64_t{2} << 30; }
  bool wants_gpu() const { return device == "gpu"; }
  /// For engines that must be told. A device's compiler and libraries take gigabytes of their own.
  int64_t megabytes() const { return memory.value_or(int64_t{device.empty() ? 2 : 6} << 30) >> 20; }
  /// How much longer than usual a worker may take to come. The CUDA libraries take this long at 2 MB/s.
  std::chrono::minutes time_to_ship() const { return std::chrono::minutes(wants_gpu() ? 15 : 0); }
};

struct LaunchRequest {
  /// The coordinator's HOST:PORT, for people; and every one that may lead to it.
  std::string address;
  std::vector<std::string> routes;
  std::string secret;
  Bundle bundle;
  /// A local folder.
  std::filesystem::path logs;
  /// Whether standard error is a terminal, the only place where the secret may be shown.
  bool on_terminal = isatty(STDERR_FILENO) != 0;
};

/// A job whose coordinator runs in the cluster too. Its processes find each other through the run folder.
struct Submission {
  std::string run;
  /// The arguments of `bivy` for the coordinator.
  std::vector<std::string> coordinator;
  /// The job's data, for which an engine may need tokens.
  std::vector<std::string> inputs;
  Bundle bundle;
  /// Copies a local file to the run folder, under this name, and gives its path there.
  std::function<std::string(const std::filesystem::path& file, std::string_view name)> publish;
};

/// One value of --on.
class Engine {
 public:
  struct LauncherTraits {
    /// HOST:PORT to listen on, unless the user gives --listen.
    std::string_view listen = "0.0.0.0:0";
    /// How long to wait for the first worker, and then for each further one.
    std::chrono::seconds queue_wait = std::chrono::minutes(5);
    std::chrono::seconds next_wait = std::chrono::minutes(1);
    bool ships_bundle = true;
    /// Whether each worker's output goes straight to its log.
    bool keeps_logs = false;
  };

  explicit Engine(Needs needs) : needs_(std::move(needs)) {}
  virtual ~Engine() = default;
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  const Needs& needs() const { return needs_; }
  virtual LauncherTraits traits() const { return {}; }

  /// Starts the workers. They die with the calling thread, so it must outlive the launcher.
  virtual std::unique_ptr<Launcher> launch(const LaunchRequest& request) = 0;

 private:
  Needs needs_;
};

/// What an engine says of a detached job.
struct JobState {
  /// Such as "PENDING". Empty if the engine does not answer.
  std::string word;
  /// If so, the engine will start no more of its processes.
  bool has_ended = false;

  /// For an engine whose word begins with one of `ends` once the job has ended.
  static JobState of(std::string word, std::initializer_list<std::string_view> ends);
};

/// An engine that can run a job with no process of ours outside it.
class Scheduler : public Engine {
 public:
  using Engine::Engine;

  /// Gives the engine's name for the job.
  virtual std::string submit(const Submission& submission) = 0;
  virtual JobState describe(const std::string& id) = 0;
  virtual void cancel(const std::string& id) = 0;
};

/// What a user needs from the administrator of this engine, as words that may follow "Ask for".
std::string_view rights_needed(const Needs& needs);

/// An unknown engine, a missing client or a master that does not answer is an InputError that says just that.
std::unique_ptr<Engine> open_engine(const Needs& needs);
std::unique_ptr<Scheduler> open_scheduler(const Needs& needs);

}  // namespace bivy::launch
