#pragma once

#include "data/storage/remote.h"

namespace bivy::data {

/// When it is read in order, it reads ahead in large requests, on other threads. `WillNeed` says where to stop that.
/// `fetch` may be called by several threads at once.
std::shared_ptr<arrow::io::RandomAccessFile> remote_file(int64_t size, Fetch fetch);

}  // namespace bivy::data
