#include "serve/watcher.h"

#include <fmt/format.h>

#include <utility>

namespace bivy::serve {

Watcher::Watcher(std::string path, std::string name, Load load)
    : path_(std::move(path)),
      load_(std::move(load)),
      seen_(stamp()),
      tried_(seen_),
      current_{std::move(name), 1, load_()} {}

Version Watcher::current() const {
  const std::scoped_lock lock(mutex_);
  return current_;
}

std::string Watcher::stamp() const {
  std::string stamp;
  for (const std::string& path : models::files_of_model(path_)) {
    const data::FileInfo file = data::file_info(path);
    stamp += fmt::format("{} {} ", file.size, file.modified);
  }
  return stamp;
}

// A model is several files, so one that is being replaced may load as a mixture. Only one that holds still is taken.
Watcher::Change Watcher::look(const std::function<void(std::string_view)>& note) {
  try {
    if (const std::string now = stamp(); std::exchange(seen_, now) != now || now == tried_) return Change::None;
  } catch (const Error&) {
    return Change::None;  // the storage is out of reach for now
  }
  try {
    tried_ = seen_;
    Version next{current_.name, current_.number + 1, load_()};
    if (stamp() != tried_) return Change::None;
    {
      const std::scoped_lock lock(mutex_);
      std::swap(current_, next);
    }
    note(fmt::format("Serving version {}.", current_.number));
    return Change::Reloaded;
  } catch (const std::exception& error) {
    if (dynamic_cast<const InputError*>(&error) == nullptr) tried_.clear();  // it may not be the files' fault
    note(fmt::format("Keeping version {}: {}", current_.number, error.what()));
    return Change::Refused;
  }
}

}  // namespace bivy::serve
