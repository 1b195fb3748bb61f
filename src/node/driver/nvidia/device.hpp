#pragma once

#include <memory>

#include "node/driver/driver.hpp"
#include "node/driver/nvidia/driver_version.hpp"
#include "node/driver/nvidia/identity.hpp"
#include "node/driver/nvidia/nvml_functions.hpp"

namespace gputare::nvidia {

/// Calls nothing: getting the handle starts the GPU, which may take seconds or hang.
std::unique_ptr<Device> make_device(std::shared_ptr<const nvml::Functions> api, const Quirks& quirks,
                                    DevicePosition place);

}  // namespace gputare::nvidia
