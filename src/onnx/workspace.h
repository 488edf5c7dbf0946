#pragma once

#include <functional>
#include <set>

#include "onnx/call.h"
#include "onnx/folder.h"
#include "onnx/weights.h"

namespace bivy::onnx {

/// What stands for a node in the training pass.
struct TrainingForm {
  /// The first has the shape of the result.
  std::vector<Value> inputs;
  std::function<Value(const std::vector<Value>&)> build;
};

/// A file while it is turned into primitives. In this first graph every tensor of the file is a constant, so that any
/// of them can be folded, and every op is as in use. A model is then copied out of it.
class Workspace {
 public:
  enum class Purpose : uint8_t {
    Model,  ///< an op in training mode is built as in use, and leaves a training form
    Run,    ///< every op does just what the file says
  };

  Workspace(const ModelFile& model_file, Purpose aim, int threads);

  /// Adds the nodes that `outputs` need, given an item for each of the graph's inputs.
  std::vector<Item> convert(const std::vector<Item>& inputs, const std::vector<Declaration>& outputs);

  const ModelFile& file;
  const Purpose purpose;
  const Graph graph;
  Folder folder;
  Weights weights;
  /// By the node that each stands for.
  std::map<int, TrainingForm> training_forms;
  /// What goes into each softmax and log-softmax, with the classes last, by the node that comes out.
  std::map<int, Value> softmax_inputs;
  /// The float types, other than float32, that the file computes in.
  std::set<Element> other_floats;
  /// How many batch norms and dropouts the file has in inference mode.
  int idle_layers = 0;

 private:
  struct Scope;

  Results add_graph(const FileGraph& source, const std::vector<Item>& inputs, const std::vector<Declaration>& outputs,
                    const Scope& outer);
  Results add_node(const FileNode& node, const std::vector<Item>& inputs, const Scope& scope);
  Results add_body(const FileNode& node, const std::vector<Item>& inputs, const Scope& scope);
  Item settled(Item result, const std::vector<Item>& inputs);

  int64_t nodes_added_ = 0;
};

/// Refuses the ops that `outputs` need and Bivy lacks, all in one message.
void require_supported(const ModelFile& file, const std::vector<Declaration>& outputs);

}  // namespace bivy::onnx
