#include "cluster/protocol.h"

#include <gtest/gtest.h>

#include "base/error.h"

namespace bivy::cluster {
namespace {

TEST(Protocol, MessagesSurviveBeingCutIntoFrames) {
  MessageAssembler assembler;
  for (const size_t length :
       {size_t{0}, size_t{1}, net::kMaxFrameBytes - 1, net::kMaxFrameBytes, net::kMaxFrameBytes + 1}) {
    const Message message{"3:a:b", std::string(length / 2, '\0') + std::string(length - (length / 2), ':')};
    std::optional<Message> whole;
    for (const std::string& frame : frames_of(message)) {
      EXPECT_FALSE(whole);
      whole = assembler.take(Frame(frame));
    }
    EXPECT_TRUE(whole == message);
  }
}

TEST(Protocol, RefusesMalformedFrames) {
  const std::vector<std::string> frames = {"",
                                           "hello",
                                           "9:short",
                                           "-1:x",
                                           ":",
                                           "99999999999999999999999:x",
                                           encode_frame({"more", "x"}),
                                           encode_frame({"message", "kind"}),
                                           encode_frame({"message", "kind", "1", "xx"}),
                                           encode_frame({"message", "kind", "-1", ""}),
                                           encode_frame({"message", "kind", std::to_string(kMaxBodyBytes + 1), ""})};
  for (const std::string& frame : frames) EXPECT_THROW(MessageAssembler().take(Frame(frame)), PeerError) << frame;
}

}  // namespace
}  // namespace bivy::cluster
