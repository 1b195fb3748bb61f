#pragma once

#include <optional>
#include <string>
#include <tl/expected.hpp>
#include <utility>

namespace gputare {

struct Error {
  std::string what;
  std::string next_step;

  bool operator==(const Error&) const = default;
};

template <class T = void>
using Result = tl::expected<T, Error>;

inline tl::unexpected<Error> fail(Error error) { return tl::make_unexpected(std::move(error)); }

inline tl::unexpected<Error> fail(std::string what, std::string next_step = {}) {
  return fail(Error{std::move(what), std::move(next_step)});
}

template <class T>
std::optional<Error> error_of(const Result<T>& result) {
  return result ? std::nullopt : std::optional{result.error()};
}

/// Adds to `cause` what the caller was doing: "cannot ACTION: CAUSE".
inline tl::unexpected<Error> failed_to(const std::string& action, const Error& cause) {
  return fail("cannot " + action + ": " + cause.what, cause.next_step);
}

}  // namespace gputare
