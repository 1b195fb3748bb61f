#pragma once

#include <string>

namespace gputare {

/// A flag's name, and its value as one would type it. Another node, or a later `report`, applies it anew.
struct TypedFlag {
  std::string name;
  std::string value;
};

/// Its keys in JSON, as in record/codec/fields.hpp.
void fields(auto& f, TypedFlag& x) {
  f("name", x.name);
  f("value", x.value);
}

}  // namespace gputare
