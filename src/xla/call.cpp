#include <fmt/format.h>

#include <array>
#include <fstream>
#include <random>

#include "base/environment.h"
#include "base/random.h"
#include "base/text.h"
#include "graph/body.h"
#include "graph/primitives/primitive.h"
#include "xla/accelerator.h"
#include "xla/module.h"

namespace bivy::xla {
namespace {

size_t place_in(std::string_view name) { return std::stoul(std::string(name.substr(name.find('/') + 1))); }

/// With BIVY_XLA_DUMP, each module goes to that folder, with its options and the bytes of its first arguments and
/// results.
class Dump {
 public:
  Dump(const Client& client, const std::string& folder, const std::string& module) : client_(client) {
    const std::string path = fmt::format("{}/{:016x}-{}", folder, named_stream(0, module), std::random_device()());
    std::ofstream(path + ".mlir") << module;
    std::ofstream(path + ".options", std::ios::binary) << compile_options();
    values_.open(path + ".bin", std::ios::binary);
    if (!values_) throw InputError("cannot write to {}. Set BIVY_XLA_DUMP to a folder, or unset it.", folder);
  }

  void add(const DeviceBuffer& buffer, const Type& type) {
    const Tensor value(type.dtype, fixed_extents(type.shape).value());
    client_.download(buffer, type.shape.size(), value.bytes());
    add(value);
  }

  void add(const Tensor& value) {
    values_.write(reinterpret_cast<const char*>(value.bytes().data()), std::ssize(value.bytes()));
  }

 private:
  const Client& client_;
  std::ofstream values_;
};

class CallKernel final : public Kernel {
 public:
  CallKernel(const Step& step, Accelerator& accelerator, bool bfloat16, std::function<void()> meanwhile)
      : step_(step),
        body_(*std::get<Node>(step.work).get<Subgraph>("body")),
        releases_(split(std::get<Node>(step.work).get<std::string>("releases"), ' ')),
        accelerator_(accelerator),
        client_(accelerator.client()),
        meanwhile_(std::move(meanwhile)),
        module_(module_of(body_, {.bfloat16 = bfloat16, .passes_constants = true})) {
    if (const std::string folder = environment("BIVY_XLA_DUMP"); !folder.empty())
      dump_.emplace(client_, folder, module_.text);
    executable_ = client_.compile(std::exchange(module_.text, {}));
    for (const Tensor& constant : module_.constants) constants_.push_back(client_.shared_copy(constant));
  }

  void run(const Frame& frame) override {
    std::vector<DeviceBuffer> arguments;
    arguments.reserve(module_.arguments.size() + constants_.size());
    for (const std::string& name : module_.arguments) arguments.push_back(argument(frame, name));
    arguments.insert(arguments.end(), constants_.begin(), constants_.end());
    if (dump_) dump_arguments(arguments);
    const std::vector<DeviceBuffer> results =
        client_.start(executable_, arguments, module_.results.size() + (module_.lookups.empty() ? 0 : 1));
    for (const std::string& name : releases_) accelerator_.held().erase(name);
    // The old values are gone, so this comes before anything that may throw.
    for (size_t i = 0; i < module_.results.size(); ++i) {
      const std::string& name = module_.results[i];
      if (name.starts_with(kKept)) accelerator_.set_variable(frame.data(step_.inputs[place_in(name)]), results[i]);
      if (name.starts_with(kHeld)) accelerator_.held()[name] = results[i];
    }
    if (dump_) dump_results(results);
    meanwhile_();

    if (!module_.lookups.empty()) check_lookups(results.back());
    *frame.data<int32_t>(step_.outputs[0]) = 0;
    for (size_t i = 0, output = 1; i < module_.results.size(); ++i) {
      if (!module_.results[i].starts_with(kOnHost)) continue;
      const View& view = step_.outputs[output++];
      client_.download(results[i], view.shape.size(), frame.bytes(view));
    }
  }

 private:
  DeviceBuffer argument(const Frame& frame, const std::string& name) {
    if (name.starts_with(kHeld)) return accelerator_.held().at(name);
    const View& view = step_.inputs[place_in(name)];
    return name.starts_with(kKept) ? accelerator_.variable(frame.data(view))
                                   : accelerator_.copy_of(view.dtype, view.shape, frame.data(view));
  }

  void check_lookups(const DeviceBuffer& result) const {
    std::array<int64_t, 2> fault{};
    client_.download(result, 1, std::as_writable_bytes(std::span(fault)));
    if (fault[0] == 0) return;
    const Module::Lookup& lookup = module_.lookups.at(fault[0] - 1);
    refuse_id(lookup.scope, fault[1], lookup.rows);
  }

  void dump_arguments(const std::vector<DeviceBuffer>& arguments) {
    for (int id = 0, next = 0; id < body_.size(); ++id) {
      if (body_.node(id).op == Op::Input) dump_->add(arguments[next++], body_.type({id, 0}));
    }
    for (const Tensor& constant : module_.constants) dump_->add(constant);
  }

  void dump_results(const std::vector<DeviceBuffer>& results) {
    for (size_t i = 0; i < module_.results.size(); ++i) dump_->add(results[i], body_.output(module_.results[i]).type());
    dump_.reset();
  }

  const Step& step_;
  const Graph& body_;
  std::vector<std::string> releases_;
  Accelerator& accelerator_;
  const Client& client_;
  std::function<void()> meanwhile_;
  Module module_;
  Executable executable_;
  std::vector<DeviceBuffer> constants_;
  std::optional<Dump> dump_;
};

}  // namespace

std::unique_ptr<Kernel> call_kernel(const Step& step, Accelerator& accelerator, bool bfloat16,
                                    std::function<void()> meanwhile) {
  return std::make_unique<CallKernel>(step, accelerator, bfloat16, std::move(meanwhile));
}

}  // namespace bivy::xla
