#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "base/error.h"

namespace bivy::testing {

/// A temporary folder that goes away with the test.
class Scratch {
 public:
  Scratch() : root_((std::filesystem::temp_directory_path() / "bivy-test-XXXXXX").string()) {
    BIVY_CHECK(mkdtemp(root_.data()) != nullptr);
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(root_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::string& root() const { return root_; }
  std::string path(std::string_view name) const { return root_ + "/" + std::string(name); }

  /// Writes a file, making its folders, and returns its path.
  std::string write(std::string_view name, std::string_view contents) const {
    std::string file = path(name);
    std::filesystem::create_directories(std::filesystem::path(file).parent_path());
    std::ofstream(file, std::ios::binary) << contents;
    return file;
  }

 private:
  std::string root_;
};

}  // namespace bivy::testing
