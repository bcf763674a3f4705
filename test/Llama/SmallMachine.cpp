// Preloaded, this shows the process the files under MOE_TEST_ROOT in place of
// those in which Linux tells how much memory there is.

#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <string>

extern "C" FILE *fopen64(const char *path, const char *mode) {
  std::string name = path;
  if (name == "/proc/meminfo" || name == "/proc/self/cgroup" ||
      name.starts_with("/sys/fs/cgroup/"))
    name.insert(0, std::getenv("MOE_TEST_ROOT"));
  auto stock =
      reinterpret_cast<decltype(&fopen64)>(dlsym(RTLD_NEXT, "fopen64"));
  return stock(name.c_str(), mode);
}

/// Which of the two a stream calls depends on how libstdc++ was built.
extern "C" FILE *fopen(const char *path, const char *mode) {
  return fopen64(path, mode);
}
