#include "launch/kubernetes_manifest.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"

namespace bivy::launch {
namespace {

constexpr int kRestarts = 5;
/// These count pre-emptions too.
constexpr int kDetachedRestarts = 10;
constexpr int kSecondsKeptAfterEnd = 600;
constexpr int kNobody = 65534;

Json metadata(const Needs& needs, const std::string& name) {
  Json data = {{"name", name}, {"labels", {{"app.kubernetes.io/name", "bivy"}}}};
  if (!needs.target().empty()) data["namespace"] = needs.target();
  return data;
}

Json pod_spec(const Needs& needs, const std::string& name, const std::string& script) {
  // A namespace with a quota refuses pods that have no limits.
  const Json amounts = {{"cpu", needs.cores.value_or(1)}, {"memory", fmt::format("{}Mi", needs.megabytes())}};
  const Json token = {{"name", "BIVY_TOKEN"}, {"valueFrom", {{"secretKeyRef", {{"name", name}, {"key", "token"}}}}}};
  Json container = {
      {"name", "bivy"},
      {"image", needs.image},
      {"command", Json::array({"sh", "-c", script})},
      {"env", Json::array({token})},
      {"resources", {{"requests", amounts}, {"limits", amounts}}},
      {"securityContext", {{"allowPrivilegeEscalation", false}, {"capabilities", {{"drop", Json::array({"ALL"})}}}}}};
  if (needs.wants_gpu()) container["resources"]["limits"]["nvidia.com/gpu"] = 1;
  // As the submitter, who must be able to read and remove what the pods write to a volume.
  Json spec = {{"restartPolicy", "Never"},
               {"automountServiceAccountToken", false},
               {"securityContext",
                {{"runAsNonRoot", true},
                 {"runAsUser", geteuid() == 0 ? kNobody : geteuid()},
                 {"seccompProfile", {{"type", "RuntimeDefault"}}}}}};
  if (!needs.volume.empty()) {
    const size_t colon = needs.volume.find(":/");
    if (colon == 0 || colon == std::string::npos) {
      throw InputError("cluster.volume cannot be {}. Write CLAIM:/PATH, with the path that it has here.",
                       quote(needs.volume));
    }
    container["volumeMounts"].push_back({{"name", "shared"}, {"mountPath", needs.volume.substr(colon + 1)}});
    spec["volumes"].push_back(
        {{"name", "shared"}, {"persistentVolumeClaim", {{"claimName", needs.volume.substr(0, colon)}}}});
  }
  spec["containers"].push_back(std::move(container));
  return spec;
}

Json failure_policy() {
  Json rules = Json::array();
  rules.push_back(
      {{"action", "Ignore"},
       {"onPodConditions", Json::array({Json::object({{"type", "DisruptionTarget"}, {"status", "True"}})})}});
  // Status 1 means that the coordinator has gone, and 2 that the user has something to change.
  rules.push_back({{"action", "FailIndex"}, {"onExitCodes", {{"operator", "In"}, {"values", {1, 2}}}}});
  return {{"rules", rules}};
}

}  // namespace

Json job_manifest(const Needs& needs, const std::string& name, const std::string& script, bool detached) {
  const int pods = needs.workers + (detached ? 1 : 0);
  Json job = {{"apiVersion", "batch/v1"},
              {"kind", "Job"},
              {"metadata", metadata(needs, name)},
              {"spec",
               {{"completionMode", "Indexed"},
                {"completions", pods},
                {"parallelism", pods},
                {"backoffLimitPerIndex", detached ? kDetachedRestarts : kRestarts},
                {"ttlSecondsAfterFinished", kSecondsKeptAfterEnd},
                {"template", {{"spec", pod_spec(needs, name, script)}}}}}};
  // With a policy, a pod is replaced only once it has failed, which one on a dead node never does. A detached job would
  // then wait for its coordinator for ever.
  if (!detached) job["spec"]["podFailurePolicy"] = failure_policy();
  if (!needs.queue.empty()) job["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = needs.queue;
  return job;
}

Json secret_manifest(const Needs& needs, const std::string& name, const std::string& secret,
                     const std::string& job_uid) {
  Json manifest = {{"apiVersion", "v1"},
                   {"kind", "Secret"},
                   {"metadata", metadata(needs, name)},
                   {"stringData", {{"token", secret}}}};
  if (!job_uid.empty()) {
    manifest["metadata"]["ownerReferences"].push_back(
        {{"apiVersion", "batch/v1"}, {"kind", "Job"}, {"name", name}, {"uid", job_uid}});
  }
  return manifest;
}

}  // namespace bivy::launch
