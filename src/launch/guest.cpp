#include "launch/guest.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "base/crate.h"
#include "base/environment.h"
#include "data/table/kafka.h"
#include "launch/this_program.h"
#include "net/address.h"
#include "net/rendezvous.h"

namespace bivy::launch {
namespace {

/// The threads started meanwhile leave every signal to those that wait for one.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;

 private:
  sigset_t before_{};
};

/// start.sh writes it in a folder that is to stay, and lets other workers share the files for as long as it is there.
constexpr const char* kKeyFile = "key";

/// Hosts may share a folder, and not its locks.
std::string name_of_lock() { return "lock-" + net::host_name(); }

/// Empty if the file cannot be opened, or another process has it locked.
net::Descriptor locked(const std::filesystem::path& path, int flags) {
  const int opened = open(path.c_str(), flags | O_RDWR | O_CLOEXEC, 0600);
  net::Descriptor file = opened < 0 ? net::Descriptor() : net::Descriptor(opened, "open a lock");
  return file && flock(opened, LOCK_EX | LOCK_NB) == 0 ? std::move(file) : net::Descriptor();
}

void remove_home(const std::filesystem::path& home) {
  std::error_code ignored;
  std::filesystem::remove(home / kKeyFile, ignored);
  std::filesystem::remove_all(home, ignored);
}

void remove_abandoned_homes(const std::filesystem::path& parent) {
  std::error_code error;
  for (std::filesystem::directory_iterator entry(parent, error), end; !error && entry != end; entry.increment(error)) {
    const std::filesystem::path& path = entry->path();
    struct stat status = {};
    const bool is_ours = path.filename().string().starts_with("bivy-") && lstat(path.c_str(), &status) == 0 &&
                         S_ISDIR(status.st_mode) && status.st_uid == geteuid();
    if (is_ours && locked(path / name_of_lock(), 0)) remove_home(path);
  }
}

}  // namespace

Guest::Guest(bool needs_rdma) {
  const std::string home = environment("BIVY_UNPACKED");
  std::error_code ignored;
  if (home.empty() || !std::filesystem::equivalent(home, this_program().parent_path() / "../..", ignored)) return;
  home_ = home;

  const SignalsBlocked blocked;
  // PR_SET_PDEATHSIG would fire when the parent's thread ends, which in some engines is at once.
  watcher_ = std::jthread([this, parent = getppid()](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(std::chrono::milliseconds(100))) {
      if (getppid() == parent) continue;
      remove_home(home_);
      kill(getpid(), SIGKILL);
    }
  });
  remove_abandoned_homes(home_.parent_path());
  if (exists(home_ / kKeyFile, ignored)) {
    // It gets its name only once it is locked.
    lock_ = locked(home_ / "lock", O_CREAT);
    if (lock_) std::filesystem::rename(home_ / "lock", home_ / name_of_lock(), ignored);
    return;
  }
  for (const char* names : {"libnss_files.so.2", "libnss_dns.so.2"}) dlopen(names, RTLD_NOW);
  net::load_transport(needs_rdma ? net::TransportChoice::Rdma : net::TransportChoice::Auto);
  data::load_kafka_plug_ins();
  Crate::load_all();
  remove_home(home_);
}

Guest::~Guest() {
  if (!home_.empty()) remove_home(home_);
}

}  // namespace bivy::launch
