// The C interface that python/bivy/_library.py loads.
#include <nlohmann/json.hpp>

#include "call.h"

using bivy::Json;
using bivy::python::Builder;

namespace {

Json answer(Builder& builder, const char* name, const char* arguments) {
  try {
    Json result;
    bivy::python::function_named(name)({name, builder, Json::parse(arguments), result});
    return {{"result", std::move(result)}};
  } catch (const bivy::InputError& error) {
    return {{"error", error.what()}, {"input", true}};
  } catch (const Json::exception& error) {
    return {{"error", std::string(name) + ": " + error.what()}, {"input", true}};
  } catch (const std::exception& error) {
    return {{"error", error.what()}, {"input", false}};
  }
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

Builder* bivy_open() { return std::make_unique<Builder>().release(); }

void bivy_close(Builder* builder) { std::default_delete<Builder>()(builder); }

/// `arguments` is a JSON list. The reply has "result" or "error", and lasts until the builder's next call.
const char* bivy_call(Builder* builder, const char* name, const char* arguments) {
  try {
    builder->reply = answer(*builder, name, arguments).dump(-1, ' ', false, Json::error_handler_t::replace);
    return builder->reply.c_str();
  } catch (const std::bad_alloc&) {
    return R"({"error": "out of memory.", "input": false})";
  }
}
}
#pragma GCC visibility pop
