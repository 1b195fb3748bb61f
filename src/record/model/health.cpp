#include "record/model/health.hpp"

#include <algorithm>
#include <array>

namespace gputare {

bool is_application_xid(int xid) {
  // These are the six that NVIDIA's Kubernetes device plugin does not hold against a GPU.
  constexpr std::array blamed_on_programs{13, 31, 43, 45, 68, 109};
  return std::ranges::find(blamed_on_programs, xid) != blamed_on_programs.end();
}

std::string_view xid_meaning(int xid) {
  switch (xid) {
    case 13: return "engine exception";
    case 31: return "page fault";
    case 43: return "channel reset";
    case 45: return "preemptive cleanup";
    case 48: return "double-bit ECC error";
    case 61:
    case 62: return "microcontroller fault";
    case 63: return "memory was retired";
    case 64: return "memory could not be retired";
    case 68: return "decoder error";
    case 74: return "NVLink error";
    case 79: return "fell off the bus";
    case 92: return "many single-bit ECC errors";
    case 94: return "contained memory error";
    case 95: return "uncontained memory error";
    case 119: return "GSP timeout";
    case 120: return "GSP error";
    case 140: return "unrecovered ECC error";
    case 154: return "a recovery action is needed";
    default: return {};
  }
}

}  // namespace gputare
