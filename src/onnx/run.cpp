#include "base/text.h"
#include "onnx/import.h"
#include "onnx/inputs.h"
#include "onnx/workspace.h"

namespace bivy::onnx {
namespace {

void require_runnable(const ModelFile& file) {
  require_supported(file, file.graph().outputs);
  for (const Declaration& input : file.graph().inputs) input_type(input);
}

std::vector<Item> constants_for(const Graph& graph, const std::vector<Declaration>& declared,
                                const std::vector<Tensor>& inputs) {
  if (inputs.size() != declared.size()) {
    throw InputError("it takes {}, but is given {}.", counted(std::ssize(declared), "input"), inputs.size());
  }
  const auto fits = [](const Dim& length, int64_t given) { return length.fixed().value_or(given) == given; };
  std::vector<Item> items;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Value value = graph.constant(inputs[i]);
    const Type needed{input_type(declared[i]), declared[i].shape.value_or(value.shape())};
    if (value.dtype() != needed.dtype || !std::ranges::equal(needed.shape, inputs[i].shape(), fits)) {
      throw InputError("the input {} must be {}, but is {}.", quote(declared[i].name), to_string(needed),
                       to_string(value.type()));
    }
    items.emplace_back(value, declared[i].element);
  }
  return items;
}

}  // namespace

void check_bytes(std::string_view bytes) try {
  require_runnable(ModelFile(bytes, std::nullopt));
} catch (const InputError&) {
  rethrow_at("the ONNX model");
}

std::vector<Result> run_bytes(std::string_view bytes, const std::vector<Tensor>& inputs, int threads) try {
  const ModelFile file(bytes, std::nullopt);
  require_runnable(file);
  Workspace workspace(file, Workspace::Purpose::Run, threads);
  const std::vector<Item> items =
      workspace.convert(constants_for(workspace.graph, file.graph().inputs, inputs), file.graph().outputs);
  std::vector<Value> values;
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i].value) throw Unsupported("its output {} is not a tensor.", i + 1);
    values.push_back(*items[i].value);
  }
  std::vector<Result> results;
  for (const Tensor& tensor : workspace.folder.run(values)) results.push_back({tensor, items[results.size()].element});
  return results;
} catch (const InputError&) {
  rethrow_at("the ONNX model");
}

}  // namespace bivy::onnx
