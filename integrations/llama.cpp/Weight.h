#ifndef MOE_LLAMA_CPP_WEIGHT_H
#define MOE_LLAMA_CPP_WEIGHT_H

#include "Memory.h"
#include "ModelFile.h"
#include "Programs.h"

#include <map>

namespace moe::ggml {

/// One of the layouts in which a program's kernels read a tensor.
struct Form {
  size_t position; ///< Among the program's weights.
  moe_tensor description;
  uint64_t packedBytes; ///< 0 if they read it as it was loaded.
};

uint64_t sumPackedBytes(std::span<const Form> forms);

constexpr const char *noRoomOnGpu =
    "repacked experts are larger, and the GPU has no memory to spare";

/// Repacks one tensor, and undoes it.
class Weight {
public:
  explicit Weight(Tensor *tensor) : tensor(tensor) {}

  /// Notes the files that the tensor may come from, while they are open.
  /// `given` is the bytes that it has got, if those are more than ggml's.
  void noteLoading(uint64_t given) {
    candidates = Original::findCandidates(tensor);
    room = given;
  }
  /// Gives the tensor memory of its own, which may later be exchanged.
  void moveTo(Memory memory);
  /// Stands for writing `loaded` to the tensor, which `restore` does.
  Status defer(const uint8_t *loaded);

  Tensor *getTensor() const { return tensor; }
  const Original &getOriginal() const { return original; }
  /// Also true after a failed `pack`.
  bool isPacked() const { return program != nullptr; }
  /// Whether ggml's memory lacks the tensor, whose bytes are in the file alone.
  bool isDisplaced() const { return displaced; }
  /// Whether it has more of this GPU's memory than ggml gave it.
  bool hasGrownOn(const Device *gpu) const { return grownOn == gpu; }
  bool isPackedFor(const Program &wanted, size_t position) const {
    return program.get() == &wanted && addresses.contains(position);
  }
  const void *getAddress(size_t position) const {
    return addresses.at(position);
  }

  Status pack(std::shared_ptr<const Program> program,
              std::span<const Form> forms, moe_context *context);
  Status restore(decltype(Buffer::write) write, bool mayMove);

private:
  Status findOriginal();
  uint64_t getStockBytes() const;
  Status packForms(std::span<const Form> forms, const void *source,
                   bool isOnDevice, void *target, moe_context *context);
  Status packOnGpu(std::span<const Form> forms, moe_context *context);
  Status packOnCpu(std::span<const Form> forms, moe_context *context);
  Status packBeside(std::span<const Form> forms, const void *source,
                    moe_context *context);

  Tensor *tensor;
  std::vector<Original> candidates;
  Original original;
  bool displaced = false;
  uint64_t room = 0;

  std::shared_ptr<const Program> program;
  std::map<size_t, const void *> addresses;
  Memory copy;
  Memory own;
  Device *grownOn = nullptr;
  /// ggml's memory, while the tensor points into the file instead.
  void *home = nullptr;
};

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_WEIGHT_H
