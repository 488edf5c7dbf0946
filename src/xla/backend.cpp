#include "xla/backend.h"

#include <utility>

#include "compile/offload.h"
#include "xla/accelerator.h"
#include "xla/module.h"

namespace bivy::xla {
namespace {

constexpr const char* kUsual = "device";

class XlaBackend final : public Backend {
 public:
  XlaBackend(std::unique_ptr<Backend> host, BackendOptions options)
      : host_(std::move(host)), options_(std::move(options)) {
    if (options_.usual) accelerators_.try_emplace(kUsual, options_.usual);
  }

  bool reads_in_place(Op op, const View& view) const override { return host_->reads_in_place(op, view); }
  int band_threads() const override { return host_->band_threads(); }

  std::unique_ptr<Kernel> compile(const Step& step) override {
    if (!step.is(Op::Call)) return host_->compile(step);
    const Node& call = std::get<Node>(step.work);
    Accelerator& accelerator = open(call.get<std::string>("unit"));
    const bool ends_step = call.get<int64_t>("last") != 0 && call.get<std::string>("unit") == kUsual;
    return call_kernel(step, accelerator, options_.bfloat16, [this, &accelerator, ends_step] {
      if (ends_step && next_feeds_) accelerator.stage(std::exchange(next_feeds_, nullptr)());
    });
  }

  Program offload(Program program, const TensorMap& variables) const override {
    std::map<std::string, std::set<std::string>> kept;
    for (const int id : program.nodes()) kept.try_emplace(unit_of(program.graph.node(id)));
    for (const auto& [unit, accelerator] : accelerators_) {
      for (const auto& [name, variable] : variables) {
        if (accelerator.keeps(variable)) kept[unit].insert(name);
      }
    }
    kept.erase("");
    for (const auto& each : kept) {
      const auto takes = [&](const Node& node) { return unit_of(node) == each.first && has_lowering(node); };
      program = bivy::offload(program, {each.first, takes, each.second});
    }
    return program;
  }

  void keep(const TensorMap& variables, const std::string& unit) override {
    if (unit.empty() ? !options_.usual : unit.starts_with("cpu")) return;
    Accelerator& accelerator = open(unit.empty() ? kUsual : unit);
    for (const auto& [name, variable] : variables) {
      if (!variable.shape().empty() && variable.size() > 0) accelerator.keep(variable);
    }
  }

  void settle() override {
    for (auto& [unit, accelerator] : accelerators_) accelerator.settle();
  }

  void look_ahead(const std::function<const TensorMap&()>& next_feeds) override {
    if (options_.usual) next_feeds_ = next_feeds;
  }

 private:
  /// Empty for the host. A job has one device, which stands for any that its model names.
  std::string unit_of(const Node& node) const {
    if (options_.usual) return kUsual;
    const std::string last = node.device.substr(node.device.rfind('/') + 1);
    return last.starts_with("gpu:") || last.starts_with("xla:") ? last : "";
  }

  Accelerator& open(const std::string& unit) {
    if (!accelerators_.contains(unit)) accelerators_.try_emplace(unit, std::make_shared<const Client>(unit));
    return accelerators_.at(unit);
  }

  std::unique_ptr<Backend> host_;
  BackendOptions options_;
  std::map<std::string, Accelerator> accelerators_;
  std::function<const TensorMap&()> next_feeds_;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::unique_ptr<Backend> host, BackendOptions options) {
  return std::make_unique<XlaBackend>(std::move(host), std::move(options));
}

}  // namespace bivy::xla
