#pragma once

#include <dlfcn.h>

#include <initializer_list>

#include "node/driver/driver_call.hpp"
#include "node/driver/nvidia/nvml_types.hpp"

namespace gputare::nvidia {

/// One function of a library that an older or a newer version may lack. A call then returns `Absent`.
template <class Return, Return Absent, class... Arguments>
class LibraryFunction {
 public:
  using Pointer = Return (*)(Arguments...);

  /// Takes the first of `names` that the library exports.
  LibraryFunction(void* library, std::initializer_list<const char*> names) : name_(*names.begin()) {
    for (const char* const name : names) {
      pointer_ = reinterpret_cast<Pointer>(::dlsym(library, name));
      if (pointer_ == nullptr) continue;
      name_ = name;
      break;
    }
  }

  [[nodiscard]] bool exists() const { return pointer_ != nullptr; }
  [[nodiscard]] const char* name() const { return name_; }

  Return operator()(Arguments... arguments) const {
    if (!exists()) return Absent;
    const DriverCall call(name_);
    return pointer_(arguments...);
  }

 private:
  Pointer pointer_ = nullptr;
  const char* name_;
};

template <class... Arguments>
using Function = LibraryFunction<nvml::Return, nvml::function_not_found, Arguments...>;

}  // namespace gputare::nvidia
