#include "keyed/segment.h"

#include <fmt/format.h>

#include <charconv>

namespace bivy::keyed {
namespace {

constexpr std::string_view kMark = "/keyed/";

}  // namespace

std::optional<PartName> PartName::parse(std::string_view name) {
  const size_t mark = name.rfind(kMark);
  if (mark == std::string_view::npos) return std::nullopt;
  PartName parsed{.is_best = name.starts_with(kBestPrefix) && mark >= kBestPrefix.size()};
  parsed.table = name.substr(0, mark).substr(parsed.is_best ? kBestPrefix.size() : 0);
  const char* next = name.data() + mark + kMark.size();
  const char* const end = name.data() + name.size();
  for (int64_t* number : {&parsed.step, &parsed.buckets.begin, &parsed.buckets.end}) {
    next = std::from_chars(next, end, *number).ptr;
    if (next++ == end) return std::nullopt;
  }
  parsed.part.assign(next, end);
  return parsed.text() == name ? std::optional(parsed) : std::nullopt;
}

std::string PartName::text() const {
  return fmt::format("{}{}{}{:010}-{:03}-{:03}/{}", is_best ? kBestPrefix : "", table, kMark, step, buckets.begin,
                     buckets.end, part);
}

std::string beside(std::string_view name, std::string_view part) {
  return fmt::format("{}/{}", name.substr(0, name.rfind('/')), part);
}

}  // namespace bivy::keyed
