#ifndef MOE_RUNTIME_CUDA_CUDADEVICE_H
#define MOE_RUNTIME_CUDA_CUDADEVICE_H

#include "core/Device.h"

namespace moe::cuda {

Result<std::unique_ptr<runtime::Device>>
openDevice(const schema::Executable &executable, int ordinal);

} // namespace moe::cuda

#endif // MOE_RUNTIME_CUDA_CUDADEVICE_H
