#pragma once

#include "serve/exchange.h"
#include "serve/servable.h"

namespace bivy::serve {

struct Version {
  std::string name;
  /// From 1, and one more with each reload.
  int64_t number = 0;
  std::shared_ptr<Servable> model;
};

/// TensorFlow Serving's REST API.
namespace v1 {
Response status(const Version& version);
Response metadata(const Version& version);
Response predict(const Version& version, const Request& request);
}  // namespace v1

/// The Open Inference Protocol, with the binary tensor extension.
namespace v2 {
Response server_metadata();
Response metadata(const Version& version);
Response infer(const Version& version, const Request& request);
}  // namespace v2

}  // namespace bivy::serve
