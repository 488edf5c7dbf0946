#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/limits.h"
#include "base/text.h"
#include "cli/commands.h"
#include "models/swivel/benchmarks.h"

namespace bivy::cli {
namespace {

using models::swivel::Score;
using models::swivel::Vectors;

Json neighbours(const Vectors& vectors, const Vectors::Query& query, int64_t top) {
  constexpr int64_t kMostNeighbours = 10'000;
  if (top < 1 || top > kMostNeighbours)
    throw InputError("ask for 1 to {} neighbours, not {}.", with_commas(kMostNeighbours), top);
  ThreadPool pool(usable_cores());
  const auto found = vectors.nearest({&query, 1}, top, pool);
  Json list = Json::array();
  for (const auto& [id, cosine] : found[0])
    list.push_back({{"word", vectors.vocabulary().rows[id]}, {"cosine", cosine}});
  return list;
}

Json scored(const char* measure, const Score& score) {
  return {{measure, score.value}, {"scored", score.scored}, {"skipped", score.skipped}};
}

Json answer(const Vectors& vectors, const VectorsQuestion& question) {
  const auto& [kind, words, top] = question;
  const auto id = [&](size_t i) { return vectors.id_of(words[i]); };
  if (kind == "nearest") {
    Vectors::Query query;
    for (size_t i = 0; i < words.size(); ++i) query.plus.push_back(id(i));
    return neighbours(vectors, query, top);
  }
  if (kind == "similarity") {
    if (words.size() > 2) throw InputError("give two words, or one file of rated pairs.");
    return words.size() == 2 ? Json{{"cosine", vectors.cosine(id(0), id(1))}}
                             : scored("spearman", similarity_score(vectors, words[0]));
  }
  if (words.size() == 3) return neighbours(vectors, {{id(1), id(2)}, {id(0)}}, top);
  if (words.size() != 1) throw InputError("give three words, such as man king woman, or one file of questions.");
  ThreadPool pool(usable_cores());
  return scored("accuracy", analogy_score(vectors, words[0], pool));
}

}  // namespace

Json ask_vectors(const std::string& run, const VectorsQuestion& question) {
  if (question.words.empty()) throw InputError("give at least one word.");
  return answer(Vectors(run), question);
}

void vectors_command(const std::string& run, const VectorsQuestion& question, bool as_json) {
  const Json found = ask_vectors(run, question);
  if (as_json) {
    fmt::println("{}", found.dump());
    return;
  }
  for (const auto& [key, item] : found.items()) {
    if (!item.is_object()) {
      fmt::println("{:<10}{}", key, item.is_number_float() ? fmt::format("{:.4f}", item.get<double>()) : item.dump());
      continue;
    }
    const std::string word = item["word"];
    const bool is_plain = std::ranges::none_of(word, [](unsigned char c) { return c < ' ' || c == 0x7F; });
    fmt::println("{:.4f}\t{}", item["cosine"].get<double>(), is_plain ? word : quote(word));
  }
}

}  // namespace bivy::cli
