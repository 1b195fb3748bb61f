#pragma once

// The JSON keys of each type, once for both directions: `fields(f, value)` calls `f(key, member)` for each.
// A key may be absent only if its member is an optional or a reading, or is given to `f.defaulted`. So what
// a later version adds to a released format must be one of those.

#include "record/codec/fields/event.hpp"
#include "record/codec/fields/health.hpp"
#include "record/codec/fields/load.hpp"
#include "record/codec/fields/message.hpp"
#include "record/codec/fields/metric.hpp"
#include "record/codec/fields/parts.hpp"
#include "record/codec/fields/state.hpp"
