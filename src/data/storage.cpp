#include "data/storage.h"

#include <arrow/filesystem/localfs.h>
#include <arrow/io/file.h>
#include <arrow/util/io_util.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <filesystem>
#include <random>

#include "base/error.h"
#include "base/text.h"
#include "data/arrow_status.h"

namespace bivy::data {
namespace {

void check_errno(int code, std::string_view action, std::string_view path) {
  if (code != 0) check(arrow::internal::IOErrorFromErrno(code, ""), action, path);
}

std::string_view scheme_of(std::string_view path) {
  const size_t end = path.find("://");
  if (end == std::string_view::npos) return {};
  const std::string_view scheme = path.substr(0, end);
  return std::ranges::all_of(scheme, [](unsigned char c) { return std::isalnum(c) != 0 || c == '+'; }) ? scheme : "";
}

FileKind kind_of(arrow::fs::FileType type) {
  if (type == arrow::fs::FileType::NotFound) return FileKind::Missing;
  if (type == arrow::fs::FileType::File) return FileKind::File;
  return type == arrow::fs::FileType::Directory ? FileKind::Folder : FileKind::Other;
}

FileInfo described(std::string path, const arrow::fs::FileInfo& info) {
  return {std::move(path), kind_of(info.type()), std::max<int64_t>(info.size(), 0),
          info.mtime().time_since_epoch().count()};
}

/// Opening a pipe would wait for its other end, and a rename would replace a device.
void refuse_unless_file_or_missing(std::string_view action, std::string_view path) {
  const FileKind kind = file_info(path).kind;
  if (kind == FileKind::Folder) throw InputError("cannot {} {}: it is a folder. Name a file.", action, path);
  if (kind == FileKind::Other) {
    throw InputError("cannot {} {}: it is a pipe or a device. Use an ordinary file.", action, path);
  }
}

/// Makes a new name in the folder durable. Some network file systems cannot, and have no need to.
void sync_folder(const std::filesystem::path& folder) {
  const int descriptor = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  fsync(descriptor);
  close(descriptor);
}

}  // namespace

std::string absolute_path(std::string_view path) {
  if (path.empty() || path.find('\0') != std::string_view::npos) {
    throw InputError("{} is not a path. Name a file or a folder.", quote(path));
  }
  const std::string_view scheme = scheme_of(path);
  if (scheme.empty()) return std::filesystem::absolute(path).string();
  if (scheme != "file") {
    throw InputError("{}: Bivy cannot use {}:// paths. Use a local or mounted path.", quote(path), scheme);
  }
  const auto local = arrow::fs::LocalFileSystem().PathFromUri(std::string(path));
  if (!local.ok()) throw InputError("{} is not a local file's URI. Write it as file:///folder/name.", quote(path));
  return *local;
}

std::string join_path(std::string_view folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.empty() || folder.ends_with('/') ? "" : "/", name);
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

FileInfo file_info(std::string_view path) {
  return described(std::string(path),
                   check(arrow::fs::LocalFileSystem().GetFileInfo(absolute_path(path)), "reach", path));
}

bool exists(std::string_view path) { return file_info(path).kind != FileKind::Missing; }

std::vector<FileInfo> list_folder(std::string_view folder) {
  // Arrow's own listing leaves out broken links, which would drop a file from a table in silence.
  std::error_code failure;
  std::vector<FileInfo> entries;
  for (const auto& entry : std::filesystem::directory_iterator(absolute_path(folder), failure)) {
    entries.push_back(file_info(entry.path().string()));
    entries.back().path = join_path(folder, entry.path().filename().string());
  }
  check_errno(failure.value(), "list", folder);
  std::ranges::sort(entries, {}, &FileInfo::path);
  return entries;
}

void make_folder(std::string_view path) {
  check(arrow::fs::LocalFileSystem().CreateDir(absolute_path(path), true), "make the folder", path);
}

void remove_tree(std::string_view path) {
  std::string local = absolute_path(path);
  // With a slash at its end, a link would be followed.
  while (local.ends_with('/')) local.pop_back();
  std::error_code failure;
  std::filesystem::remove_all(local, failure);
  check_errno(failure.value(), "remove", path);
}

std::shared_ptr<arrow::io::RandomAccessFile> open_file(std::string_view path) {
  refuse_unless_file_or_missing("read", path);
  return check(arrow::fs::LocalFileSystem().OpenInputFile(absolute_path(path)), "read", path);
}

std::string read_file(std::string_view path) {
  const auto file = open_file(path);
  std::string contents(check(file->GetSize(), "read", path), '\0');
  contents.resize(check(file->Read(std::ssize(contents), contents.data()), "read", path));
  return contents;
}

void write_file(std::string_view path, std::string_view contents) {
  NewFile file(path);
  file.write(contents);
  file.commit();
}

NewFile::NewFile(std::string_view path) : path_(path) {
  refuse_unless_file_or_missing("write", path);
  // Through a link, the file that it points to is replaced, and the link stays.
  std::error_code failure;
  const std::filesystem::path target = std::filesystem::weakly_canonical(absolute_path(path), failure);
  check_errno(failure.value(), "write", path);
  if (!target.has_filename()) throw InputError("cannot write {}: it ends in a slash. Name a file.", path);
  target_ = target.string();
  make_folder(target.parent_path().string());

  std::random_device random;
  temporary_ = (target.parent_path() / fmt::format(".bivy-{:08x}{:08x}.tmp", random(), random())).string();
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  check_errno(descriptor_ < 0 ? errno : 0, "write", path);
  stream_ = check(arrow::io::FileOutputStream::Open(descriptor_), "write", path);
}

NewFile::~NewFile() {
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void NewFile::write(std::string_view bytes) { check(stream_->Write(bytes), "write", path_); }

void NewFile::write(std::span<const std::byte> bytes) {
  check(stream_->Write(bytes.data(), std::ssize(bytes)), "write", path_);
}

void NewFile::commit() {
  BIVY_CHECK(!stream_->closed());
  check_errno(fsync(descriptor_) != 0 ? errno : 0, "write", path_);
  check(stream_->Close(), "write", path_);
  check(arrow::fs::LocalFileSystem().Move(temporary_, target_), "write", path_);
  temporary_.clear();
  sync_folder(std::filesystem::path(target_).parent_path());
}

}  // namespace bivy::data
