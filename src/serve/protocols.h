#pragma once

#include "serve/exchange.h"
#include "serve/servable.h"

namespace bivy::serve {

struct Version {
  std::string name;
  /// The model's own, so it is the same on every server.
  int64_t number = 0;
  std::shared_ptr<Servable> model;
};

/// How an answer writes its values.
enum class Spelling : uint8_t { Binary, Json, JsonWithNames };

/// The model's results, once the request has room for them and for an answer made of them.
std::vector<data::NewColumn> results_for(const Request& request, Servable& model, const Columns& columns,
                                         Spelling spelling);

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

/// OpenAI's API for embeddings.
namespace openai {
Response models(const Version& version);
Response embeddings(const Version& version, const Request& request);
/// Puts a refusal in that API's form.
Response worded(Response response);
}  // namespace openai

}  // namespace bivy::serve
