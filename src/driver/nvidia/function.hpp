#pragma once

#include <dlfcn.h>

#include <initializer_list>

#include "driver/driver_call.hpp"
#include "driver/nvidia/nvml_types.hpp"

namespace gputare::nvidia {

/// One function of NVML, which an older or a newer driver may lack.
template <class... Arguments>
class Function {
 public:
  using Pointer = nvml::Return (*)(Arguments...);

  /// Takes the first of `names` that the library exports.
  Function(void* library, std::initializer_list<const char*> names) : name_(*names.begin()) {
    for (const char* const name : names) {
      pointer_ = reinterpret_cast<Pointer>(::dlsym(library, name));
      if (pointer_ == nullptr) continue;
      name_ = name;
      break;
    }
  }

  [[nodiscard]] bool exists() const { return pointer_ != nullptr; }
  [[nodiscard]] const char* name() const { return name_; }

  nvml::Return operator()(Arguments... arguments) const {
    if (!exists()) return nvml::function_not_found;
    const DriverCall call(name_);
    return pointer_(arguments...);
  }

 private:
  Pointer pointer_ = nullptr;
  const char* name_;
};

}  // namespace gputare::nvidia
