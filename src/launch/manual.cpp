#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "launch/engines.h"
#include "net/descriptor.h"

namespace bivy::launch {
namespace {

std::string shell_word(std::string_view text) {
  const auto plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("/.:_-").find(static_cast<char>(c)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, plain)) return std::string(text);
  std::string word = "'";
  for (const char c : text) word += c == '\'' ? std::string(R"('\'')") : std::string(1, c);
  return word + "'";
}

/// A temporary file that only its owner can read.
class SecretFile {
 public:
  explicit SecretFile(std::string_view secret) : path_(std::filesystem::temp_directory_path() / "bivy-token-XXXXXX") {
    const net::Descriptor file(mkostemp(path_.data(), O_CLOEXEC), "make a temporary file for the job's secret");
    if (write(file.get(), secret.data(), secret.size()) != std::ssize(secret)) {
      unlink(path_.c_str());
      throw Error("could not write the job's secret to {}. Free some space there, or set BIVY_TOKEN.", quote(path_));
    }
  }
  ~SecretFile() { unlink(path_.c_str()); }
  SecretFile(const SecretFile&) = delete;
  SecretFile& operator=(const SecretFile&) = delete;

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

class ManualLauncher final : public Launcher {
 public:
  explicit ManualLauncher(const LaunchRequest& request) {
    std::string assignment;
    std::string note;
    if (const char* given = std::getenv("BIVY_TOKEN"); given && request.secret == given) {
      note = "Set BIVY_TOKEN there to the value that it has here.\n";
    } else if (request.on_terminal) {
      assignment = fmt::format("BIVY_TOKEN={} ", shell_word(request.secret));
    } else {
      // Standard error is probably being kept as a log.
      assignment = fmt::format("BIVY_TOKEN=\"$(cat {})\" ", shell_word(secret_file_.emplace(request.secret).path()));
      note = "That file holds the job's secret until the job ends. Copy it to any other host that runs a worker.\n";
    }
    instructions_ = fmt::format("Waiting for {}. Start each one with:\n\n  {}{} worker --join {}\n\n{}",
                                counted(request.workers, "worker"), assignment, shell_word(request.executable.string()),
                                shell_word(request.join_address), note);
  }

  std::string instructions() const override { return instructions_; }

 private:
  std::optional<SecretFile> secret_file_;
  std::string instructions_;
};

}  // namespace

std::unique_ptr<Launcher> launch_manual(const LaunchRequest& request) {
  return std::make_unique<ManualLauncher>(request);
}

}  // namespace bivy::launch
