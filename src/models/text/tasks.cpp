#include "models/text/tasks.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "models/classes.h"
#include "models/splicing.h"
#include "nn/activations.h"
#include "nn/losses.h"

namespace bivy::models::text {
namespace {

using namespace ops;
using features::Label;
using features::Raw;

/// What cosines are multiplied by before their softmax, as in sentence-transformers.
constexpr double kSharpness = 20;
constexpr double kHeadDeviation = 0.02;

struct Reading {
  Value embedding;
  Value features;
};

struct Passes {
  Reading in_use;
  Reading training;
};

/// Adds the reader to `graph`, for the tokens of `raw`.
Passes read_tokens(const Model& reader, const Raw& raw, const Graph& graph, bool has_dropout) {
  const auto tokens = [&](const Graph& /*graph*/) {
    if (!raw.second_column.empty()) return graph.input(raw.input, {kBatch, raw.dimension, 2}, DType::Int32);
    // A single text's tokens all have the type 0.
    return pad(expand_dims(graph.input(raw.input, {kBatch, raw.dimension}, DType::Int32), 2), 2, 0, 1);
  };
  const std::map<std::string, Value> outputs =
      splice(reader.graph, graph,
             {.inputs = {{kTokens, tokens}},
              .dimensions = {{reader.preprocessing.raw.at(0).dimension, raw.dimension}},
              .key_prefix = raw.is_label() ? "second/" : ""});
  const int64_t features = Source(reader).features;
  const auto apart = [&](const Value& both) -> Reading {
    const Dim width = both.shape().at(1) - features;
    return {slice(both, 1, 0, width), slice(both, 1, width, features)};
  };
  return {apart(outputs.at(kOutput)), apart(outputs.at(has_dropout ? kTrainingOutput : kOutput))};
}

/// With the variables that it does not use too, since an export needs them.
void replace_graph(Model& reader, const Graph& graph) {
  for (const auto& [name, variable] : reader.graph.variables()) {
    if (!graph.variables().contains(name)) graph.declare(variable);
  }
  reader.graph = graph;
}

/// The last layer, laid out as PyTorch's. Without a `new_width`, it is the one that the reader has.
Value scores_of(const Value& features, const Model& reader, std::optional<int64_t> new_width) {
  const Source source(reader);
  const auto part = [&](const std::string& name, Extents shape, Initializer initializer) {
    if (new_width) return features.graph().variable({name, std::move(shape), std::move(initializer)});
    if (!reader.graph.variables().contains(name)) throw InputError("the model is damaged: it lacks {}.", quote(name));
    return features.graph().variable(reader.graph.variables().at(name));
  };
  const int64_t width = new_width.value_or(0);
  const Value weight = part(source.head + ".weight", {width, source.features}, init::Normal{kHeadDeviation});
  const Value scores = matmul(features, swap_axes(weight, 0, 1));
  return source.has_bias ? scores + part(source.head + ".bias", {width}, init::Fill{0}) : scores;
}

/// Two classes have a score each, as in transformers, unless they are one of several labels or the head has just one.
int64_t scores_for(const Label& label, bool is_narrow) {
  return label.classes.empty() || (label.classes.size() == 2 && is_narrow) ? 1 : std::ssize(label.classes);
}

/// A score for each class, from the one that two classes may have.
Value class_scores(const Value& scores) { return scores.shape()[1] == 1 ? pad(scores, 1, 1, 0) : scores; }

Value of_unit_length(const Value& rows) { return rows / sqrt(maximum(sum(square(rows), {1}, true), 1e-24)); }

/// The cross entropy of finding each first text's partner among all the second texts.
Value in_batch_loss(const Value& firsts, const Value& seconds) {
  const Value a = of_unit_length(firsts) * kSharpness;
  const Value b = of_unit_length(seconds);
  // A cosine is at most 1, so the exponentials need no search for their greatest.
  const Value all = log(sum(exp(matmul(a, swap_axes(b, 0, 1)) - kSharpness), {1})) + kSharpness;
  return mean(all - sum(a * b, {1}));
}

}  // namespace

void read_columns(Model& model, std::span<const std::string> columns, std::optional<int64_t> longest) {
  std::vector<Raw>& texts = model.preprocessing.raw;
  Raw& first = texts.at(0);
  if (longest && (*longest > Source(model).limit)) {
    throw InputError("--max-length is {}, and the model has positions for {} tokens. Lower it.", *longest,
                     Source(model).limit);
  }
  for (Raw& text : texts) text.shape.at(0) = longest.value_or(text.shape.at(0));
  if (columns.empty()) return;
  if (columns.size() > 2) throw InputError("--text takes one column, or a pair. Join the others to those.");
  const bool is_pair = columns.size() == 2;
  first.column = columns[0];
  // A text file's header is known by these names.
  for (const std::string& name : columns) {
    std::vector<std::string>& known = model.header.names;
    if (model.connected() && !model.header.given && std::ranges::count(known, name) == 0) known.push_back(name);
  }
  if (is_reader(model) && is_pair) first.shape = {first.shape[0], 2};
  if (is_pair && first.shape.size() == 2) {
    first.second_column = columns[1];
  } else if (is_pair && texts.size() == 2) {
    model.preprocessing.label.column = texts[1].column = columns[1];
  } else if (is_pair || first.shape.size() == 2) {
    throw InputError("--text: the model was trained on {}. Name as many columns.", is_pair ? "single texts" : "pairs");
  }
}

void use_as_it_is(Model& reader) {
  const Source source(reader);
  const Graph graph;
  const Reading reading = read_tokens(reader, reader.preprocessing.raw.at(0), graph, false).in_use;
  if (source.has_trained_head) {
    graph.set_output(kOutput, scores_of(reading.features, reader, std::nullopt));
  } else {
    graph.set_output(kEmbedding, reading.embedding);
  }
  if (source.classifies) {
    graph.set_output(kProbabilities, nn::softmax(graph.output(kOutput)));
    reader.preprocessing.label = named_classes(source.classes);
  }
  replace_graph(reader, graph);
}

std::optional<int64_t> trained_scores(const Model& reader) {
  const Source source(reader);
  const auto weight = reader.graph.variables().find(source.head + ".weight");
  if (!source.has_trained_head || weight == reader.graph.variables().end()) return std::nullopt;
  return weight->second.shape.at(0);
}

int64_t scores_needed(const features::Preprocessing& preprocessing, std::optional<int64_t> usual) {
  int64_t count = 0;
  for (const Label* label : preprocessing.labels()) {
    count += scores_for(*label, !preprocessing.extra_labels.empty() || usual == 1);
  }
  return count;
}

void predict_labels(Model& reader, bool keeps_head, bool has_dropout) {
  const features::Preprocessing& preprocessing = reader.preprocessing;
  const Graph graph;
  const Passes passes = read_tokens(reader, preprocessing.raw.at(0), graph, has_dropout);
  const std::optional<int64_t> new_width =
      keeps_head ? std::nullopt : std::optional(scores_needed(preprocessing, std::nullopt));
  const Value in_use = scores_of(passes.in_use.features, reader, new_width);
  const Value training = scores_of(passes.training.features, reader, new_width);
  const bool is_narrow = !preprocessing.extra_labels.empty() || in_use.shape()[1] == 1;

  const auto scope = graph.scope("loss");
  std::vector<Value> losses;
  int64_t first = 0;
  for (const Label* label : preprocessing.labels()) {
    const auto named = [index = losses.size()](const char* name) { return features::of_label(index, name); };
    const int64_t width = scores_for(*label, is_narrow);
    const auto own = [&](const Value& scores) { return slice(scores, 1, first, width); };
    if (label->classes.empty()) {
      graph.set_output(named(kOutput), reshape(own(in_use), {kBatch}));
      losses.push_back(nn::squared_error(reshape(own(training), {kBatch}), graph.input(named(kLabel), {kBatch})));
    } else {
      graph.set_output(named(kProbabilities), nn::softmax(class_scores(own(in_use))));
      const Value truth = graph.input(named(kLabel), {kBatch}, DType::Int32);
      losses.push_back(nn::cross_entropy(class_scores(own(training)), truth));
    }
    first += width;
  }
  Value total = losses[0];
  for (size_t i = 1; i < losses.size(); ++i) total = total + losses[i];
  total = total / static_cast<double>(losses.size());
  graph.set_output(kLoss,
                   preprocessing.weight ? nn::weighted_mean(total, graph.input("weight", {kBatch})) : mean(total));
  replace_graph(reader, graph);
}

void embed_pairs(Model& reader, bool has_dropout) {
  Raw first = reader.preprocessing.raw.at(0);
  first.shape.resize(1);
  Raw second = first;
  second.column = std::exchange(first.second_column, "");
  second.second_column = "";
  second.input = kLabel;
  second.dimension = "second_length";

  const Graph graph;
  const Passes firsts = read_tokens(reader, first, graph, has_dropout);
  const Passes seconds = read_tokens(reader, second, graph, has_dropout);
  graph.set_output(kEmbedding, firsts.in_use.embedding);
  const auto scope = graph.scope("loss");
  graph.set_output(kLoss, in_batch_loss(firsts.training.embedding, seconds.training.embedding));
  graph.set_output(kValidationLoss, in_batch_loss(firsts.in_use.embedding, seconds.in_use.embedding));
  reader.preprocessing.label = {.column = second.column};
  reader.preprocessing.raw = {first, second};
  replace_graph(reader, graph);
}

}  // namespace bivy::models::text
