#include "models/device.h"

#include "xla/backend.h"
#include "xla/client.h"

namespace bivy::models {

Device open_device(std::string_view name) {
  return name == "cpu" ? nullptr : std::make_shared<const xla::Client>(name);
}

std::unique_ptr<Backend> backend_on(const Device& device, ThreadPool& pool, cpu::Precision precision) {
  if (!device) return cpu::make_backend(pool, precision);
  return xla::make_backend(cpu::make_backend(pool), {device, precision == cpu::Precision::BFloat16});
}

}  // namespace bivy::models
