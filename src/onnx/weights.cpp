#include "onnx/weights.h"

#include <fmt/format.h>

#include <cmath>

namespace bivy::onnx {
namespace {

// A larger constant is kept with the weights, because the graph file spells out each number.
constexpr int64_t kLargestConstant = 256;

struct WeightInputs {
  std::string_view op;
  size_t first;
  size_t last;
};

constexpr WeightInputs kLayers[] = {
    {"BatchNormalization", 1, 2},
    {"Conv", 1, 2},
    {"ConvTranspose", 1, 2},
    {"Einsum", 0, SIZE_MAX},
    {"GRU", 1, 3},
    {"Gather", 0, 0},
    {"GatherND", 0, 0},
    {"Gemm", 0, 2},
    {"GroupNormalization", 1, 2},
    {"InstanceNormalization", 1, 2},
    {"LSTM", 1, 3},
    {"LayerNormalization", 1, 2},
    {"MatMul", 0, 1},
    {"PRelu", 1, 1},
    {"RMSNormalization", 1, 1},
    {"RNN", 1, 3},
};

bool all_are(const Tensor& tensor, float number) {
  return std::ranges::count(tensor.values<float>(), number) == tensor.size();
}

// Ones and zeros, or numbers that shut a softmax's entry out.
bool is_mask(const Tensor& tensor) {
  const std::span<const float> values = tensor.values<float>();
  const int64_t ones = std::ranges::count(values, 1.0F);
  const int64_t zeros = std::ranges::count(values, 0.0F);
  return (ones > 0 && zeros > 0 && ones + zeros == tensor.size()) ||
         std::ranges::any_of(values, [](float value) { return !(std::abs(value) < 1e4F); });
}

}  // namespace

Weights::Weights(const ModelFile& file, Folder& folder) : file_(file), folder_(folder) {
  for (const auto& [name, stored] : file.graph().initializers) {
    has_float_initializers_ |= stored_as(stored.element) == DType::Float32 && stored.values->size() > 1;
  }
  for (const FileNode& node : file.graph().nodes) {
    for (const std::string& name : node.inputs) ++takers_[name];
  }
}

Value Weights::add(const Value& constant, const std::string& name) {
  entries_[constant.port().node] = {name, constant.node().get<Tensor>("value")};
  return constant;
}

Value Weights::statistic(const Call& call, size_t input) {
  const Value copy = add(call.graph().constant(folder_.numbers(call.in(input))), call.node().inputs[input]);
  entries_.at(copy.port().node).role = Variable::Role::Buffer;
  return copy;
}

// PyTorch stores equal weights once, as fresh biases are, and gives each further one its name through an Identity.
Value Weights::copy_of(const Call& call) {
  const std::string& name = call.node().inputs[0];
  const auto entry = entries_.find(call.in().port().node);
  if (file_.producer() != "pytorch" || entry == entries_.end() || entry->second.name != name ||
      !entry->second.trainable || !takers_.contains(name) || takers_.at(name) < 2) {
    return call.in();
  }
  return add(call.graph().constant(entry->second.values.clone()), call.node().outputs[0]);
}

void Weights::observe(const Call& call, const Results& results) {
  const FileNode& node = call.node();
  if (results.empty() || !results[0].value) return;
  const Value& result = *results[0].value;
  if (node.op == "Constant") {
    add(result, node.outputs[0]);
    entries_.at(result.port().node).trainable = !has_float_initializers_;
  }
  if (node.op == "Loop" || node.op == "Scan") keep_first_states(call);
  if (!folder_.is_fed(result)) return;
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    if (!call.has(input) || folder_.is_fed(call.in(input))) continue;
    for (Entry* entry : entries_behind(call.in(input))) {
      if (!entry->trainable || entry->role == Variable::Role::Buffer || !is_weight(call, input, *entry)) continue;
      entry->role = Variable::Role::Parameter;
      entry->users.insert(&node);
    }
  }
  made_by_.emplace(result.port().node, node.op);
}

// The zeros that a recurrent loop starts from meet the data in its body just as a bias would.
void Weights::keep_first_states(const Call& call) {
  for (const Item& input : call.items()) {
    if (!input.value || input.value->rank() < 2 || folder_.is_fed(*input.value)) continue;
    for (Entry* entry : entries_behind(*input.value)) {
      if (all_are(entry->values, 0)) *entry = {entry->name, entry->values, /*trainable=*/false};
    }
  }
}

// A weight may be transposed, cut or scaled on its way to the data.
std::vector<Weights::Entry*> Weights::entries_behind(const Value& value) {
  std::vector<Entry*> found;
  std::set<int> seen;
  for (std::vector<Value> left = {value}; !left.empty();) {
    const Value next = left.back();
    left.pop_back();
    if (next.dtype() != DType::Float32 || !seen.insert(next.port().node).second) continue;
    if (const auto entry = entries_.find(next.port().node); entry != entries_.end()) found.push_back(&entry->second);
    for (size_t i = 0; i < next.node().inputs.size(); ++i) left.push_back(next.operand(i));
  }
  return found;
}

bool Weights::is_weight(const Call& call, size_t input, const Entry& entry) const {
  const std::string& op = call.node().op;
  const Tensor& values = entry.values;
  const auto comes_from = [&](size_t other, std::string_view maker) {
    const auto found = made_by_.find(call.in(other).port().node);
    return found != made_by_.end() && found->second == maker;
  };
  const bool single = values.size() == 1;
  if (values.shape().empty() || values.size() == 0 || (single && product(call.in(input).shape()) != 1)) return false;

  const WeightInputs* const layer = std::ranges::find(kLayers, op, &WeightInputs::op);
  if (layer != std::end(kLayers) && input >= layer->first && input <= layer->last) {
    // PyTorch gives ones and zeros to a norm without weights, and to the instance norm inside a group norm.
    const bool made_up = entry.name.starts_with("val_") || (op == "InstanceNormalization" && comes_from(0, "Reshape"));
    return !op.ends_with("Normalization") || !made_up || !all_are(values, input == 1 ? 1 : 0);
  }
  if (is_mask(values)) return false;
  if (op == "Add" && single) {  // the bias of a layer with one output, and not an epsilon
    const Shape& shape = call.in(1 - input).shape();
    return (comes_from(1 - input, "MatMul") && !shape.empty() && shape.back() == 1) ||
           ((comes_from(1 - input, "Conv") || comes_from(1 - input, "ConvTranspose")) && shape[1] == 1);
  }
  if (single) return false;
  if (op == "Mul") {  // but not the scale of an input that is being standardised
    const Value& other = call.in(1 - input);
    return !comes_from(1 - input, "Sub") || other.node().op != Op::Sub || folder_.is_fed(other.operand(1));
  }
  if (op == "LSTM" || op == "GRU" || op == "RNN") return !all_are(values, 0);  // a first state that was learned
  return op == "Add" || op == "Sum" || op == "Concat" || (op == "Attention" && input < 3);
}

std::map<int, Variable> Weights::variables(const Graph& graph, const std::vector<int>& nodes) const {
  std::map<int, Variable> variables;
  std::set<std::string> names;
  for (const int id : nodes) {
    if (graph.node(id).op != Op::Constant) continue;
    const auto found = entries_.find(id);
    const Entry entry =
        found != entries_.end() ? found->second : Entry{"constant", graph.node(id).get<Tensor>("value")};
    if (!entry.role && entry.values.size() <= kLargestConstant) continue;
    std::string name = entry.name;
    for (int copy = 2; name.empty() || !names.insert(name).second; ++copy)
      name = fmt::format("{}#{}", entry.name, copy);
    variables.emplace(id, Variable{name, entry.values.shape(), entry.values, entry.values.dtype(),
                                   entry.role.value_or(Variable::Role::Buffer)});
  }
  return variables;
}

std::vector<std::string> Weights::perhaps_merged() const {
  std::vector<std::string> names;
  for (const auto& [id, entry] : entries_) {
    if (entry.users.size() > 1 && all_are(entry.values, entry.values.values<float>()[0])) names.push_back(entry.name);
  }
  return names;
}

}  // namespace bivy::onnx
