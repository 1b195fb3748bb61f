#include <cstdlib>

#include "sim/runtime/kernels.hpp"

namespace gputare::sim::runtime {
namespace {

std::size_t occurrences(std::string_view text, std::string_view word) {
  std::size_t count = 0;
  for (auto at = text.find(word); at != std::string_view::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

/// `describe` gets each entry's parameters, and what stands between them and its body.
template <class Describe>
Module entries_after(std::string_view keyword, std::string_view source, Describe describe) {
  Module module;
  for (auto at = source.find(keyword); at != std::string_view::npos; at = source.find(keyword)) {
    source.remove_prefix(at + keyword.size());
    const std::string_view head = source.substr(0, source.find('{'));
    const auto open = head.find('(');
    const auto close = head.find(')');
    if (close == std::string_view::npos || open > close) return {};
    describe(module.emplace_back(Entry{std::string(head.substr(0, open))}), head.substr(open, close - open),
             head.substr(close));
  }
  return module;
}

}  // namespace

Module ptx_entries(std::string_view source) {
  return entries_after(
      ".visible .entry ", source, [](Entry& entry, std::string_view list, std::string_view rest) {
        entry.parameter_bytes = 8 * occurrences(list, ".param .u64") + 4 * occurrences(list, ".param .u32");
        constexpr std::string_view limit = "ntid ";
        if (const auto at = rest.find(limit); at != std::string_view::npos)
          entry.most_threads = static_cast<unsigned>(std::strtoul(&rest[at + limit.size()], nullptr, 10));
        entry.needs_exactly_those = occurrences(rest, ".reqntid") > 0;
      });
}

Module hip_entries(std::string_view source) {
  return entries_after("extern \"C\" __global__ void ", source,
                       [](Entry& entry, std::string_view list, std::string_view /*rest*/) {
                         entry.parameter_bytes = 8 * (occurrences(list, "*") + occurrences(list, "Word "));
                       });
}

std::optional<int> compiler_fault(const Call& call, const Module& module) {
  for (const Entry& entry : module)
    if (const auto code = faults_of(call.node, "kernel:" + entry.name, call.context->device.gpu).code)
      return code;
  return std::nullopt;
}

Status find_entry(const char* function, const Entry** entry, const Module* module, const char* name) {
  const Call call = enter_context(function);
  if (call.status != success) return call.status;
  if (!owns(call.context->modules, module)) return invalid_handle;
  const auto found = std::ranges::find(*module, name, &Entry::name);
  if (found == module->end()) return not_found;
  *entry = &*found;
  return success;
}

}  // namespace gputare::sim::runtime
