#pragma once

#include <filesystem>
#include <functional>
#include <memory>

#include "net/listening.h"

namespace bivy::net {

/// The path at which a Doorway offers its download.
inline constexpr std::string_view kDownloadPath = "/bivy.tar.gz";

/// Accepts connections on its own thread. It answers a plain HTTP request for the download itself, and hands on every
/// other connection unread. So a job needs one port, even for nodes that fetch the program with curl.
class Doorway {
 public:
  /// `download` is open to anyone who can reach the port. It may be empty.
  Doorway(Listening listening, std::filesystem::path download, std::function<void(Descriptor)> hand_on);
  ~Doorway();
  Doorway(const Doorway&) = delete;
  Doorway& operator=(const Doorway&) = delete;

 private:
  class Porter;

  std::unique_ptr<Porter> porter_;
};

}  // namespace bivy::net
