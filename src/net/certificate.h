#pragma once

#include <string>

namespace bivy::net {

/// Both in PEM.
struct Certificate {
  std::string key;
  std::string text;
};

/// A new key, and a certificate that it signs itself. Nobody trusts it: see Stream::binding.
Certificate make_certificate();

}  // namespace bivy::net
