#include "sim/node/library.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <fstream>

namespace gputare::sim {
namespace {

constexpr const char* library_name = "libnvidia-ml.so.1";
constexpr const char* runtime_name = "libgputare-sim-runtime.so";
/// Events can name these as they name calls.
constexpr std::array kernel_names{"spin",      "fp64",          "fp32",           "fp16",
                                  "dram_copy", "tensor_mma_k8", "tensor_mma_k16", "tensor_wgmma"};

/// Zeros past the end of the file, which leaves the stream failed.
template <class Record>
Record read_at(std::istream& file, std::size_t offset) {
  Record record{};
  file.seekg(static_cast<std::streamoff>(offset)).read(reinterpret_cast<char*>(&record), sizeof record);
  return record;
}

std::string read_text_at(std::istream& file, std::size_t offset) {
  std::string text;
  std::getline(file.seekg(static_cast<std::streamoff>(offset)), text, '\0');
  return text;
}

bool is_api(const std::string& name) {
  return name.starts_with("nvml") || name.starts_with("cu") || name.starts_with("hip");
}

std::vector<Library::Export> read_exports(const Path& path) {
  std::vector<Library::Export> exports;
  std::ifstream file(path, std::ios::binary);
  const auto header = read_at<Elf64_Ehdr>(file, 0);
  const auto section = [&](std::size_t index) {
    return read_at<Elf64_Shdr>(file, header.e_shoff + index * sizeof(Elf64_Shdr));
  };
  for (std::size_t index = 0; index < header.e_shnum; ++index) {
    const Elf64_Shdr symbols = section(index);
    if (symbols.sh_type != SHT_DYNSYM) continue;
    const Elf64_Shdr names = section(symbols.sh_link);
    for (std::size_t offset = symbols.sh_offset; file && offset < symbols.sh_offset + symbols.sh_size;
         offset += sizeof(Elf64_Sym)) {
      std::string name = read_text_at(file, names.sh_offset + read_at<Elf64_Sym>(file, offset).st_name);
      if (is_api(name)) exports.push_back({std::move(name), offset});
    }
  }
  return exports;
}

Result<> install_file(const Path& file, std::span<const Library::Export> exports, const Path& copy,
                      std::span<const std::string> missing) {
  const auto is_missing = [&](const Library::Export& each) {
    return std::ranges::count(missing, each.name) > 0;
  };
  std::error_code error;
  if (std::ranges::none_of(exports, is_missing)) {
    std::filesystem::create_symlink(file, copy, error);
    if (error) return fail(fmt::format("cannot make {}: {}", copy.string(), error.message()));
    return {};
  }
  std::ofstream out(copy, std::ios::binary);
  out << std::ifstream(file, std::ios::binary).rdbuf();
  const Elf64_Sym nothing{};
  for (const auto& each : exports) {
    if (!is_missing(each)) continue;
    out.seekp(static_cast<std::streamoff>(each.offset))
        .write(reinterpret_cast<const char*>(&nothing), sizeof nothing);
  }
  if (!out.flush())
    return fail(fmt::format("cannot write {}", copy.string()), "free some space, or set TMPDIR");
  return {};
}

}  // namespace

Result<Path> own_folder() {
  const auto executable = read_link("/proc/self/exe");
  if (!executable)
    return fail("cannot find this executable through /proc: " + executable.error().text(), "mount /proc");
  return Path(*executable).parent_path();
}

Result<Library> Library::find() {
  const auto folder = own_folder();
  if (!folder) return fail(folder.error());
  Library library;
  library.file_ = (*folder / GPUTARE_SIM_LIBRARY_FOLDER / library_name).lexically_normal();

  library.exports_ = read_exports(library.file_);
  library.runtime_exports_ = read_exports(library.file_.parent_path() / runtime_name);
  if (library.exports_.empty()) {
    return fail(fmt::format("the simulated NVML is missing or damaged: {}", library.file_.string()),
                "install gputare again, and keep its bin and libexec folders together");
  }
  return library;
}

std::vector<std::string> Library::calls() const {
  std::vector<std::string> names;
  std::ranges::transform(exports_, std::back_inserter(names), &Export::name);
  std::ranges::transform(runtime_exports_, std::back_inserter(names), &Export::name);
  for (const char* const kernel : kernel_names) names.push_back(fmt::format("kernel:{}", kernel));
  return names;
}

Result<> Library::install(const Path& folder, std::span<const std::string> missing) const {
  return install_file(file_, exports_, folder / library_name, missing);
}

Result<> Library::install_runtime(const Path& folder, const char* name,
                                  std::span<const std::string> missing) const {
  return install_file(file_.parent_path() / runtime_name, runtime_exports_, folder / name, missing);
}

Result<> Library::install_dcgm(const Path& folder, bool present) const {
  const Path target = present ? file_.parent_path() / "libdcgm.so.4" : folder / library_name;
  for (const char* const name : {"libdcgm.so.4", "libdcgm.so.3"}) {
    std::error_code error;
    std::filesystem::create_symlink(target, folder / name, error);
    if (error) return fail(fmt::format("cannot make {}: {}", (folder / name).string(), error.message()));
  }
  return {};
}

}  // namespace gputare::sim
