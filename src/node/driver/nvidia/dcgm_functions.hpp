#pragma once

#include "node/driver/nvidia/dcgm_types.hpp"
#include "node/driver/nvidia/function.hpp"

namespace gputare::nvidia::dcgm {

template <class... Arguments>
using Function = LibraryFunction<Return, function_not_found, Arguments...>;

struct Functions {
  void* library;

  Function<> init{library, {"dcgmInit"}};
  Function<> shut_down{library, {"dcgmShutdown"}};
  Function<const char*, Connection*, Handle*> connect{library, {"dcgmConnect_v2"}};
  Function<Handle> disconnect{library, {"dcgmDisconnect"}};
  Function<unsigned, Handle*> start_embedded{library, {"dcgmStartEmbedded"}};
  Function<Handle> stop_embedded{library, {"dcgmStopEmbedded"}};

  Function<Handle, unsigned*, int*> gpus{library, {"dcgmGetAllSupportedDevices"}};
  Function<Handle, unsigned, const char*, Handle*> create_group{library, {"dcgmGroupCreate"}};
  Function<Handle, Handle, unsigned> add_to_group{library, {"dcgmGroupAddDevice"}};
  Function<Handle, Handle> destroy_group{library, {"dcgmGroupDestroy"}};
  Function<Handle, int, const unsigned short*, const char*, Handle*> create_field_group{
      library, {"dcgmFieldGroupCreate"}};
  Function<Handle, Handle, Handle, long long, double, int> watch{library, {"dcgmWatchFields"}};
  Function<Handle, Handle, Handle> unwatch{library, {"dcgmUnwatchFields"}};
  Function<Handle, Entity*, unsigned, unsigned short*, unsigned, unsigned, FieldValue*> latest_values{
      library, {"dcgmEntitiesGetLatestValues"}};
};

}  // namespace gputare::nvidia::dcgm
