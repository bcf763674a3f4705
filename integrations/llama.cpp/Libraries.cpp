#include "Libraries.h"

#include <cstring>
#include <dlfcn.h>
#include <link.h>
#include <span>
#include <string_view>

namespace moe::ggml {

/// Never closed, since ggml's tables will point into the plug-in and back.
static void *adopted = nullptr;

static const void *findBase(const void *code) {
  Dl_info library{};
  return dladdr(code, &library) ? library.dli_fbase : nullptr;
}

/// Null for the program itself.
static void *openLibraryOf(const void *code) {
  Dl_info info{};
  link_map *library = nullptr;
  if (!dladdr1(code, &info, reinterpret_cast<void **>(&library),
               RTLD_DL_LINKMAP) ||
      !*library->l_name)
    return nullptr;
  return dlopen(library->l_name, RTLD_LAZY | RTLD_NOLOAD);
}

static void *findIn(void *library, const char *name) {
  void *function = library ? dlsym(library, name) : nullptr;
  return function ? function : dlsym(RTLD_NEXT, name);
}

void *findFunctionFor(const void *caller, const char *name) {
  void *library = openLibraryOf(caller);
  void *function = findIn(library, name);
  if (library)
    dlclose(library);
  return function;
}

bool isInLibraryOf(const void *code, const char *name) {
  void *function = findFunctionFor(code, name);
  return function && findBase(function) == findBase(code);
}

void adoptLibraries(const void *caller) { adopted = openLibraryOf(caller); }

void *findFunction(const char *name) { return findIn(adopted, name); }

void *findInCudaDriver(const char *name) {
  void *driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  return driver ? dlsym(driver, name) : nullptr;
}

bool isLinkedStatically() {
  auto searchProgram = [](dl_phdr_info *program, size_t, void *found) {
    // From an assertion of ggml's scheduler, which every build keeps.
    constexpr std::string_view mark = "sched->graph.nodes != NULL";
    for (const auto &part : std::span(program->dlpi_phdr, program->dlpi_phnum))
      if (part.p_type == PT_LOAD && (part.p_flags & (PF_R | PF_W)) == PF_R &&
          memmem(reinterpret_cast<void *>(program->dlpi_addr + part.p_vaddr),
                 part.p_filesz, mark.data(), mark.size()))
        *static_cast<bool *>(found) = true;
    return 1;
  };
  bool found = false;
  dl_iterate_phdr(searchProgram, &found);
  return found;
}

} // namespace moe::ggml
