#include "sim/node/library.hpp"

#include <elf.h>
#include <fmt/format.h>

#include <algorithm>
#include <fstream>

namespace gputare::sim {
namespace {

constexpr const char* library_name = "libnvidia-ml.so.1";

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

  std::ifstream file(library.file_, std::ios::binary);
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
      if (name.starts_with("nvml")) library.exports_.push_back({std::move(name), offset});
    }
  }
  if (library.exports_.empty()) {
    return fail(fmt::format("the simulated NVML is missing or damaged: {}", library.file_.string()),
                "install gputare again, and keep its bin and lib folders together");
  }
  return library;
}

std::vector<std::string> Library::calls() const {
  std::vector<std::string> names;
  std::ranges::transform(exports_, std::back_inserter(names), &Export::name);
  return names;
}

Result<> Library::install(const Path& folder, std::span<const std::string> missing) const {
  const Path copy = folder / library_name;
  std::error_code error;
  if (missing.empty()) {
    std::filesystem::create_symlink(file_, copy, error);
    if (error) return fail(fmt::format("cannot make {}: {}", copy.string(), error.message()));
    return {};
  }
  std::ofstream out(copy, std::ios::binary);
  out << std::ifstream(file_, std::ios::binary).rdbuf();
  const Elf64_Sym nothing{};
  for (const auto& [name, offset] : exports_) {
    if (std::ranges::find(missing, name) == missing.end()) continue;
    out.seekp(static_cast<std::streamoff>(offset))
        .write(reinterpret_cast<const char*>(&nothing), sizeof nothing);
  }
  if (!out.flush())
    return fail(fmt::format("cannot write {}", copy.string()), "free some space, or set TMPDIR");
  return {};
}

}  // namespace gputare::sim
