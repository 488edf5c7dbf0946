#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "data/storage/storage.h"

namespace arrow::fs {
struct FileInfo;
}

namespace bivy::data {

/// SCHEME://AUTHORITY/PATH, taken as it is written: nothing in it is an escape.
struct Location {
  std::string scheme;
  std::string authority;
  /// From the root, with no `.` or `..` in it, and no slash at its end.
  std::string path;

  static Location parse(std::string_view text);
  std::string text() const { return scheme + "://" + authority + path; }
};

/// Fills `into` with a file's bytes from `offset` on. All of them exist.
using Fetch = std::function<void(int64_t offset, std::span<char> into)>;

/// Files on other machines. It need not rename or append. Thread-safe.
/// An error gives only the cause and the remedy, as the caller adds the action and the path.
class RemoteStore {
 public:
  RemoteStore() = default;
  virtual ~RemoteStore() = default;
  RemoteStore(const RemoteStore&) = delete;
  RemoteStore& operator=(const RemoteStore&) = delete;

  /// The caller fills in `path`.
  virtual FileInfo info(const Location& place) const = 0;
  virtual bool has_file(const Location& place) const { return info(place).kind == FileKind::File; }
  /// Each `path` is an entry's name alone.
  virtual std::vector<FileInfo> list(const Location& folder) const = 0;
  virtual void make_folder(const Location& folder, uint32_t mode) const = 0;
  virtual void remove_tree(const Location& place) const = 0;
  virtual Fetch reader(const Location& file, int64_t size) const = 0;
  /// Replaces the file in one step, and makes its folders. It gets the permissions of `like`, if that exists.
  virtual void put(const Location& file, int64_t size, const Fetch& contents, const Location& like) const = 0;
};

// Each is made once, from the environment.
const RemoteStore& azure_store();
const RemoteStore& gcs_store();
const RemoteStore& hdfs_store();
const RemoteStore& relay_store();
const RemoteStore& s3_store();

/// Keeps the bytes in a temporary file, from which `put` may read them as often as it must.
std::unique_ptr<Draft> spooled_draft(std::function<void(int64_t size, const Fetch& contents)> put);

/// The file of the certificates to trust, or empty text. The place that our libraries were built with is on no node.
std::string trusted_certificates();

FileInfo described(std::string path, const arrow::fs::FileInfo& info);

}  // namespace bivy::data
