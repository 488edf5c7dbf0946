// s3://BUCKET/KEY through Arrow, set up by the variables and files that AWS's own tools read.
#include <arrow/filesystem/s3fs.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/io_util.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <map>
#include <mutex>

#include "base/environment.h"
#include "base/error.h"
#include "base/text.h"
#include "data/storage/backoff.h"
#include "data/storage/remote.h"

namespace bivy::data {
namespace {

constexpr int64_t kBlockBytes = int64_t{16} << 20;

void check_s3(const arrow::Status& status) {
  if (status.ok()) return;
  const std::string& message = status.message();
  const auto says = [&](const char* words) { return message.find(words) != std::string::npos; };
  if (std::ranges::any_of(std::array{"ACCESS_DENIED", "INVALID_ACCESS_KEY_ID", "SIGNATURE_DOES_NOT_MATCH"}, says)) {
    throw InputError("S3 refused access. Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE.");
  }
  if (says("NO_SUCH_BUCKET")) throw InputError("there is no such bucket. Check its name.");
  if (says("configured region")) throw InputError("{} Set AWS_REGION to the bucket's.", message);
  if (says("NETWORK_CONNECTION")) throw Error("S3 does not answer ({}). Check AWS_ENDPOINT_URL.", message);
  throw Error("{}", message);
}

template <typename T>
T check_s3(arrow::Result<T> result) {
  check_s3(result.status());
  return result.MoveValueUnsafe();
}

class Retries final : public arrow::fs::S3RetryStrategy {
 public:
  bool ShouldRetry(const AWSErrorDetail& error, int64_t retries) override {
    return error.should_retry && backoff.should_retry(static_cast<int>(retries));
  }
  int64_t CalculateDelayBeforeNextRetry(const AWSErrorDetail& /*error*/, int64_t retries) override {
    return Backoff::pause_after(static_cast<int>(retries)).count();
  }

  Backoff backoff;
};

/// `url` may lack its scheme.
bool is_reached_directly(std::string_view url) {
  if (const size_t scheme = url.find("://"); scheme != std::string_view::npos) url.remove_prefix(scheme + 3);
  const std::string host = "." + std::string(url.substr(0, url.find_first_of(":/")));
  const std::string exempt = "localhost,127.0.0.1," + environment({"no_proxy", "NO_PROXY"});
  return std::ranges::any_of(split(exempt, ','), [&](std::string entry) {
    std::erase(entry, ' ');
    entry = entry.substr(0, entry.find(':'));
    const size_t start = entry.find_first_not_of("*.");
    return start == std::string::npos ? entry == "*" : host.ends_with("." + entry.substr(start));
  });
}

/// AWS's library heeds none of the usual variables, and keeps libcurl from doing so.
arrow::fs::S3ProxyOptions proxy_for(const arrow::fs::S3Options& options) {
  const std::string& endpoint = options.endpoint_override;
  if (is_reached_directly(endpoint.empty() ? "s3." + options.region + ".amazonaws.com" : endpoint)) return {};
  const std::string proxy = endpoint.starts_with("http://") ? environment({"http_proxy", "HTTP_PROXY"})
                                                            : environment({"https_proxy", "HTTPS_PROXY"});
  if (proxy.empty()) return {};
  auto parsed = arrow::fs::S3ProxyOptions::FromUri(proxy.find("://") == std::string::npos ? "http://" + proxy : proxy);
  // The text may hold a password, so the message does not.
  if (!parsed.ok()) throw InputError("the proxy's address is no URL. Set HTTPS_PROXY to http://HOST:PORT.");
  return *parsed;
}

/// Empty unless the failure says that the bucket is in another region.
std::string region_named_in(const arrow::Status& status) {
  constexpr std::string_view kWords = "the bucket is located in '";
  const std::string& message = status.message();
  const size_t words = message.rfind(kWords);
  if (words == std::string::npos) return "";
  const size_t start = words + kWords.size();
  return message.substr(start, message.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-", start) - start);
}

arrow::fs::S3Options options_from_environment() {
  arrow::fs::S3Options options = arrow::fs::S3Options::Defaults();
  options.region = environment({"AWS_REGION", "AWS_DEFAULT_REGION"});
  options.endpoint_override = environment({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
  options.tls_ca_file_path = environment("AWS_CA_BUNDLE");
  if (options.tls_ca_file_path.empty()) options.tls_ca_file_path = trusted_certificates();
  options.proxy_options = proxy_for(options);
  options.connect_timeout = 10;
  options.request_timeout = 60;
  options.background_writes = false;
  options.allow_delayed_open = true;  // a small file is then one request
  return options;
}

class S3Store final : public RemoteStore {
 public:
  S3Store() { check_s3(arrow::fs::EnsureS3Initialized()); }
  ~S3Store() override {
    buckets_.clear();
    arrow::fs::EnsureS3Finalized().Warn();
  }

  FileInfo info(const Location& place) const override {
    const arrow::fs::FileInfo found = check_s3(files(place).GetFileInfo(key(place)));
    retries_->backoff.note_success();
    return described("", found);
  }

  bool has_file(const Location& place) const override {
    if (place.path.empty()) return false;
    const arrow::Status opened = files(place).OpenInputFile(key(place)).status();
    const bool is_missing = arrow::internal::ErrnoFromStatus(opened) == ENOENT;
    if (!is_missing) check_s3(opened);
    retries_->backoff.note_success();
    return !is_missing;
  }

  std::vector<FileInfo> list(const Location& folder) const override {
    arrow::fs::FileSelector selector;
    selector.base_dir = key(folder);
    selector.allow_not_found = true;
    std::vector<FileInfo> entries;
    for (const auto& entry : check_s3(files(folder).GetFileInfo(selector)))
      entries.push_back(described(entry.base_name(), entry));
    return entries;
  }

  // A folder is there once it holds something.
  void make_folder(const Location& /*folder*/, uint32_t /*mode*/) const override {}

  void remove_tree(const Location& place) const override {
    const FileKind kind = info(place).kind;
    if (kind == FileKind::File) check_s3(files(place).DeleteFile(key(place)));
    if (kind == FileKind::Folder && !place.path.empty()) check_s3(files(place).DeleteDir(key(place)));
  }

  Fetch reader(const Location& file, int64_t size) const override {
    arrow::fs::FileInfo known(key(file), arrow::fs::FileType::File);
    known.set_size(size);
    return [opened = check_s3(files(file).OpenInputFile(known)), retries = retries_](int64_t offset,
                                                                                     std::span<char> into) {
      if (check_s3(opened->ReadAt(offset, std::ssize(into), into.data())) != std::ssize(into)) {
        throw Error("it changed while it was being read.");
      }
      retries->backoff.note_success();
    };
  }

  void put(const Location& file, int64_t size, const Fetch& contents, const Location& /*like*/) const override {
    const auto upload = check_s3(files(file).OpenOutputStream(key(file)));
    try {
      std::string block;
      for (int64_t done = 0; done < size; done += std::ssize(block)) {
        block.resize(std::min(kBlockBytes, size - done));
        contents(done, block);
        check_s3(upload->Write(block));
      }
      check_s3(upload->Close());
    } catch (const std::exception&) {
      std::ignore = upload->Abort();  // or its destructor would commit a part
      throw;
    }
  }

 private:
  static std::string key(const Location& place) {
    if (place.authority.empty()) throw InputError("it names no bucket. Write s3://BUCKET/KEY.");
    return place.authority + place.path;
  }

  /// For the region that the bucket is in, which S3 tells when it is asked in another.
  arrow::fs::S3FileSystem& files(const Location& place) const {
    const std::scoped_lock lock(mutex_);
    if (const auto known = buckets_.find(place.authority); known != buckets_.end()) return *known->second;
    arrow::fs::S3Options options = options_from_environment();
    options.retry_strategy = retries_;
    auto client = check_s3(arrow::fs::S3FileSystem::Make(options));
    const arrow::Status first_try = client->GetFileInfo(key(place)).status();
    if (const std::string region = region_named_in(first_try); !region.empty()) {
      options.region = region;
      options.proxy_options = proxy_for(options);
      client = check_s3(arrow::fs::S3FileSystem::Make(options));
    } else if (first_try.message().find("NETWORK_CONNECTION") != std::string::npos) {
      check_s3(first_try);
    }
    return *buckets_.emplace(place.authority, std::move(client)).first->second;
  }

  std::shared_ptr<Retries> retries_ = std::make_shared<Retries>();
  mutable std::mutex mutex_;
  mutable std::map<std::string, std::shared_ptr<arrow::fs::S3FileSystem>> buckets_;
};

}  // namespace

const RemoteStore& s3_store() {
  static const S3Store store;
  return store;
}

}  // namespace bivy::data
