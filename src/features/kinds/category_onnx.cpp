#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <set>

#include "base/text.h"
#include "features/folding.h"
#include "features/kinds/category_ids.h"
#include "features/onnx_columns.h"
#include "features/spelling.h"
#include "onnx_builder/strings.h"

namespace bivy::features {
namespace {

using onnx::exporting::Texts;

// "7.50" is "7.5", "7.0" is "7" and "-0" is "0". A mark at the end lets a cut find what is last.
Wire without_spare_zeros(const Wire& cells) {
  const Wire end = text(cells, "|");
  Wire shorter = cells;
  for (const std::string& tail : {std::string(16, '0'), std::string(8, '0'), std::string(4, '0'), std::string("00"),
                                  std::string("0"), std::string(".")}) {
    shorter = cut(cut(joined(shorter, end), tail + "|").first, "|").first;
  }
  const Wire key = where(matches(cells, R"(-?(0|[1-9]\d*)\.\d+)"), shorter, cells);
  return where(matches(key, "-0"), text(cells, "0"), key);
}

Wire key_of(const Wire& cells, const CategoryFeature& category, bool numbers_matter) {
  Wire key = numbers_matter ? without_spare_zeros(cells) : cells;
  for (const bool truth : {false, true}) {
    const std::string word = truth ? "true" : "false";
    if (!category.hashes() && std::ranges::count(category.vocabulary, word) == 0) continue;
    const Texts spellings = category.booleans ? boolean_spellings(truth) : Texts{word};
    key = where(is_among(key, spellings), text(cells, word), key);
  }
  return key;
}

// ONNX cannot fold text as Bivy does, so the spellings that are likeliest to come are listed with their ids.
std::pair<Texts, Extents> usual_spellings(const CategoryFeature& category) {
  const CategoryIds ids(category);
  std::pair<Texts, Extents> listed;
  std::set<std::string> seen;
  std::string scratch;
  for (int32_t id = CategoryFeature::kFirstValueId; const std::string& value : category.vocabulary) {
    std::string upper = value;
    std::ranges::transform(value, upper.begin(), [](char c) { return c >= 'a' && c <= 'z' ? c - 'a' + 'A' : c; });
    for (const std::string& spelling : {value, upper, std::string(loosest(value, scratch))}) {
      if (ids.id_of(spelling) != id || !seen.insert(spelling).second) continue;
      listed.first.push_back(spelling);
      listed.second.push_back(id);
    }
    ++id;
  }
  return listed;
}

// The hash is a uint32, which only the cast needs to know.
Wire murmur3_of(const Wire& key) {
  return cast(emit(Element::Undefined, "com.microsoft:MurmurHash3", {key}, {{"seed", 0}, {"positive", 1}}),
              Element::Int64);
}

// As int64.
Wire category_ids(const Wire& cells, const std::string& column, const CategoryFeature& category) {
  const Texts& vocabulary = category.vocabulary;
  const auto like_number = [](const std::string& value) {
    return value.find_first_not_of("-+.e0123456789") == std::string::npos;
  };
  const bool numbers_matter =
      !category.keeps_zeros && (category.hashes() || category.booleans || std::ranges::any_of(vocabulary, like_number));
  const Wire key = key_of(cells, category, numbers_matter);

  Wire id = cells.builder->numbers({CategoryFeature::kRareId}, {}, Element::Int64);
  if (category.buckets > 0) id = murmur3_of(key) % category.buckets + (category.size() - category.buckets);
  id = where(is_among(key, missing_spellings()), CategoryFeature::kMissingId, id);
  // Bivy would spell these out in full, which ONNX cannot do.
  Wire readable = !matches(key, R"(-?(0|[1-9]\d*)(\.\d+)?[eE][-+]\d+|-?(0|[1-9]\d*)\.\d*0)");
  if (!vocabulary.empty()) {
    const auto [spellings, ids] = usual_spellings(category);
    const Wire known = emit(Element::Int64, "ai.onnx.ml:LabelEncoder", {key},
                            {{"keys_strings", spellings}, {"values_int64s", ids}, {"default_int64", -1}});
    id = where(known < 0, id, known);
    readable = readable | (0 <= known);
  }
  if (!category.concealed.empty()) {
    Extents ids(category.concealed.size());
    std::iota(ids.begin(), ids.end(), CategoryFeature::kFirstValueId + std::ssize(vocabulary));
    const Wire known = emit(Element::Int64, "ai.onnx.ml:LabelEncoder", {murmur3_of(key)},
                            {{"keys_int64s", category.concealed}, {"values_int64s", ids}, {"default_int64", -1}});
    id = where(known < 0, id, known);
    readable = readable | (0 <= known);
  }
  if (!numbers_matter) return id;
  return id +
         zeros_if(readable, fmt::format("column {} holds a number like 1e-05. Write it like 0.00001", quote(column)));
}

}  // namespace

void CategoryFeature::to_onnx(const std::string& column, OnnxColumns& columns) const {
  const Wire ids = category_ids(columns.input(column, Element::String), column, *this);
  if (one_hot) {
    columns.add_values(equal(unsqueeze(ids, 1), counting(ids, size(), 0, Element::Int64)));
  } else {
    columns.add_id(ids);
  }
}

}  // namespace bivy::features
