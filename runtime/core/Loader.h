// Moves weights to a device piece by piece, and repacks them on the way.

#ifndef MOE_RUNTIME_CORE_LOADER_H
#define MOE_RUNTIME_CORE_LOADER_H

#include "core/Context.h"
#include "moe/Model/TensorData.h"

namespace moe::runtime {

/// Whether the kernels can read `weight` at `address`.
Status checkWeightAddress(const Device &device, const schema::Weight &weight,
                          std::string_view name, const void *address);

/// Makes the table through which kernels find a scattered weight's slabs. Each
/// of `pieces` has `slabsPerPiece`, but for the last.
Result<const void *> tabulateSlabs(Device &device,
                                   const schema::Packing &packing,
                                   std::span<const void *const> pieces,
                                   uint64_t slabsPerPiece,
                                   std::vector<Device::Memory> &owner);

class Loader {
public:
  enum class Source : uint8_t { Host, Device };

  /// Reports progress as a part of `totalBytes`.
  Loader(const Context &context, uint64_t totalBytes,
         Source source = Source::Host)
      : context(context), device(*context.device), totalBytes(totalBytes),
        source(source) {}
  Loader(const Loader &) = delete;
  ~Loader() { report(totalBytes); }

  /// Adds what it allocates to `owner`, and gives the kernels' operand.
  Result<const void *> load(const schema::Weight &weight,
                            const TensorData &data,
                            std::vector<Device::Memory> &owner);
  /// `target` has `loadedBytes`. It may start where `data` does.
  Status loadInto(std::byte *target, const schema::Weight &weight,
                  const TensorData &data);

private:
  Result<const void *> scatter(const schema::Packing &packing,
                               const TensorData &data,
                               std::vector<Device::Memory> &owner);
  /// `data` is `allSlabs` of the weight's.
  Status pack(std::byte *target, const schema::Packing &packing,
              uint64_t allSlabs, const TensorData &data);
  Status copy(std::byte *target, const TensorData &data);
  void report(uint64_t bytes) const;

  const Context &context;
  Device &device;
  uint64_t totalBytes;
  Source source;
  uint64_t doneBytes = 0;
  std::vector<uint8_t> scratch;
};

} // namespace moe::runtime

#endif // MOE_RUNTIME_CORE_LOADER_H
