#ifndef MOE_LLAMA_CPP_WEIGHT_H
#define MOE_LLAMA_CPP_WEIGHT_H

#include "ModelFile.h"
#include "Owners.h"
#include "Programs.h"

#include <map>

namespace moe::ggml {

/// One of the layouts in which a program's kernels read a tensor.
struct Form {
  size_t position; ///< Among the program's weights.
  moe_tensor description;
  uint64_t packedBytes; ///< 0 if they read it as it was loaded.
};

/// Repacks one tensor, and undoes it.
class Weight {
public:
  explicit Weight(Tensor *tensor) : tensor(tensor) {}

  /// Whether `restore` has something to do, as it may after a failed `pack`.
  bool isPacked() const { return program != nullptr; }
  /// Whether the tensor's address leads to repacked bytes.
  bool isOverwritten() const { return original && !home; }
  bool isPackedFor(const Program &wanted, size_t position) const {
    return program == &wanted && addresses.contains(position);
  }
  const void *getAddress(size_t position) const {
    return addresses.at(position);
  }

  Status pack(const Program &program, std::span<const Form> forms,
              Device *device, moe_context *context);
  Status restore(decltype(Buffer::write) write);

private:
  Status packForm(const Form &form, const void *source, bool isOnDevice,
                  std::byte *packed, moe_context *context);
  Status packInPlace(std::span<const Form> forms, moe_context *context);
  Status packBeside(std::span<const Form> forms, Device *device,
                    moe_context *context);
  Status dropLoadedPages();

  Tensor *tensor;
  const Program *program = nullptr;
  std::map<size_t, const void *> addresses;
  std::vector<Memory> copies;
  /// Set while the tensor's own memory does not hold what was loaded.
  Original original;
  /// That memory, while the tensor points into the file instead.
  void *home = nullptr;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_WEIGHT_H
