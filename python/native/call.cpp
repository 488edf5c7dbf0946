#include "call.h"

#include <nlohmann/json.hpp>

#include <bit>

#include "base/text.h"
#include "nn/layers.h"
#include "nn/norms.h"
#include "nn/optimizer.h"
#include "nn/sequences.h"

namespace bivy::python {
namespace {

// What JSON lacks is an object with one of these keys.
constexpr const char* kPort = "$port";
constexpr const char* kTerms = "$terms";
constexpr const char* kAddress = "$address";
constexpr const char* kReal = "$real";

template <typename T>
using As = std::type_identity<T>;

/// Turns JSON into the type that a function asks for.
class Decoder {
 public:
  Decoder(Builder& builder, const Json& json) : builder_(&builder), json_(&json) {}

  template <typename T>
  T as() const {
    return read(As<T>());
  }

 private:
  void expect(bool holds, std::string_view wanted) const {
    if (holds) return;
    throw InputError("must be {}, but is {}.", wanted, json_->contains(kPort) ? "a value of a graph" : json_->dump());
  }

  Decoder part(const char* key) const { return {*builder_, json_->at(key)}; }

  /// Sets those of a struct's members that are given. `names` has a name for each.
  template <typename... Members>
  void fill(const std::vector<std::string>& names, Members&... members) const {
    if (json_->is_null()) return;
    expect(json_->is_object() && !json_->contains(kPort), "a dict");
    for (const auto& item : json_->items()) {
      const std::string& name = item.key();
      const Json& field = item.value();
      if (std::ranges::count(names, name) == 0) {
        throw InputError("has no field {}.{} Its fields are {}.", quote(name), did_you_mean(name, names),
                         quote_list(names));
      }
      auto next = names.begin();
      const auto set = [&]<typename T>(T& member) {
        if (*next++ == name && !field.is_null()) member = Decoder(*builder_, field).as<T>();
      };
      (set(members), ...);
    }
  }

  bool is_one_of(const char* yes, const char* no) const {
    expect(*json_ == yes || *json_ == no, quote(yes) + " or " + quote(no));
    return *json_ == yes;
  }

  Builder* read(As<Builder*>) const { return builder_; }
  Graph read(As<Graph>) const {
    expect(json_->is_null(), "a graph");
    return builder_->graph;
  }
  bool read(As<bool>) const {
    expect(json_->is_boolean() || *json_ == 0 || *json_ == 1, "True or False");
    return *json_ == true || *json_ == 1;
  }
  int64_t read(As<int64_t>) const {
    expect(json_->is_number_integer() && (!json_->is_number_unsigned() || json_->get<uint64_t>() <= INT64_MAX),
           "a whole number of 64 bits");
    return json_->get<int64_t>();
  }
  double read(As<double>) const {
    if (json_->contains(kReal)) return std::stod(part(kReal).as<std::string>());
    if (json_->is_boolean()) return json_->get<bool>() ? 1 : 0;
    expect(json_->is_number(), "a number");
    return json_->get<double>();
  }
  std::string_view read(As<std::string_view>) const {
    expect(json_->is_string(), "text");
    return json_->get_ref<const std::string&>();
  }
  std::string read(As<std::string>) const { return std::string(as<std::string_view>()); }
  DType read(As<DType>) const { return dtype_named(as<std::string_view>()); }
  nn::Mode read(As<nn::Mode>) const { return is_one_of("train", "evaluate") ? nn::Mode::Train : nn::Mode::Evaluate; }
  Variable::Update read(As<Variable::Update>) const {
    return is_one_of("lazy", "dense") ? Variable::Update::Lazy : Variable::Update::Dense;
  }

  template <typename T>
  std::optional<T> read(As<std::optional<T>>) const {
    return json_->is_null() ? std::nullopt : std::optional<T>(as<T>());
  }
  /// One item stands for a list of it alone.
  template <typename T>
  std::vector<T> read(As<std::vector<T>>) const {
    if (!json_->is_array()) return std::vector<T>(1, as<T>());
    std::vector<T> items;
    for (const Json& item : *json_) items.push_back(Decoder(*builder_, item).as<T>());
    return items;
  }

  Dim read(As<Dim>) const {
    if (json_->is_string()) return as<std::string>();
    if (json_->contains(kTerms)) return Dim(json_->at(kTerms).get<Dim::Terms>());
    expect(json_->is_number_integer(), "a length: a whole number, a name or a Dim");
    return as<int64_t>();
  }
  Tensor read(As<Tensor>) const {
    expect(json_->contains(kAddress), "an array");
    auto* const lent = std::bit_cast<std::byte*>(json_->at(kAddress).get<uintptr_t>());
    return Tensor(part("dtype").as<DType>(), part("shape").as<Extents>(), {std::shared_ptr<void>(), lent}).clone();
  }
  Value read(As<Value>) const {
    if (json_->contains(kAddress)) return builder_->graph.constant(as<Tensor>());
    expect(json_->contains(kPort), "a value of a graph");
    const Json& port = json_->at(kPort);
    return builder_->graph.value({port.at(0).get<int>(), port.at(1).get<int>()});
  }
  Operand read(As<Operand>) const {
    if (json_->contains(kPort) || json_->contains(kAddress)) return as<Value>();
    if (json_->is_number_integer()) {
      // Only an int64 could tell such a number from the nearest double.
      const auto whole = as<int64_t>();
      if (static_cast<long double>(whole) != static_cast<double>(whole)) {
        return builder_->graph.constant(Tensor::of<int64_t>({}, {whole}));
      }
    }
    return as<double>();
  }

  Initializer read(As<Initializer>) const {
    if (json_->contains(kAddress)) return as<Tensor>();
    if (json_->contains("fill")) return init::Fill{part("fill").as<double>()};
    if (json_->contains("uniform")) return init::Uniform{part("uniform").as<double>()};
    expect(json_->contains("normal"), R"(an array, or a dict with "fill", "uniform" or "normal")");
    return init::Normal{part("normal").as<double>()};
  }
  Type read(As<Type>) const {
    Type type;
    fill({"dtype", "shape"}, type.dtype, type.shape);
    return type;
  }
  ops::Window read(As<ops::Window>) const {
    ops::Window to;
    fill({"strides", "dilations", "before", "after"}, to.strides, to.dilations, to.before, to.after);
    return to;
  }
  nn::AttentionOptions read(As<nn::AttentionOptions>) const {
    nn::AttentionOptions to;
    fill({"mask", "causal", "scale", "dropout", "name"}, to.mask, to.causal, to.scale, to.dropout, to.name);
    return to;
  }
  nn::RecurrentOptions read(As<nn::RecurrentOptions>) const {
    nn::RecurrentOptions to;
    fill({"bias", "hidden", "cell", "mask", "reverse", "reset_before"}, to.bias, to.hidden, to.cell, to.mask,
         to.reverse, to.reset_before);
    return to;
  }
  optim::Sgd read(As<optim::Sgd>) const {
    optim::Sgd to;
    fill({"momentum", "nesterov"}, to.momentum, to.nesterov);
    return to;
  }
  optim::Adam read(As<optim::Adam>) const {
    optim::Adam to;
    fill({"beta1", "beta2", "eps", "decoupled_decay"}, to.beta1, to.beta2, to.eps, to.decoupled_decay);
    return to;
  }
  optim::Adagrad read(As<optim::Adagrad>) const {
    optim::Adagrad to;
    fill({"eps"}, to.eps);
    return to;
  }
  optim::RmsProp read(As<optim::RmsProp>) const {
    optim::RmsProp to;
    fill({"alpha", "eps", "momentum"}, to.alpha, to.eps, to.momentum);
    return to;
  }
  using Method = decltype(optim::Optimizer::method);
  Method read(As<Method>) const {
    if (json_->contains("sgd")) return part("sgd").as<optim::Sgd>();
    if (json_->contains("adam")) return part("adam").as<optim::Adam>();
    if (json_->contains("adagrad")) return part("adagrad").as<optim::Adagrad>();
    return part("rmsprop").as<optim::RmsProp>();
  }
  optim::Optimizer read(As<optim::Optimizer>) const {
    optim::Optimizer to;
    fill({"method", "rate", "weight_decay", "clip_value", "clip_norm"}, to.method, to.rate, to.weight_decay,
         to.clip_value, to.clip_norm);
    return to;
  }

  Builder* builder_;
  const Json* json_;
};

Json encode(int64_t number) { return number; }
Json encode(const std::string& text) { return text; }

Json encode(const Dim& dim) {
  const std::optional<int64_t> length = dim.fixed();
  return length ? Json(*length) : Json{{kTerms, dim.terms()}};
}

Json encode(const Tensor& tensor) {
  return {{kAddress, std::bit_cast<uintptr_t>(tensor.bytes().data())},
          {"dtype", name_of(tensor.dtype())},
          {"shape", tensor.shape()}};
}

Json encode(const Value& value);

template <typename T>
Json encode(const std::vector<T>& items) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(encode(item));
  return list;
}

/// As pairs, so that no name is taken for one of the keys above.
template <typename T>
Json encode(const std::map<std::string, T, std::less<>>& items) {
  Json list = Json::array();
  for (const auto& [name, item] : items) list.push_back(Json::array({name, encode(item)}));
  return list;
}

Json encode(const Value& value) {
  return {{kPort, {value.port().node, value.port().output}},
          {"dtype", name_of(value.dtype())},
          {"shape", encode(value.shape())}};
}

Json encode(const Written& written) { return Json::array({written.text, encode(written.first_values)}); }

Json encode(const ops::Distinct& from) { return {{"ids", encode(from.ids)}, {"positions", encode(from.positions)}}; }

Json encode(const nn::Recurrence& from) {
  return {{"outputs", encode(from.outputs)}, {"hidden", encode(from.hidden)}, {"cell", encode(from.cell)}};
}

Json encode(const nn::BatchStandardized& from) {
  return {{"x", encode(from.x)},
          {"mean", encode(from.mean)},
          {"variance", encode(from.variance)},
          {"sample_variance", encode(from.sample_variance)}};
}

}  // namespace

size_t Call::size() const { return arguments_->size(); }

void Call::refuse_count() const { throw InputError("{}: it does not take {}.", name_, counted(size(), "argument")); }

template <typename T>
T Call::argument(size_t position) const {
  try {
    return Decoder(*builder_, arguments_->at(position)).as<T>();
  } catch (const InputError& error) {
    throw InputError("{}, argument {}: {}", name_, position + 1, error.what());
  }
}

template <typename T>
void Call::give(const T& result) const {
  *result_ = encode(result);
}

template Builder* Call::argument(size_t) const;
template Graph Call::argument(size_t) const;
template bool Call::argument(size_t) const;
template int64_t Call::argument(size_t) const;
template double Call::argument(size_t) const;
template std::string_view Call::argument(size_t) const;
template std::string Call::argument(size_t) const;
template DType Call::argument(size_t) const;
template nn::Mode Call::argument(size_t) const;
template Variable::Update Call::argument(size_t) const;
template Dim Call::argument(size_t) const;
template Shape Call::argument(size_t) const;
template Extents Call::argument(size_t) const;
template std::optional<Extents> Call::argument(size_t) const;
template std::vector<double> Call::argument(size_t) const;
template Tensor Call::argument(size_t) const;
template Value Call::argument(size_t) const;
template std::vector<Value> Call::argument(size_t) const;
template Operand Call::argument(size_t) const;
template Initializer Call::argument(size_t) const;
template Type Call::argument(size_t) const;
template ops::Window Call::argument(size_t) const;
template nn::AttentionOptions Call::argument(size_t) const;
template nn::RecurrentOptions Call::argument(size_t) const;
template optim::Optimizer Call::argument(size_t) const;

template void Call::give(const int64_t&) const;
template void Call::give(const std::string&) const;
template void Call::give(const Extents&) const;
template void Call::give(const Value&) const;
template void Call::give(const std::vector<Value>&) const;
template void Call::give(const std::map<std::string, Value, std::less<>>&) const;
template void Call::give(const Written&) const;
template void Call::give(const ops::Distinct&) const;
template void Call::give(const nn::Recurrence&) const;
template void Call::give(const nn::BatchStandardized&) const;

}  // namespace bivy::python
