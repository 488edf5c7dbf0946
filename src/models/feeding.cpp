#include "models/feeding.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "models/classes.h"
#include "models/network.h"
#include "models/splicing.h"
#include "nn/arrays.h"
#include "nn/row_weights.h"

namespace bivy::models {
namespace {

using namespace ops;
using features::Layout;
using features::Raw;

/// The positions of a column among `entries`, which are neighbours.
template <typename Entry>
std::pair<int64_t, int64_t> positions_of(const std::vector<Entry>& entries, const std::string& column) {
  return {std::ranges::find(entries, column, &Entry::column) - entries.begin(),
          std::ranges::count(entries, column, &Entry::column)};
}

/// One of the graph's inputs, made from encoded columns: floats and one-hot codes, or for an integer input, ids.
Value fitted_input(const Graph& graph, const GraphInput& input, const std::vector<std::string>& columns,
                   const Layout& layout) {
  const Dim& batch = input.type.shape[0];
  const bool wants_ids = input.type.dtype != DType::Float32;
  std::vector<Value> parts;
  std::vector<std::string> widths;
  Dim width = 0;
  for (const std::string& column : columns) {
    const Dim before = width;
    const auto add = [&](const Value& part) { width = width + parts.emplace_back(part).shape()[1]; };
    if (const auto [first, count] = positions_of(layout.values, column); count > 0) {
      if (wants_ids) {
        throw InputError(
            "inputs.{} takes ids, but column {} is not an embedded category. Pass {}, or feed it elsewhere.",
            input.name, quote(column), features::set_option(column, "kind", "category"));
      }
      add(slice(graph.input("values", {batch, layout.values.size()}), 1, first, count));
    }
    const auto [first, count] = positions_of(layout.ids, column);
    for (int64_t slot = first; slot < first + count; ++slot) {
      const Value ids = slice(graph.input("ids", {batch, layout.ids.size()}, DType::Int32), 1, slot, 1);
      add(wants_ids ? cast(ids, input.type.dtype) : one_hot(reshape(ids, {batch}), layout.ids[slot].size));
    }
    if (const auto [index, found] = positions_of(layout.bags, column); found > 0) {
      if (!wants_ids)
        throw InputError("inputs.{} takes numbers, but column {} is a bag of ids. Feed it to an integer input.",
                         input.name, quote(column));
      add(cast(graph.input(features::bag_tensor(index), {batch, layout.bags[index].length}, DType::Int32),
               input.type.dtype));
    }
    if (const auto [index, found] = positions_of(layout.keys, column); found > 0) {
      add(graph.input(features::key_tensor(index), {batch, layout.keys[index].length}, DType::Int64));
    }
    widths.push_back(fmt::format("{} {}", quote(column), to_string(width - before)));
  }
  if (width != product(input.type.shape, 1)) {
    std::string list;
    for (const std::string& item : widths) list += (list.empty() ? "" : ", ") + item;
    throw InputError("inputs.{} gives {} numbers for each row ({}), but the model takes {}. Build it for that width.",
                     input.name, to_string(width), list, to_string(input.type));
  }
  return reshape(concat(parts, 1), input.type.shape);
}

std::string suitable_loss(const Graph& graph, const std::optional<features::Label>& label) {
  const bool squashed = graph.outputs().contains(kLogits);
  const Value output = graph.output(squashed ? kLogits : kOutput);
  if (product(output.shape(), 1) == 1) {
    return squashed || (label && label->task == features::Task::Binary) ? "binary_cross_entropy" : "mse";
  }
  if (label) return "cross_entropy";
  throw InputError(
      "the model has no loss, and the label does not show which it needs. Pass --set model.loss=NAME: "
      "cross_entropy, binary_cross_entropy, mse, mae or huber.");
}

/// For several labels, each of which is one of the output's numbers.
std::string suitable_loss_for_each(const Graph& graph, bool are_all_binary) {
  return are_all_binary || graph.outputs().contains(kLogits) ? "binary_cross_entropy" : "mse";
}

GraphInput label_input(const Graph& graph) {
  const std::vector<GraphInput> inputs = inputs_of(graph);
  const auto label = std::ranges::find(inputs, kLabel, &GraphInput::name);
  return label == inputs.end() ? GraphInput() : *label;
}

void check_classes(const Graph& graph, const features::Label& label, const GraphInput& target) {
  if (product(target.type.shape, 1) != 1) {
    throw InputError("the label {} holds classes, but the model's target is {}. Give the label in that form.",
                     quote(label.column), to_string(target.type));
  }
  if (graph.outputs().contains(kProbabilities) && graph.output(kProbabilities).shape()[1] != label.classes.size()) {
    throw InputError(
        "the label {} has {} classes ({}), but the model tells {} apart. Build it for that many, or name "
        "all of its classes, in the order of its scores: --set model.classes=A,B,...",
        quote(label.column), label.classes.size(), quote_list(label.classes),
        to_string(graph.output(kProbabilities).shape()[1]));
  }
}

/// Gives one wide target a column for each of its numbers.
void split_target(const GraphInput& target, const std::vector<std::string>& labels, std::vector<Raw>& feeds,
                  Replacements& replacements) {
  if (target.name.empty() || product(target.type.shape, 1) != labels.size()) {
    throw InputError("--label names {}, but the model's target is {}. Name as many as it has for a row.",
                     counted(std::ssize(labels), "column"), target.name.empty() ? "missing" : to_string(target.type));
  }
  const auto input_of = [](size_t index) { return fmt::format("{}/{}", kLabel, index + 1); };
  for (size_t i = 0; i < labels.size(); ++i) {
    feeds.push_back({.column = labels[i], .input = input_of(i), .dtype = target.type.dtype, .shape = {1}});
  }
  replacements[kLabel] = [=](const Graph& graph) {
    std::vector<Value> parts;
    parts.reserve(labels.size());
    while (parts.size() < labels.size()) {
      parts.push_back(graph.input(input_of(parts.size()), {target.type.shape[0], 1}, target.type.dtype));
    }
    return reshape(concat(parts, 1), target.type.shape);
  };
}

/// A target takes the label of its own name, if each has one, and otherwise they go in order.
void name_targets(std::vector<Raw>& targets, const std::vector<std::string>& labels) {
  if (labels.size() != targets.size()) {
    throw InputError("the model has {}. Name a column for each with --label, in their order.",
                     counted(std::ssize(targets), "target"));
  }
  if (std::ranges::is_permutation(targets, labels, {}, &Raw::column)) return;
  for (size_t i = 0; i < labels.size(); ++i) targets[i].column = labels[i];
}

void weigh_rows(Graph& graph) {
  if (fixed_batch(graph) || std::ranges::count(inputs_of(graph), "weight", &GraphInput::name) > 0) {
    throw InputError(
        "--weight needs a model that takes any batch, and has no input called weight. Weigh the rows in your own "
        "loss.");
  }
  const Value weights = graph.input("weight", {kBatch});
  for (const char* loss : {kLoss, kValidationLoss}) {
    if (graph.outputs().contains(loss)) graph.set_output(loss, nn::with_row_weights(graph.output(loss), weights));
  }
}

/// Computes each of `inputs` from the preprocessed columns. The result refers to `inputs`.
Replacements fitted_replacements(const Graph& network, const FittedInputs& inputs, const Layout& layout) {
  Replacements replacements;
  for (const GraphInput& input : inputs_of(network)) {
    if (!inputs.contains(input.name)) continue;
    if (!fixed_extents({input.type.shape.begin() + 1, input.type.shape.end()})) {
      throw InputError(
          "inputs.{}: its rows differ in length, so it takes one column of lists as it is. Leave that out.",
          input.name);
    }
    replacements[input.name] = [&inputs, input, layout](const Graph& graph) {
      return fitted_input(graph, input, inputs.at(input.name), layout);
    };
  }
  return replacements;
}

}  // namespace

std::vector<Raw> targets_of(const Model& network) {
  std::vector<Raw> targets = network.preprocessing.raw;
  std::erase_if(targets, std::not_fn(&Raw::is_label));
  return targets;
}

std::vector<std::string> match_columns(Model& network, std::span<const std::string> columns) {
  if (network.connected()) return {};
  std::vector<Raw>& feeds = network.preprocessing.raw;
  const auto present = [&](const Raw& raw) { return std::ranges::count(columns, raw.column) > 0; };
  std::vector<std::string> spare(columns.begin(), columns.end());
  std::erase_if(spare, [&](const std::string& name) {
    return name == network.preprocessing.label.column || std::ranges::count(feeds, name, &Raw::column) > 0;
  });
  const bool one_input = std::ranges::count(feeds, false, &Raw::is_label) == 1;
  for (const bool label : {false, true}) {
    for (Raw& raw : feeds) {
      if (raw.is_label() != label || present(raw)) continue;
      const bool was_named = raw.is_text && raw.column != "text";
      if (spare.size() != 1 || (!label && !one_input) || was_named) return {};
      raw.column = spare[0];
      if (label) return {};
      return {fmt::format("The model's input {} takes column {}.", quote(raw.input), quote(raw.column))};
    }
  }
  return {};
}

void check_feeds(const Model& network, const FittedInputs& inputs, const data::Table& table) {
  std::vector<std::string> names;
  for (const Raw& raw : network.preprocessing.raw) {
    if (!raw.is_label()) names.push_back(raw.input);
  }
  for (const auto& [name, columns] : inputs) {
    if (std::ranges::count(names, name) > 0) continue;
    throw InputError("inputs.{}: the model has no such input.{} It has {}.", name, did_you_mean(name, names),
                     quote_list(names));
  }
  for (const Raw& raw : network.preprocessing.raw) {
    if (raw.is_label() || inputs.contains(raw.input)) continue;
    if (!table.has_column(raw.column)) {
      throw InputError(
          "the data has no column {} for the model's input of that name.{} Rename one of {}, or list the "
          "columns to preprocess for it: --set inputs.{}=A,B,...",
          quote(raw.input), did_you_mean(raw.input, table.columns()), quote_list(table.columns()), raw.input);
    }
    if (!inputs.empty() && (raw.input == "values" || raw.input == "ids")) {
      throw InputError("the model's input {} has a name that preprocessing uses. Rename it, or list it in inputs too.",
                       quote(raw.input));
    }
  }
}

std::vector<std::string> connect(Model& network, const FittedInputs& inputs, const features::Profile& profile,
                                 const features::Settings& settings, std::string loss) {
  const features::Label own = network.preprocessing.label;
  features::FittedForNetwork fitted = features::fit_for_network(profile, settings, !own.classes.empty());
  std::optional<features::Label> classes = fitted.numbers_classes ? fitted.label : std::nullopt;
  if (!own.classes.empty() && settings.extra_labels.empty()) classes = in_own_order(own, fitted, settings);
  if (!loss.empty() || !network.graph.outputs().contains(kLoss)) {
    if (loss.empty()) {
      loss = settings.extra_labels.empty() ? suitable_loss(network.graph, classes ? classes : fitted.label)
                                           : suitable_loss_for_each(network.graph, fitted.are_all_binary);
      fitted.notes.push_back(fmt::format("The model has no loss, so it gets {}. model.loss chooses another.", loss));
    }
    attach_loss(network.graph, loss);
  }

  features::Preprocessing& preprocessing = network.preprocessing;
  preprocessing.features = std::move(fitted.features);
  preprocessing.weight = std::move(fitted.weight);
  std::vector<Raw> targets = targets_of(network);
  std::erase_if(preprocessing.raw, [&](const Raw& raw) { return raw.is_label() || inputs.contains(raw.input); });
  Replacements replacements = fitted_replacements(network.graph, inputs, preprocessing.layout());

  const GraphInput target = label_input(network.graph);
  preprocessing.label = {.column = settings.label};
  std::vector<std::string> labels = settings.extra_labels;
  labels.insert(labels.begin(), settings.label);
  if (targets.size() > 1) {
    name_targets(targets, labels);
    std::ranges::copy(targets, std::back_inserter(preprocessing.raw));
  } else if (labels.size() > 1) {
    split_target(target, labels, preprocessing.raw, replacements);
  } else if (classes && !target.name.empty() && (fitted.numbers_classes || product(target.type.shape, 1) == 1)) {
    preprocessing.label = *classes;
    check_classes(network.graph, preprocessing.label, target);
    replacements[kLabel] = [&](const Graph& graph) {
      const Value positions = graph.input(kLabel, {target.type.shape[0]}, DType::Int32);
      return reshape(cast(positions, target.type.dtype), target.type.shape);
    };
  } else if (!target.name.empty()) {
    preprocessing.raw.push_back(targets.empty() ? raw_feed(target) : targets[0]);
    preprocessing.raw.back().column = settings.label;
  }
  if (!replacements.empty()) network.graph = with_inputs(network.graph, replacements);
  if (preprocessing.weight) weigh_rows(network.graph);
  return fitted.notes;
}

}  // namespace bivy::models
