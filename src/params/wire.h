#pragma once

#include <string>

#include "net/communicator.h"
#include "params/dispatcher.h"
#include "params/slices.h"

// What a worker asks of a server, and the answer. They are of one release, so none of this is a format.
namespace bivy::params {

/// Which values of the variables to read.
enum class Reading : uint8_t {
  Live,   ///< those that training steps from
  Saved,  ///< their moving averages, where they have them
  Best,   ///< those that were last kept as the best
};

struct Message {
  enum class Kind : uint8_t { Pull, Push, Ask, KeepBest, Save, Saved, Measure, SetMeasure };

  /// Which of these matter depends on the kind: see Client.
  struct Fields {
    Kind kind = Kind::Pull;
    Reading reading = Reading::Live;
    bool with_whole = false;
    bool at_rest = false;
    bool waits = false;
    Ticket ticket;
    /// The last step that the worker knows to be complete.
    int64_t known = 0;
    int64_t gate = 0;
    int64_t dropped = 0;
    int64_t bytes = 0;
    double weight = 0;
    double loss = 0;
  };

  Fields fields;
  Slices slices;
  std::string text;
};

// Over a group of two. Each adds the bytes that it moves to `traffic`.
void send(net::Communicator& pair, const Message& message, int64_t& traffic);
Message receive(net::Communicator& pair, int64_t& traffic);

}  // namespace bivy::params
