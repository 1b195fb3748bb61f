#pragma once

#include <string_view>

namespace gputare {

/// A program caused it, by a bad address or by being killed, and the GPU is sound.
bool is_application_xid(int xid);

/// A few words, or nothing for an Xid that we do not know.
std::string_view xid_meaning(int xid);

}  // namespace gputare
