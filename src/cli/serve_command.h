#pragma once

#include "serve/http.h"
#include "train/options/job.h"

namespace bivy::cli {

struct ServeFlags {
  std::string name;
  serve::HttpOptions http;
  std::string token_file;
  int64_t queue = 1024;
};

/// `job` holds the threads.
void serve_command(const std::string& model, const ServeFlags& flags, const train::Job& job);

}  // namespace bivy::cli
