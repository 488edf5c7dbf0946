#pragma once

#include <dlfcn.h>
#include <ucp/api/ucp.h>

namespace bivy::net {

/// UCX's functions. The library is loaded on first use, not linked, because by default it spends 0.4 s patching libc
/// and takes over SIGHUP before `main`, and only a process that is already running can tell it not to.
class UcxLibrary {
  template <typename Function>
  Function* find(const char* name) {
    void* symbol = handle_ ? dlsym(handle_, name) : nullptr;
    complete_ = complete_ && symbol != nullptr;
    return reinterpret_cast<Function*>(symbol);
  }

  void* handle_ = dlopen("libucp.so.0", RTLD_NOW);
  bool complete_ = true;
  int (*set_option_)(const char*, const char*) = find<int(const char*, const char*)>("ucs_global_opts_set_value");

 public:
  /// Null if UCX cannot be loaded.
  static const UcxLibrary* load();

  /// Has UCX load its verbs modules. That works only before its first use in the process.
  void allow_rdma() const;

// NOLINTNEXTLINE(bugprone-macro-parentheses): it is the name of a member
#define BIVY_UCP_FUNCTION(name) decltype(&ucp_##name) name = find<decltype(ucp_##name)>("ucp_" #name)
  BIVY_UCP_FUNCTION(cleanup);
  BIVY_UCP_FUNCTION(config_modify);
  BIVY_UCP_FUNCTION(config_read);
  BIVY_UCP_FUNCTION(config_release);
  BIVY_UCP_FUNCTION(ep_close_nbx);
  BIVY_UCP_FUNCTION(ep_create);
  BIVY_UCP_FUNCTION(init_version);
  BIVY_UCP_FUNCTION(request_cancel);
  BIVY_UCP_FUNCTION(request_check_status);
  BIVY_UCP_FUNCTION(request_free);
  BIVY_UCP_FUNCTION(tag_recv_nbx);
  BIVY_UCP_FUNCTION(tag_recv_request_test);
  BIVY_UCP_FUNCTION(tag_send_nbx);
  BIVY_UCP_FUNCTION(worker_arm);
  BIVY_UCP_FUNCTION(worker_create);
  BIVY_UCP_FUNCTION(worker_destroy);
  BIVY_UCP_FUNCTION(worker_get_efd);
  BIVY_UCP_FUNCTION(worker_progress);
  BIVY_UCP_FUNCTION(worker_query);
  BIVY_UCP_FUNCTION(worker_release_address);
#undef BIVY_UCP_FUNCTION
};

}  // namespace bivy::net
