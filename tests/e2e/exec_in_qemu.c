// Preloaded into a program under qemu-user, this starts its aarch64 children under qemu too. Otherwise that
// takes binfmt_misc, which is a setting of the whole host. QEMU, SYSROOT and SELF are paths that the compiler
// is given.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef int Exec(const char*, char* const[], char* const[]);
static Exec *real_execve, *real_execvpe;

__attribute__((constructor)) static void start(void) {
  real_execve = dlsym(RTLD_NEXT, "execve");
  real_execvpe = dlsym(RTLD_NEXT, "execvpe");
  unsetenv("LD_PRELOAD");  // The host's own programs could not load it.
}

static int is_aarch64(const char* path) {
  Elf64_Ehdr header = {0};
  const int file = open(path, O_RDONLY);
  if (file < 0) return 0;
  const ssize_t size = read(file, &header, sizeof header);
  close(file);
  return size == sizeof header && memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 &&
         header.e_machine == EM_AARCH64;
}

static int run(Exec* real, const char* path, char* const arguments[], char* const variables[]) {
  char own[PATH_MAX] = {0};
  if (strcmp(path, "/proc/self/exe") == 0 && readlink(path, own, sizeof own - 1) > 0) path = own;
  if (!is_aarch64(path)) return real(path, arguments, variables);
  size_t count = 1;
  while (arguments[count]) ++count;
  char* const first[] = {QEMU, "-L", SYSROOT, "-E", "LD_PRELOAD=" SELF, "-0", arguments[0], (char*)path};
  char* words[sizeof first / sizeof *first + count];
  memcpy(mempcpy(words, first, sizeof first), arguments + 1, count * sizeof *arguments);
  return real_execve(QEMU, words, variables);
}

int execve(const char* path, char* const arguments[], char* const variables[]) {
  return run(real_execve, path, arguments, variables);
}

int execvpe(const char* path, char* const arguments[], char* const variables[]) {
  char file[PATH_MAX];
  const char* folders = strchr(path, '/') ? NULL : getenv("PATH");
  for (size_t length = 0; folders && *folders; folders += length + (folders[length] == ':')) {
    length = strcspn(folders, ":");
    snprintf(file, sizeof file, "%.*s/%s", (int)length, folders, path);
    if (access(file, X_OK) == 0) return run(real_execvpe, file, arguments, variables);
  }
  return run(real_execvpe, path, arguments, variables);
}

int execv(const char* path, char* const arguments[]) { return execve(path, arguments, environ); }

int execvp(const char* path, char* const arguments[]) { return execvpe(path, arguments, environ); }

int execle(const char* path, const char* name, ...) {
  char* arguments[16] = {(char*)name};
  va_list rest;
  va_start(rest, name);
  for (size_t at = 1; at < 15 && (arguments[at] = va_arg(rest, char*));) ++at;
  char* const* variables = va_arg(rest, char* const*);
  va_end(rest);
  return execve(path, arguments, variables);
}
