#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace bivy::data {

/// TensorFlow's tf.train.Example: lists, by name.
struct Example {
  std::map<std::string, std::vector<std::string>> texts;
  std::map<std::string, std::vector<float>> floats;
  std::map<std::string, std::vector<int64_t>> integers;
  /// The features that have no list, and so no type.
  std::set<std::string> empty;
};

/// Bytes that are not one are an InputError that names `place`.
Example parse_example(std::string_view bytes, std::string_view place);

}  // namespace bivy::data
