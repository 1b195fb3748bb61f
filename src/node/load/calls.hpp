#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "base/result.hpp"
#include "node/driver/nvidia/function.hpp"

namespace gputare::load {

using nvidia::Function;

/// Makes a runtime's calls in a row: after one has failed, the rest are left out until its error is taken.
class Calls {
 public:
  using Explain = std::function<Error(const char* call, unsigned code)>;

  explicit Calls(Explain explain) : explain_(std::move(explain)) {}

  template <class... Parameters>
  void operator()(const Function<Parameters...>& function, std::type_identity_t<Parameters>... arguments) {
    if (error_) return;
    if (!function.exists()) {
      error_ = {std::string{"the GPU's runtime has no "} + function.name(), "install a newer driver or ROCm"};
    } else if (const unsigned code = function(arguments...); code != 0) {
      error_ = explain_(function.name(), code);
    }
  }

  Result<> outcome() {
    const auto error = std::exchange(error_, std::nullopt);
    return error ? fail(*error) : Result<>{};
  }

 private:
  Explain explain_;
  std::optional<Error> error_;
};

/// The error "cannot compile WHAT: CAUSE", with the start of the compiler's log.
Error compile_error(std::string_view what, const Error& cause, std::string_view log);

}  // namespace gputare::load
