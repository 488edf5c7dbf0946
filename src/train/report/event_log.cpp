#include "train/report/event_log.h"

#include <fmt/format.h>

#include "data/tfrecord.h"

namespace bivy::train {
namespace {

// Enough of Protobuf's encoding for tensorflow.Event. A key is a field's number times 8, plus its wire type.

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7U) bytes += static_cast<char>(number | 0x80U);
  return bytes + static_cast<char>(number);
}

std::string field(uint64_t number, std::string_view bytes) {
  return varint((number * 8) + 2) + varint(bytes.size()) + std::string(bytes);
}

template <std::floating_point T>
std::string field(uint64_t number, T value) {
  return varint((number * 8) + (sizeof value == 8 ? 1 : 5)) +
         std::string(reinterpret_cast<const char*>(&value), sizeof value);
}

double now() { return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count(); }

// A TensorBoard that is running goes on only to a file whose name comes later.
std::string fresh_path(const RunPaths& paths) {
  data::make_folder(paths.tensorboard());
  for (const data::FileInfo& file : data::list_folder(paths.tensorboard())) {
    if (data::base_name(file.path).starts_with("events.out.tfevents.") && file.path.ends_with(".bivy"))
      data::remove_tree(file.path);
  }
  return data::join_path(paths.tensorboard(), fmt::format("events.out.tfevents.{:.6f}.bivy", now()));
}

}  // namespace

EventLog::EventLog(const RunPaths& paths) : file_(fresh_path(paths), "") {
  file_.append(data::as_tfrecord(field(1, now()) + field(3, "brain.Event:2")));
  // A SessionLog's START at step 0, which has a reader forget the steps of earlier files.
  file_.append(data::as_tfrecord(field(1, now()) + field(7, varint(8) + varint(1))));
}

void EventLog::add(std::string_view tag, int64_t step, double time, double value) {
  const std::string summary = field(1, field(1, tag) + field(2, static_cast<float>(value)));
  file_.append(data::as_tfrecord(field(1, time) + varint(16) + varint(step) + field(5, summary)));
}

}  // namespace bivy::train
