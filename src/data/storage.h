#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace arrow::io {
class OutputStream;
class RandomAccessFile;
}  // namespace arrow::io

// The one way to users' files. A path is local or a file:// URI; any other scheme is an InputError.
// Failures name the path and the cause: InputError when the path is at fault (missing, not permitted, not a folder),
// and Error when the machine is (a full disk).
namespace bivy::data {

enum class FileKind : uint8_t { Missing, File, Folder, Other };

struct FileInfo {
  std::string path;
  FileKind kind = FileKind::Missing;
  int64_t size = 0;
  /// Nanoseconds since 1970.
  int64_t modified = 0;
};

/// The absolute local path that `path` stands for. It means the same in a process with another working folder.
std::string absolute_path(std::string_view path);
std::string join_path(std::string_view folder, std::string_view name);
/// What follows the last slash.
std::string_view base_name(std::string_view path);

/// Follows symbolic links.
FileInfo file_info(std::string_view path);
bool exists(std::string_view path);
/// The folder's own entries, sorted by name. Each path is `join_path(folder, name)`.
std::vector<FileInfo> list_folder(std::string_view folder);

/// Makes the folder and its parents, unless they exist.
void make_folder(std::string_view path);
/// Removes a file, or a folder with all it holds, if there is one. A symbolic link is removed, never followed.
void remove_tree(std::string_view path);

std::string read_file(std::string_view path);
std::shared_ptr<arrow::io::RandomAccessFile> open_file(std::string_view path);

/// Replaces the file as `NewFile` does.
void write_file(std::string_view path, std::string_view contents);

/// A file being written. Readers see the old contents until `commit`, and the whole of the new after it, even across
/// a power cut. Dropped without `commit`, it leaves no file behind. Missing folders are made.
class NewFile {
 public:
  explicit NewFile(std::string_view path);
  ~NewFile();
  NewFile(const NewFile&) = delete;
  NewFile& operator=(const NewFile&) = delete;

  void write(std::string_view bytes);
  void write(std::span<const std::byte> bytes);
  void commit();

  const std::string& path() const { return path_; }
  /// For Arrow's writers, which must leave it open.
  const std::shared_ptr<arrow::io::OutputStream>& stream() const { return stream_; }

 private:
  std::string path_;
  std::string target_;
  std::string temporary_;
  int descriptor_ = -1;
  std::shared_ptr<arrow::io::OutputStream> stream_;
};

}  // namespace bivy::data
