#include "features/repeats.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>

#include <map>

#include "base/random.h"
#include "features/text_map.h"
#include "tables.h"

namespace bivy::features {
namespace {

// Of the bytes that a word could confuse with its padding.
std::string tricky_bytes(uint64_t bits, size_t longest) {
  std::string bytes(bits % (longest + 1), 'a');
  if (!bytes.empty()) bytes.back() = std::string_view("ab\0\xff", 4)[(bits >> 8U) % 4];
  return bytes;
}

template <typename Builder, typename Value>
Array with_nulls(bool has_nulls, const Value& value) {
  Builder builder;
  for (int row = 0; row < 700; ++row) {
    const uint64_t bits = random_bits(5, row);
    EXPECT_TRUE((has_nulls && row % 5 == 0 ? builder.AppendNull() : builder.Append(value(bits))).ok());
  }
  return builder.Finish().ValueOrDie()->Slice(3);
}

TEST(Repeats, JoinsMostRowsThatAreEqualAndNoOthers) {
  for (const bool nulls : {false, true}) {
    for (const Array& array : {
             with_nulls<arrow::BinaryBuilder>(nulls, [](uint64_t bits) { return tricky_bytes(bits, 7) + "a"; }),
             with_nulls<arrow::BinaryBuilder>(nulls, [](uint64_t bits) { return "a" + tricky_bytes(bits, 7); }),
             with_nulls<arrow::BinaryBuilder>(nulls, [](uint64_t bits) { return "a" + tricky_bytes(bits, 11); }),
             with_nulls<arrow::Int64Builder>(nulls, [](uint64_t bits) { return static_cast<int64_t>(bits % 9) - 4; }),
             with_nulls<arrow::Int8Builder>(nulls, [](uint64_t bits) { return static_cast<int8_t>((bits % 9) - 4); }),
         }) {
      constexpr int64_t kFirst = 10;
      Repeats repeats;
      repeats.search(*array, kFirst, array->length() - kFirst);
      EXPECT_LT(repeats.originals().size(), array->length() / 2);
      for (int64_t row = 0; row < array->length() - kFirst; ++row) {
        const int64_t original = repeats.originals()[repeats.which()[row]];
        ASSERT_LE(original, row);
        ASSERT_TRUE(array->RangeEquals(kFirst + row, kFirst + row + 1, kFirst + original, array)) << row;
      }
    }
  }
}

TEST(TextMap, HoldsWhatAnOrderedMapDoes) {
  TextMap<int64_t> ours;
  std::map<std::string, int64_t> expected;
  for (int i = 0; i < 20'000; ++i) {
    const std::string key =
        (i % 2 == 0 ? "" : std::to_string(random_below(1, i, 300))) + tricky_bytes(random_bits(2, i), 12);
    ASSERT_EQ(ours.find(key) != nullptr, expected.contains(key));
    const auto [count, is_new] = ours.emplace(key);
    ASSERT_EQ(is_new, !expected.contains(key));
    ASSERT_EQ(++count, ++expected[key]);
  }
  std::map<std::string, int64_t> held;
  ours.for_each([&](std::string_view key, int64_t count) { held.emplace(key, count); });
  EXPECT_EQ(held, expected);
  EXPECT_EQ(ours.size(), expected.size());
}

}  // namespace
}  // namespace bivy::features
