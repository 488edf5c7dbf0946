#pragma once

#include <cstddef>
#include <initializer_list>
#include <string>
#include <string_view>

// Proving that one knows the job's secret without sending it.
namespace bivy::net {

/// The length of a random token and of a proof, in hexadecimal digits.
constexpr size_t kTokenLength = 64;

/// 256 bits from the system's secure generator: a job's secret, or a challenge.
std::string random_token();

/// BIVY_TOKEN, or empty text.
std::string secret_from_environment();

/// HMAC-SHA256 of `claims` under `secret`. The claims should name the speaker's role and hold both sides' challenges,
/// so that a proof cannot be replayed or reflected.
std::string prove(std::string_view secret, std::initializer_list<std::string_view> claims);

/// Compares in constant time.
bool same_proof(std::string_view a, std::string_view b);

}  // namespace bivy::net
