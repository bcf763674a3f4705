// Preloaded, it stands in for libdrm and the kernel's i915, just well enough
// for Mesa's driver to compile. Debian has no such shim for Intel.
//
// MOE_FAKE_INTEL_ID is the card's PCI id in hexadecimal. MOE_FAKE_INTEL_NODE is
// a sparse file of some gigabytes, which serves as its node and its memory.

#include <i915_drm.h>
#include <xf86drm.h>

#include <atomic>
#include <cerrno>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <vector>

namespace {

using Bytes = std::vector<uint8_t>;

uint16_t pciId() {
  const char *text = std::getenv("MOE_FAKE_INTEL_ID");
  return text ? std::strtol(text, nullptr, 16) : 0;
}

bool isTigerLake() { return pciId() >> 8 == 0x9a; }

drmDevice &device() {
  static char *nodes[DRM_NODE_MAX];
  static drmPciBusInfo bus;
  static drmPciDeviceInfo pci{
      .vendor_id = 0x8086, .device_id = pciId(), .revision_id = 8};
  static drmDevice only{.nodes = nodes,
                        .available_nodes = 1 << DRM_NODE_RENDER};
  nodes[DRM_NODE_PRIMARY] = nodes[DRM_NODE_RENDER] =
      std::getenv("MOE_FAKE_INTEL_NODE");
  only.businfo.pci = &bus;
  only.deviceinfo.pci = &pci;
  return only;
}

template <typename T>
void append(Bytes &bytes, const T &value) {
  const auto *first = reinterpret_cast<const uint8_t *>(&value);
  bytes.insert(bytes.end(), first, first + sizeof value);
}

/// One slice, whose subslices have 16 units each.
void describeTopology(Bytes &answer) {
  uint16_t subslices = isTigerLake() ? 6 : 32;
  uint16_t maskBytes = (subslices + 7) / 8;
  append(answer, drm_i915_query_topology_info{
                     .max_slices = 1,
                     .max_subslices = subslices,
                     .max_eus_per_subslice = 16,
                     .subslice_offset = 1,
                     .subslice_stride = maskBytes,
                     .eu_offset = static_cast<uint16_t>(1 + maskBytes),
                     .eu_stride = 2});
  answer.push_back(1);
  answer.insert(answer.end(), maskBytes, isTigerLake() ? 0x3f : 0xff);
  answer.insert(answer.end(), size_t{2} * subslices, 0xff);
}

void describeMemory(Bytes &answer) {
  uint16_t regions = isTigerLake() ? 1 : 2;
  append(answer, drm_i915_query_memory_regions{.num_regions = regions});
  for (uint16_t kind = 0; kind < regions; ++kind) {
    drm_i915_memory_region_info info{.region = {.memory_class = kind}};
    info.probed_size = info.unallocated_size = info.probed_cpu_visible_size =
        info.unallocated_cpu_visible_size = uint64_t{8} << 30;
    append(answer, info);
  }
}

/// With a length of zero, it only asks for the answer's.
void answerQuery(drm_i915_query_item &item) {
  Bytes answer;
  if (item.query_id == DRM_I915_QUERY_TOPOLOGY_INFO ||
      item.query_id == DRM_I915_QUERY_GEOMETRY_SUBSLICES) {
    describeTopology(answer);
  } else if (item.query_id == DRM_I915_QUERY_MEMORY_REGIONS) {
    describeMemory(answer);
  } else if (item.query_id == DRM_I915_QUERY_ENGINE_INFO) {
    append(answer, drm_i915_query_engine_info{.num_engines = 1});
    append(answer, drm_i915_engine_info{});
  } else {
    item.length = -EINVAL;
    return;
  }
  if (item.length)
    std::memcpy(reinterpret_cast<void *>(item.data_ptr), answer.data(),
                answer.size());
  item.length = static_cast<int32_t>(answer.size());
}

int parameter(int name) {
  switch (name) {
  case I915_PARAM_CHIPSET_ID:
    return pciId();
  case I915_PARAM_MMAP_GTT_VERSION:
    return 4;
  case I915_PARAM_CS_TIMESTAMP_FREQUENCY:
    return 19'200'000;
  case I915_PARAM_REVISION:
    return 8;
  default:
    return 1;
  }
}

/// A handle is its object's page in the file.
constexpr uint64_t pageBytes = 1 << 16;
uint32_t allocate(uint64_t bytes) {
  static std::atomic<uint32_t> next = 1;
  return next.fetch_add(bytes / pageBytes + 1);
}

/// All other requests succeed, and do nothing.
void serve(unsigned number, void *argument) {
  switch (number) {
  case _IOC_NR(DRM_IOCTL_GET_CAP):
    static_cast<drm_get_cap *>(argument)->value = 1;
    break;
  case _IOC_NR(DRM_IOCTL_SYNCOBJ_CREATE):
  case _IOC_NR(DRM_IOCTL_I915_GEM_CONTEXT_CREATE):
    *static_cast<uint32_t *>(argument) = allocate(0);
    break;
  case _IOC_NR(DRM_IOCTL_I915_GETPARAM): {
    auto *asked = static_cast<drm_i915_getparam *>(argument);
    *asked->value = parameter(asked->param);
    break;
  }
  case _IOC_NR(DRM_IOCTL_I915_QUERY): {
    auto *query = static_cast<drm_i915_query *>(argument);
    for (uint32_t i = 0; i < query->num_items; ++i)
      answerQuery(reinterpret_cast<drm_i915_query_item *>(query->items_ptr)[i]);
    break;
  }
  case _IOC_NR(DRM_IOCTL_I915_GEM_CREATE):
  case _IOC_NR(DRM_IOCTL_I915_GEM_CREATE_EXT): {
    auto *object = static_cast<drm_i915_gem_create *>(argument);
    object->handle = allocate(object->size);
    break;
  }
  case _IOC_NR(DRM_IOCTL_I915_GEM_USERPTR):
    static_cast<drm_i915_gem_userptr *>(argument)->handle = allocate(0);
    break;
  case _IOC_NR(DRM_IOCTL_I915_GEM_MMAP_OFFSET): {
    auto *map = static_cast<drm_i915_gem_mmap_offset *>(argument);
    map->offset = map->handle * pageBytes;
    break;
  }
  case _IOC_NR(DRM_IOCTL_I915_GEM_CONTEXT_GETPARAM):
    static_cast<drm_i915_gem_context_param *>(argument)->value = uint64_t{1}
                                                                 << 48;
    break;
  case _IOC_NR(DRM_IOCTL_I915_GEM_GET_APERTURE):
    *static_cast<drm_i915_gem_get_aperture *>(argument) = {uint64_t{4} << 30,
                                                           uint64_t{4} << 30};
    break;
  default:
    break;
  }
}

} // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
int drmGetDevices2(uint32_t, drmDevicePtr devices[], int) {
  if (devices)
    devices[0] = &device();
  return 1;
}

int drmGetDevice2(int, uint32_t, drmDevicePtr *found) {
  *found = &device();
  return 0;
}

drmVersionPtr drmGetVersion(int) {
  static char name[] = "i915";
  static drmVersion version{1, 6, 0, sizeof name - 1, name};
  return &version;
}

void drmFreeDevice(drmDevicePtr *) {}
void drmFreeDevices(drmDevicePtr[], int) {}
void drmFreeVersion(drmVersionPtr) {}

int ioctl(int file, unsigned long request, ...) noexcept {
  va_list rest;
  va_start(rest, request);
  void *argument = va_arg(rest, void *);
  va_end(rest);
  if (_IOC_TYPE(request) != DRM_IOCTL_BASE)
    return static_cast<int>(syscall(SYS_ioctl, file, request, argument));
  serve(_IOC_NR(request), argument);
  return 0;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
