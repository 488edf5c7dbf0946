#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "graph/graph.h"

namespace bivy {
class Backend;
}

namespace bivy::onnx {

/// Works out, while a graph is being built, the values that depend on no input's contents. Files compute their shapes
/// that way, so an element may be a polynomial in the batch size.
class Folder {
 public:
  struct Known {
    /// With a one in place of each element of `named`.
    Tensor numbers;
    /// By row-major position.
    std::map<int64_t, Dim> named;

    Dim length_at(int64_t position) const;
  };

  explicit Folder(int threads);
  ~Folder();
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;

  /// Whether `value` depends on what an input holds.
  bool is_fed(const Value& value);
  /// Refuses a value that is fed, that is large, or that no polynomial expresses.
  const Known& known(const Value& value);
  /// Also refuses a value that depends on the batch size.
  const Tensor& numbers(const Value& value);
  /// The value, where `numbers` would give it.
  std::optional<Tensor> try_numbers(const Value& value);
  /// Compiles and runs values of any size, which depend on no input.
  std::vector<Tensor> run(const std::vector<Value>& values);

 private:
  Known fold(const Value& value);
  Tensor run_node(const Node& node, const std::vector<Tensor>& inputs);
  std::map<int64_t, Dim> move_names(const Node& node, const std::vector<const Known*>& inputs);

  ThreadPool pool_;
  std::unique_ptr<Backend> backend_;
  std::vector<bool> fed_;
  std::map<int, Known> known_;
};

/// Whether `a <= b` for every batch size, or for none. Nothing when that depends on the size.
std::optional<bool> at_most(const Dim& a, const Dim& b);

}  // namespace bivy::onnx
