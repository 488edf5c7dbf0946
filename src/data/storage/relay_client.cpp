#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>

#include "base/error.h"
#include "base/json.h"
#include "data/storage/relay.h"
#include "data/storage/remote.h"
#include "net/frame.h"
#include "net/secret.h"

namespace bivy::data {
namespace {

/// A commit may have to pass a large file on to other storage.
constexpr auto kPatience = std::chrono::minutes(10);

// A relayed path is bivy://IP:PORT/SCHEME/AUTHORITY/PATH, where "-" stands for an empty part.
std::string original_path(const Location& place) {
  const size_t second = place.path.find('/', 1);
  const size_t third = std::min(place.path.find('/', second + 1), place.path.size());
  if (second == std::string::npos) throw InputError("only Bivy's own workers use such paths. Check the path.");
  const std::string scheme = place.path.substr(1, second - 1);
  const std::string authority = place.path.substr(second + 1, third - second - 1);
  const std::string path = place.path.substr(third);
  return scheme == "-" ? path : Location{scheme, authority == "-" ? "" : authority, path}.text();
}

/// One stream to the coordinator, about one path. Threads that ask take turns.
class Line {
 public:
  explicit Line(const Location& place) : path_(original_path(place)) {
    const auto deliver = [answers = answers_](std::string_view frame) {
      const std::scoped_lock lock(answers->mutex);
      answers->frames.emplace_back(frame);
      answers->news.notify_one();
    };
    stream_ = net::open_stream(net::HostPort::parse(place.authority, "the coordinator"), kRelayMethod,
                               {.on_frame = deliver, .on_end = [deliver] { deliver(""); }}, /*alone=*/false);
    try {
      const std::string secret = net::secret_from_environment();
      const std::string mine = net::random_token();
      std::string challenges = std::string(net::Frame(next_frame()).text(1)) + mine;
      challenges += stream_->binding();
      const std::string proof = exchange(net::encode_frame({"hello", mine, relay_proof(secret, "client", challenges)}));
      net::require(net::same_proof(proof, relay_proof(secret, "server", challenges)));
    } catch (...) {
      stream_->cancel();
      throw;
    }
  }
  ~Line() { stream_->cancel(); }
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;

  std::string ask(std::string_view action, std::string_view first = {}, std::string_view second = {}) {
    const std::scoped_lock turn(asking_);
    return exchange(net::encode_frame({action, path_, first, second}));
  }

 private:
  struct Answers {
    std::mutex mutex;
    std::condition_variable news;
    /// An empty one ends them.
    std::deque<std::string> frames;
  };

  std::string next_frame() {
    std::unique_lock lock(answers_->mutex);
    // A late answer must not be taken for that to the next question.
    if (!answers_->news.wait_for(lock, kPatience, [&] { return !answers_->frames.empty(); })) {
      answers_->frames.emplace_back();
    }
    if (answers_->frames.front().empty()) {
      throw PeerError("the coordinator, which serves this file, does not answer.");
    }
    std::string frame = std::move(answers_->frames.front());
    answers_->frames.pop_front();
    return frame;
  }

  std::string exchange(std::string request) {
    stream_->send({std::move(request)});
    const std::string bytes = next_frame();
    const net::Frame answer(bytes);
    if (answer.is("refused")) throw InputError("{}", answer.text(1));
    if (!answer.is("ok")) throw Error("{}", answer.text(1));
    return std::string(answer.text(1));
  }

  std::string path_;
  std::mutex asking_;
  std::shared_ptr<Answers> answers_ = std::make_shared<Answers>();
  std::shared_ptr<net::Stream> stream_;
};

std::vector<FileInfo> entries_in(const std::string& answer) {
  std::vector<FileInfo> entries;
  for (const Json& entry : Json::from_cbor(answer))
    entries.push_back({entry.at(0), entry.at(1), entry.at(2), entry.at(3)});
  return entries;
}

class RelayStore final : public RemoteStore {
 public:
  FileInfo info(const Location& place) const override { return entries_in(Line(place).ask("info")).at(0); }
  std::vector<FileInfo> list(const Location& folder) const override { return entries_in(Line(folder).ask("list")); }
  void make_folder(const Location& folder, uint32_t /*mode*/) const override { Line(folder).ask("folder"); }
  void remove_tree(const Location& place) const override { Line(place).ask("remove"); }

  Fetch reader(const Location& file, int64_t /*size*/) const override {
    return [line = std::make_shared<Line>(file)](int64_t offset, std::span<char> into) {
      for (size_t done = 0; done < into.size(); done += net::kPieceBytes) {
        const size_t count = std::min(net::kPieceBytes, into.size() - done);
        const std::string bytes = line->ask("read", std::to_string(offset + done), std::to_string(count));
        if (bytes.size() != count) throw Error("it changed while it was being read.");
        std::ranges::copy(bytes, into.subspan(done).begin());
      }
    };
  }

  void put(const Location& file, int64_t size, const Fetch& contents, const Location& /*like*/) const override {
    Line line(file);
    std::string piece;
    for (int64_t done = 0; done < size; done += std::ssize(piece)) {
      piece.resize(std::min<int64_t>(net::kPieceBytes, size - done));
      contents(done, piece);
      line.ask("write", piece);
    }
    line.ask("commit");
  }
};

}  // namespace

std::string relayed_path(const net::HostPort& address, std::string_view path) {
  const Location place = is_local(path) ? Location{"-", "", std::string(path)} : Location::parse(path);
  return fmt::format("{}://{}/{}/{}{}", kRelayScheme, address.text(), place.scheme,
                     place.authority.empty() ? "-" : place.authority, place.path);
}

std::string relay_proof(std::string_view secret, std::string_view role, std::string_view challenges) {
  return net::prove(secret, {"bivy files", role, challenges});
}

const RemoteStore& relay_store() {
  static const RelayStore store;
  return store;
}

}  // namespace bivy::data
