// The executor as the card behind the fake libcuda and libamdhip64.
//
// MOE_EXECUTOR names the GPU, MOE_DUMP_KERNELS is the folder where the compiler
// left each module's IR, and MOE_EXECUTOR_SEED varies the order of threads.
// MOE_EXECUTOR_CACHE is a folder in which to keep the kernels' host code.
// MOE_EXECUTOR_MEMORY limits an allocation's bytes, and MOE_EXECUTOR_REFUSES
// says which host memory cannot be pinned: read-only, registered, allocated or
// all. MOE_EXECUTOR_SLOW_LINK makes a copy from pinned memory take 40 ms.

#include "FakeCard.h"
#include "Module.h"
#include "gpu/Api.h"

#include <cstring>
#include <filesystem>
#include <fstream>
#include <iostream>

using namespace moe;
using namespace moe::executor;
namespace fs = std::filesystem;

static std::string setting(const char *name) {
  const char *value = std::getenv(name);
  return value ? value : "";
}

/// The drivers' error codes cannot carry the details.
template <typename T>
static bool report(const Result<T> &result) {
  if (!result)
    std::cerr << "executor: " << result.error().message << '\n';
  return static_cast<bool>(result);
}

static const Gpu *chosenGpu() { return findGpu(setting("MOE_EXECUTOR")); }

static Machine &machine() {
  static Machine only(
      *chosenGpu(),
      std::strtoull(setting("MOE_EXECUTOR_SEED").c_str(), nullptr, 10));
  return only;
}

static std::string readFile(const fs::path &path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

/// A driver is not told an image's size, so no byte past a difference is read.
static bool startsWith(const char *image, const fs::path &file) {
  std::ifstream stream(file, std::ios::binary);
  std::istreambuf_iterator<char> begin(stream), end;
  return begin != end && std::mismatch(begin, end, image).first == end;
}

static Result<std::unique_ptr<Module>> loadSourceOf(const void *image) {
  std::string folder = setting("MOE_DUMP_KERNELS");
  std::string cache = setting("MOE_EXECUTOR_CACHE");
  std::error_code missing;
  for (fs::path file : fs::directory_iterator(folder, missing))
    if (file.extension() == ".bin" &&
        startsWith(static_cast<const char *>(image), file))
      return Module::parse(readFile(file.replace_extension(".ll")), cache);
  return makeError("'", folder, "' has no IR for the loaded code; compile and ",
                   "run with MOE_DUMP_KERNELS naming the same folder");
}

void fake::card::describe(Driver &driver) {
  const Gpu *gpu = chosenGpu();
  driver.nvidiaCount = gpu && !gpu->isAmd();
  driver.amd.count = gpu && gpu->isAmd();
  if (!gpu) {
    std::string names;
    for (const Gpu &each : gpus)
      names.append(" ").append(each.name);
    report<int>(makeError("set MOE_EXECUTOR to one of:", names));
    return;
  }
  if (!setting("MOE_EXECUTOR_MEMORY").empty())
    driver.memoryLimit = std::stoull(setting("MOE_EXECUTOR_MEMORY"));
  std::string refused = setting("MOE_EXECUTOR_REFUSES");
  if (!refused.empty() && refused != "allocated")
    driver.refusedHostFlags =
        refused == "read-only" ? gpu::readOnlyHostFlag : ~0U;
  driver.refusesHostMemory = refused == "all" || refused == "allocated";
  if (!setting("MOE_EXECUTOR_SLOW_LINK").empty())
    driver.linkDelay = std::chrono::milliseconds(40);
  std::string name(gpu->name);
  if (gpu->isAmd())
    driver.amd.architecture = strdup(name.c_str());
  else
    driver.capability = std::stoi(name.substr(name.find('_') + 1));
}

void *fake::card::allocate(size_t bytes) {
  return GlobalMemory::get().allocate(bytes);
}

void fake::card::release(void *memory) { GlobalMemory::get().release(memory); }

void *fake::card::loadModule(const void *image) {
  Result<std::unique_ptr<Module>> module = loadSourceOf(image);
  return report(module) ? module->release() : nullptr;
}

void fake::card::unloadModule(void *module) {
  delete static_cast<Module *>(module);
}

void *fake::card::findKernel(void *module, const char *name) {
  return static_cast<Module *>(module)->findKernel(name);
}

fake::card::Work fake::card::prepare(void *function, unsigned blocks,
                                     unsigned threads, unsigned sharedBytes,
                                     void **parameters) {
  auto *kernel = static_cast<Kernel *>(function);
  auto launch = kernel->prepare(blocks, threads, sharedBytes, parameters);
  return
      [=] { return report(launch) && report(kernel->run(machine(), *launch)); };
}
