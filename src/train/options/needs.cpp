#include "train/options/needs.h"

#include "launch/shell.h"
#include "net/listening.h"
#include "xla/plugin.h"

namespace bivy::train {

launch::Needs needs_of(const Job& job, const std::filesystem::path& program) {
  const auto text = [&](std::string_view key) { return job.text(key).value_or(""); };
  net::PortRange::parse(text("ports"));  // a detached job would refuse it only in the cluster
  const auto workers = static_cast<int>(*job.integer("workers"));
  const bool ships = text("on") != "local" && text("on") != "manual" && text("cluster.bundle").empty();
  return {.program = program,
          .on = text("on"),
          .workers = workers + job.servers(),
          .min_workers = static_cast<int>(job.integer("min_workers").value_or(workers)) + job.servers(),
          .cores = job.integer("threads"),
          .memory = parse_size(text("memory")),
          .rdma = text("transport") == "rdma",
          .device = text("device") == "cpu" ? "" : text("device"),
          .device_files = ships ? xla::files_of_device(text("device")) : launch::DeviceFiles(),
          .ports = text("ports"),
          .queue = text("cluster.queue"),
          .node_label = text("cluster.node_label"),
          .arguments = launch::split_words(text("cluster.args"), "cluster.args"),
          .bundle = text("cluster.bundle"),
          .image = text("cluster.image"),
          .volume = text("cluster.volume"),
          .manifest = text("cluster.manifest"),
          .pod_template = text("cluster.pod_template")};
}

}  // namespace bivy::train
