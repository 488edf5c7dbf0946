#include <fmt/format.h>

#include <thread>

#include "base/error.h"
#include "cli/commands.h"
#include "data/storage.h"
#include "launch/process.h"
#include "launch/this_program.h"
#include "train/store/scratch_folder.h"

namespace bivy::cli {
namespace {

namespace fs = std::filesystem;

void run(const std::vector<std::string>& command, const fs::path& log) {
  launch::Process process(command, {}, log);
  while (!process.status()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  if (*process.status() == 0) return;
  throw Error("could not make the bundle: {} {}.\n{}", command.at(1), launch::describe_exit(*process.status()),
              data::read_file(log.string()));
}

}  // namespace

void bundle_command(const std::string& out) {
  if (!out.ends_with(".tar.gz") && !out.ends_with(".tgz")) {
    throw InputError("--out: {} would not be known for a bundle. End its name in .tar.gz or .tgz.", out);
  }
  data::NewFile file(out);
  const train::ScratchFolder folder(std::nullopt);
  const fs::path scratch = folder.path();
  const fs::path log = scratch / "log";

  fs::path prefix = launch::this_program().parent_path().parent_path();
  if (const fs::path installer = prefix / "lib/bivy/install.sh"; fs::exists(installer)) {  // a build folder
    prefix = scratch / "installed";
    run({"/bin/sh", installer, prefix}, log);
  }

  const fs::path root = scratch / "bivy";
  for (const char* name : {"bin", "lib", "libexec"}) fs::create_directories(root / name);
  fs::copy_file(prefix / "lib/bivy/bundle/start", root / "bin/bivy");
  const bool from_bundle = fs::exists(prefix / "libexec/bivy");
  fs::copy_file(prefix / (from_bundle ? "libexec/bivy" : "bin/bivy"), root / "libexec/bivy");
  fs::create_symlink(prefix / "lib/bivy", root / "lib/bivy");  // tar follows it

  const fs::path archive = scratch / "bivy.tar.gz";
  run({"/usr/bin/env", "tar", "-czhf", archive, "-C", scratch, "bivy"}, log);
  file.write(data::read_file(archive.string()));
  file.commit();
  fmt::println(stderr, "Wrote {} ({} MB). It unpacks to bivy/bin/bivy.", out, fs::file_size(archive) / 1'000'000);
}

}  // namespace bivy::cli
