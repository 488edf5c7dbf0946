#include "data/table/formats/parquet_depth.h"

#include <arrow/io/interfaces.h>

#include <array>
#include <cstring>

#include "base/nesting.h"
#include "data/storage/arrow_status.h"
#include "data/storage/storage.h"

namespace bivy::data {
namespace {

/// As much of Thrift's compact protocol as it takes to find one field among others.
class ThriftReader {
 public:
  enum Type : uint8_t { Stop, True, False, Byte, Short, Int, Long, Double, Binary, List, Set, Map, Struct };
  struct Damaged : std::exception {};

  explicit ThriftReader(std::string_view bytes) : rest_(bytes) {}

  int64_t integer() {
    const uint64_t zigzag = varint();
    return static_cast<int64_t>((zigzag >> 1U) ^ (0 - (zigzag & 1U)));
  }

  /// The length, and the type of the items.
  std::pair<uint64_t, uint8_t> list() {
    const uint8_t header = byte();
    return {header >> 4U == 15 ? varint() : header >> 4U, header & 15U};
  }

  /// Goes through a struct. `read(id, type)` says whether it has read the field, which is otherwise skipped.
  template <typename Read>
  void fields(const Read& read, int depth = 0) {
    int16_t id = 0;
    for (uint8_t header = byte(); (header & 15U) != Stop; header = byte()) {
      id = static_cast<int16_t>(header >> 4U == 0 ? integer() : id + (header >> 4U));
      const uint8_t type = header & 15U;
      if (type != True && type != False && !read(id, type)) skip(type, depth + 1);
    }
  }

 private:
  std::string_view take(uint64_t count) {
    if (count > rest_.size()) throw Damaged();
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  uint8_t byte() { return static_cast<uint8_t>(take(1)[0]); }

  uint64_t varint() {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
      const uint8_t next = byte();
      value |= uint64_t{next & 127U} << shift;
      if (next < 128) return value;
    }
    throw Damaged();
  }

  void skip(uint8_t type, int depth) {
    if (type == Stop || type > Struct || depth > kDeepestNesting) throw Damaged();
    if (type <= Byte) {
      take(1);
    } else if (type <= Long) {
      varint();
    } else if (type <= Binary) {
      take(type == Double ? sizeof(double) : varint());
    } else if (type <= Set) {
      for (auto [left, of_items] = list(); left > 0; --left) skip(of_items, depth + 1);
    } else if (type == Map) {
      uint64_t left = varint();
      for (const uint8_t types = left > 0 ? byte() : 0; left > 0; --left) {
        skip(types >> 4U, depth + 1);
        skip(types & 15U, depth + 1);
      }
    } else {
      fields([](int16_t /*id*/, uint8_t /*type*/) { return false; }, depth);
    }
  }

  std::string_view rest_;
};

/// The schema is a list of elements, each before its children.
void check_schema_elements(ThriftReader& thrift, const std::string& name) {
  constexpr int16_t kChildrenField = 5;
  std::vector<int32_t> children_left;
  for (uint64_t left = thrift.list().first; left > 0; --left) {
    int32_t children = 0;
    thrift.fields([&](int16_t id, uint8_t type) {
      if (id != kChildrenField || type != ThriftReader::Int) return false;
      children = static_cast<int32_t>(thrift.integer());
      return true;
    });
    if (!children_left.empty()) --children_left.back();
    if (children > 0) children_left.push_back(children);
    if (std::ssize(children_left) > kDeepestNesting) {
      throw InputError(
          "{}: its structs and lists are nested more than {} levels deep, which is the limit. Flatten them.", name,
          kDeepestNesting);
    }
    while (!children_left.empty() && children_left.back() == 0) children_left.pop_back();
  }
}

/// Empty if the file does not end as Parquet does.
std::string footer_of(const TableFile& file) {
  const auto input = open_file(file.path_to_read());
  // The footer's length, and then "PAR1".
  std::array<uint32_t, 2> tail = {};
  const int64_t end = file.size - int64_t{sizeof tail};
  if (end < 0) return "";
  check(input->ReadAt(end, sizeof tail, tail.data()), "read", file.name);
  if (std::memcmp(&tail[1], "PAR1", sizeof tail[1]) != 0 || tail[0] > end) return "";
  std::string footer(tail[0], '\0');
  check(input->ReadAt(end - tail[0], tail[0], footer.data()), "read", file.name);
  return footer;
}

}  // namespace

void check_parquet_depth(const TableFile& file) try {
  constexpr int16_t kSchemaField = 2;
  const std::string footer = footer_of(file);
  ThriftReader thrift(footer);
  thrift.fields([&](int16_t id, uint8_t type) {
    if (id != kSchemaField || type != ThriftReader::List) return false;
    check_schema_elements(thrift, file.name);
    return true;
  });
} catch (const ThriftReader::Damaged&) {
  return;
}

}  // namespace bivy::data
