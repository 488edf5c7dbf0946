#include "api/program.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/text.h"
#include "launch/process.h"
#include "launch/this_program.h"
#include "net/descriptor.h"

namespace bivy::api {
namespace {

constexpr int kUsersFault = 2;
constexpr std::string_view kComplaint = "bivy: ";

/// Both of the program's streams, in a file that has no name.
class Output {
 public:
  std::filesystem::path path() const { return fmt::format("/proc/self/fd/{}", file_.get()); }

  void take_new_lines() {
    std::array<char, 4096> buffer{};
    for (ssize_t count = 0; (count = read(file_.get(), buffer.data(), buffer.size())) > 0;) {
      unread_.append(buffer.data(), count);
    }
    for (size_t end = 0; (end = unread_.find('\n')) != std::string::npos; unread_.erase(0, end + 1)) {
      take(unread_.substr(0, end));
    }
  }

  std::string json;
  std::string complaint;

 private:
  void take(const std::string& line) {
    if (!complaint.empty()) {
      complaint += "\n" + line;
    } else if (line.starts_with(kComplaint)) {
      complaint = line.substr(kComplaint.size());
    } else if (line.starts_with("{\"")) {
      json = line;
    } else {
      std::fputs((line + "\n").c_str(), stderr);
    }
  }

  net::Descriptor file_{memfd_create("bivy", MFD_CLOEXEC), "make a file for the output of bivy"};
  std::string unread_;
};

}  // namespace

std::string run_program(std::vector<std::string> arguments) {
  for (const std::string& argument : arguments) {
    if (argument.find('\0') != std::string::npos) throw InputError("{} holds a zero byte. Remove it.", quote(argument));
  }
  const std::string command = arguments.at(0);
  arguments.insert(arguments.begin(), launch::installed_program());

  Output output;
  launch::Process program({.arguments = std::move(arguments), .own_session = false}, output.path());
  std::optional<int> status;
  while (!status) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
    status = program.status();
    output.take_new_lines();
  }
  if (WIFEXITED(*status) && WEXITSTATUS(*status) == kUsersFault) throw InputError("{}", output.complaint);
  if (!output.complaint.empty()) throw Error("{}", output.complaint);
  if (*status != 0) throw Error("`bivy {}` {}.", command, launch::describe_exit(*status));
  return output.json;
}

}  // namespace bivy::api
