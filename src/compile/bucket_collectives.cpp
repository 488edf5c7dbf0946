// Each collective is put right after its input is made, and whatever needs its result as late as can be, so that
// gradients travel while the backward pass goes on. Small all-reduces wait for each other and travel together.
#include <algorithm>
#include <ranges>
#include <tuple>

#include "compile/passes.h"
#include "graph/ops.h"
#include "graph/primitives/primitive.h"

namespace bivy {
namespace {

// From this many elements on, one more message costs less than the copy into a bucket.
constexpr int64_t kAlone = int64_t{1} << 16;
constexpr int64_t kFullBucket = int64_t{1} << 18;
// Smaller messages take no less time for being narrow.
constexpr int64_t kWorthNarrowing = 1024;

bool is_collective(const Node& node) { return primitive(node.op).form == Form::Collective; }

// A node's round is the number of collectives that come one after another before it. But one that no other collective
// waits for, as a gradient's, can wait until the end, and what needs its result has the last round.
class Rounds {
 public:
  static constexpr int kLast = INT32_MAX;

  Rounds(const Graph& graph, const std::vector<int>& nodes) : rounds_(graph.size()), awaited_(graph.size()) {
    for (const int id : std::views::reverse(nodes)) {
      if (!awaited_[id] && !is_collective(graph.node(id))) continue;
      for (const Port input : graph.node(id).inputs) awaited_[input.node] = true;
    }
    for (const int id : nodes) {
      for (const Port input : graph.node(id).inputs) {
        rounds_[id] = std::max(rounds_[id], is_collective(graph.node(input.node)) ? after(input.node) : of(input.node));
      }
    }
  }

  int of(int node) const { return rounds_[node]; }
  int after(int collective) const { return awaited_[collective] ? rounds_[collective] + 1 : kLast; }

 private:
  std::vector<int> rounds_;
  std::vector<bool> awaited_;
};

// all_reduce(a), all_reduce(b) = split(all_reduce(concat(a, b)))
std::vector<Value> reduce_together(const std::vector<Value>& parts, const Attributes& attributes) {
  if (parts.size() == 1) return {parts[0].graph().add(Op::AllReduce, parts, attributes)};
  std::vector<Value> results;
  results.reserve(parts.size());
  for (const Value& part : parts) results.push_back(ops::reshape(part, {product(part.shape())}));
  const Value bucket = parts[0].graph().add(Op::AllReduce, {ops::concat(results, 0)}, attributes);
  Dim start = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    const Dim length = product(parts[i].shape());
    results[i] = ops::reshape(ops::slice(bucket, 0, start, length), parts[i].shape());
    start = start + length;
  }
  return results;
}

class Bucketer {
 public:
  Bucketer(const Program& program, bool narrow) : program_(program), old_(program.graph), nodes_(program.nodes()) {
    const Rounds rounds(old_, nodes_);
    for (const int id : nodes_) {
      const bool follows_input = is_collective(old_.node(id));
      places_[id] = {rounds.of(id), follows_input ? old_.node(id).inputs[0].node : id, follows_input};
    }
    sort();
    const std::vector<int> fetched = old_.ancestors(program.fetches);
    for (const int id : nodes_) {
      if (old_.node(id).op == Op::AllReduce)
        join_bucket(id, rounds.after(id),
                    narrow && rounds.after(id) == Rounds::kLast && !std::ranges::binary_search(fetched, id));
    }
    for (const auto& [id, bucket] : bucket_of_) places_[id] = places_[buckets_[bucket].members.back()];
    sort();
  }

  Program rewritten() const {
    Rewriter rewriter(old_);
    std::map<int, Value> reduced;
    rewriter.apply(nodes_, [&](int id, const Node& node, const std::vector<Value>& inputs) {
      if (node.op != Op::AllReduce) return rewriter.copy(node, inputs);
      if (!reduced.contains(id)) {
        const Bucket& bucket = buckets_[bucket_of_.at(id)];
        std::vector<Value> parts;
        parts.reserve(bucket.members.size());
        for (const int member : bucket.members) parts.push_back(rewriter.mapped(old_.node(member).inputs[0]));
        const std::vector<Value> results = reduce_together(parts, bucket.attributes);
        for (size_t i = 0; i < results.size(); ++i) reduced.emplace(bucket.members[i], results[i]);
      }
      return std::vector{reduced.at(id)};
    });
    return rewriter.mapped(program_);
  }

 private:
  struct Place {
    int round = 0;
    int node = 0;
    bool after_it = false;

    friend auto operator<=>(const Place&, const Place&) = default;
  };
  struct Bucket {
    Attributes attributes;
    std::vector<int> members;
    int64_t size = 0;
  };

  void sort() {
    std::ranges::stable_sort(nodes_, {}, [&](int id) { return places_.at(id); });
  }

  void join_bucket(int id, int needed_in, bool may_narrow) {
    const Node& node = old_.node(id);
    const DType dtype = node.types[0].dtype;
    const auto& reduction = node.get<std::string>("reduction");
    const int64_t size = product(node.types[0].shape).fixed().value_or(kAlone);
    const bool narrow = may_narrow && size >= kWorthNarrowing && dtype == DType::Float32 && reduction == "sum";
    const auto kind = std::tuple(needed_in, dtype, reduction, narrow);
    size_t index = buckets_.size();
    if (size < kAlone) index = open_.try_emplace(kind, index).first->second;
    if (index == buckets_.size()) buckets_.push_back({node.attributes});
    Bucket& bucket = buckets_[index];
    if (narrow) bucket.attributes["narrow"] = int64_t{1};
    bucket.members.push_back(id);
    bucket.size += size;
    bucket_of_[id] = index;
    if (size < kAlone && bucket.size >= kFullBucket) open_.erase(kind);
  }

  const Program& program_;
  const Graph& old_;
  std::vector<int> nodes_;
  std::map<int, Place> places_;
  std::vector<Bucket> buckets_;
  std::map<int, size_t> bucket_of_;
  std::map<std::tuple<int, DType, std::string, bool>, size_t> open_;
};

}  // namespace

Program bucket_collectives(const Program& program, bool narrow) { return Bucketer(program, narrow).rewritten(); }

}  // namespace bivy
