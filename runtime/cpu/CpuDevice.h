#ifndef MOE_RUNTIME_CPU_CPUDEVICE_H
#define MOE_RUNTIME_CPU_CPUDEVICE_H

#include "core/Device.h"
#include "moe/moert.h"

namespace moe::cpu {

Result<std::unique_ptr<runtime::Device>>
openDevice(const schema::Executable &executable,
           const moe_context_options &options);

} // namespace moe::cpu

#endif // MOE_RUNTIME_CPU_CPUDEVICE_H
