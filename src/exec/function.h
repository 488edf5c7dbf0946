#pragma once

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "compile/compiler.h"

namespace bivy::net {
class Group;
}

namespace bivy::exec {

class Collectives;
class Profile;

/// What a function runs on. All of it must outlive the function.
struct Environment {
  Backend& backend;
  /// Read, and updated in place.
  TensorMap& variables;
  /// The workers that share each batch. Null to work alone.
  net::Group* group = nullptr;
  Optimizations optimizations = {};
  Numerics numerics = {};
};

/// A compiled step: computes `fetches`, and makes the assignments that they or `targets` need.
/// It makes a plan the first time it meets a set of shapes, and keeps the most recent ones.
class Function {
 public:
  Function(const std::vector<Value>& fetches, const std::vector<Value>& targets, const Environment& environment);
  ~Function();
  Function(const Function&) = delete;
  Function& operator=(const Function&) = delete;

  /// The results last until the next call. Feeds that the function does not need are ignored, but for a
  /// length that no other feed tells.
  /// In a group, every worker calls this with the global `batch` size and its own share of the rows (see
  /// BatchPartition), and gets back its share of each result that has a batch axis. No variable changes until the last
  /// collective ends.
  const std::vector<Tensor>& run(const TensorMap& feeds, int64_t batch = 0, Profile* profile = nullptr);

  /// How many bytes of memory a run on such feeds would add to what the function holds. It makes their plan, and has
  /// that and later ones recompute what they must to add no more than `room`.
  int64_t growth_for(const TensorMap& feeds, int64_t batch, int64_t room, Profile* profile = nullptr);
  int64_t bytes_held() const { return static_cast<int64_t>(memory_bytes_); }

  /// The plan that ran last.
  const Plan& plan() const;

 private:
  struct Compiled;
  /// An axis of an input whose contents are not needed, but which alone may tell a dimension's length.
  struct Measure {
    std::string input;
    size_t axis;
    std::string dimension;

    std::optional<int64_t> length_in(const TensorMap& feeds) const;
  };

  void find_measures(const Graph& source);
  Bindings lengths_in(const TensorMap& feeds, int64_t batch) const;
  Compiled& compiled_for(const TensorMap& feeds, int64_t batch, Profile* profile);
  void compile(const TensorMap& feeds, int64_t batch);
  void make_room(const Compiled& compiled);
  void run_steps(Compiled& compiled, const Frame& frame, Profile* profile);
  void bind(Compiled& compiled, const TensorMap& feeds) const;
  bool split() const;

  Environment environment_;
  Program program_;
  std::vector<std::pair<std::string, Type>> inputs_;
  std::vector<Measure> measures_;
  std::list<Compiled> plans_;  // the most recently used first
  // Shared by the plans, as only one runs at a time.
  std::shared_ptr<std::byte> memory_;
  size_t memory_bytes_ = 0;
  std::unique_ptr<Collectives> collectives_;  // in a group
};

}  // namespace bivy::exec
