#pragma once

#include <cstddef>
#include <memory>
#include <string_view>

namespace bivy::data {

/// A file's bytes, for reading only. The system keeps those that are in use, and may drop the rest.
struct MappedFile {
  /// A remote file is first copied to the temporary folder, and so is any with `copies`. Nothing that then happens to
  /// the file can reach the result. Otherwise, writing over it in place would.
  static MappedFile of(std::string_view path, bool copies);

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.get()), size}; }
  /// Its 64-bit XXH3. Reading it for this leaves none of it in the process's memory.
  uint64_t checksum() const;

  std::shared_ptr<std::byte> bytes;
  size_t size = 0;
  /// A small one is simply read.
  bool is_mapped = false;
};

}  // namespace bivy::data
