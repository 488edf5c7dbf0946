#include "serve/routes.h"

#include <fmt/format.h>
#include <openssl/crypto.h>

#include <chrono>
#include <tuple>

#include "base/text.h"
#include "data/table/table_file.h"

namespace bivy::serve {
namespace {

bool take(std::string_view& text, std::string_view prefix) {
  const bool has = text.starts_with(prefix);
  if (has) text.remove_prefix(prefix.size());
  return has;
}

std::string_view take_segment(std::string_view& text) {
  const std::string_view segment = text.substr(0, text.find_first_of("/:"));
  text.remove_prefix(segment.size());
  return segment;
}

bool is_health_check(std::string_view path) {
  return path == "/v2/health/live" || path == "/v2/health/ready" || path == "/health";
}

Response no_route(const Request& request, std::string_view name) {
  return refusal(404, fmt::format("there is no {0} {1}. POST to /v1/models/{2}:predict or /v2/models/{2}/infer.",
                                  request.is_post ? "POST" : "GET", quote(request.path), name));
}

}  // namespace

Routes::Routes(const Watcher& watcher, Meter& meter, std::string token, int64_t most_in_hand)
    : watcher_(watcher), meter_(meter), token_(std::move(token)), most_in_hand_(most_in_hand) {}

std::optional<Response> Routes::turn_away(const Request& request) const {
  if (token_.empty() || is_health_check(request.path)) return std::nullopt;
  constexpr std::string_view kScheme = "bearer ";
  const std::string_view given = request.authorization;
  if (given.size() == kScheme.size() + token_.size() && data::folded(given.substr(0, kScheme.size())) == kScheme &&
      CRYPTO_memcmp(given.substr(kScheme.size()).data(), token_.data(), token_.size()) ==
          0) {  // NOLINT(bugprone-suspicious-stringview-data-usage)
    return std::nullopt;
  }
  return refusal(401, "the token is missing or wrong. Send the header Authorization: Bearer TOKEN.");
}

Response Routes::answer(const Request& request) {
  std::string_view path = request.path;
  if (take(path, "/v1/models/")) return about_model(request, path, /*is_v1=*/true);
  if (take(path, "/v2/models/")) return about_model(request, path, /*is_v1=*/false);
  if (request.is_post && path == "/v1/embeddings")
    return openai::worded(predict(watcher_.current(), request, /*is_v1=*/true, Verb::Embed));
  if (request.is_post) return no_route(request, watcher_.current().name);
  if (path == "/v1/models") return openai::models(watcher_.current());
  if (draining_ && path == "/v2/health/ready") return refusal(503, "the server is stopping.");
  if (is_health_check(path)) return {.body = path.ends_with("live") ? R"({"live":true})" : R"({"ready":true})"};
  if (path == "/v2" || path == "/v2/") return v2::server_metadata();
  if (path != "/metrics" && path != "/monitoring/prometheus/metrics") return no_route(request, watcher_.current().name);
  const Version version = watcher_.current();
  return {.body = meter_.text(version.number, *version.model, in_hand_), .type = "text/plain; version=0.0.4"};
}

Response Routes::about_model(const Request& request, std::string_view rest, bool is_v1) {
  const Version version = watcher_.current();
  if (const std::string_view name = take_segment(rest); name != version.name) {
    return refusal(404, fmt::format("there is no model {}. This server has {}.", quote(name), quote(version.name)));
  }
  if (take(rest, "/versions/") && take_segment(rest) != std::to_string(version.number)) {
    return refusal(404, fmt::format("only version {} is being served. Leave the version out.", version.number));
  }
  for (const auto& [verb, in_v1, in_v2] : {std::tuple(Verb::Predict, ":predict", "/infer"),
                                           {Verb::Explain, ":explain", "/explain"},
                                           {Verb::Recommend, ":recommend", "/recommend"}}) {
    if (rest != (is_v1 ? in_v1 : in_v2)) continue;
    if (!request.is_post) return refusal(405, "predictions are asked for with POST.");
    return predict(version, request, is_v1, verb);
  }
  if (request.is_post) return no_route(request, version.name);
  if (rest.empty()) return is_v1 ? v1::status(version) : v2::metadata(version);
  if (is_v1 && rest == "/metadata") return v1::metadata(version);
  if (!is_v1 && rest == "/ready") return {.body = fmt::format(R"({{"name":"{}","ready":true}})", version.name)};
  return no_route(request, version.name);
}

Response Routes::predict(Version version, const Request& request, bool is_v1, Verb verb) {
  const auto start = std::chrono::steady_clock::now();
  Response response;
  try {
    if (++in_hand_ > most_in_hand_) {
      response = refusal(503, "the queue is full. Try again shortly.");
    } else if (verb == Verb::Recommend) {
      response = version.model->recommend(request);
    } else if (verb == Verb::Embed) {
      response = openai::embeddings(version, request);
    } else {
      if (verb == Verb::Explain) version.model = {version.model, &version.model->explainer()};
      response = is_v1 ? v1::predict(version, request) : v2::infer(version, request);
    }
  } catch (const Refused& refused) {
    response = refusal(refused.status, refused.what());
  } catch (const InputError& error) {
    response = refusal(400, error.what());
  } catch (const std::exception& error) {
    response = refusal(500, error.what());
  }
  --in_hand_;
  meter_.count_prediction(response, std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
  return response;
}

}  // namespace bivy::serve
