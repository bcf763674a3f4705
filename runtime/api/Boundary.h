// What the C functions share: handles and errors.

#ifndef MOE_RUNTIME_API_BOUNDARY_H
#define MOE_RUNTIME_API_BOUNDARY_H

#include "api/Structs.h"
#include "core/Layer.h"

struct moe_artifact {
  /// Stands for all of the artifact's executables, or for `only` that one.
  explicit moe_artifact(std::shared_ptr<const moe::Artifact> artifact,
                        const moe::schema::Executable *only = nullptr);

  std::shared_ptr<const moe::Artifact> artifact;
  moe::runtime::Executables executables;
  std::string targets;
  std::vector<uint32_t> layerIndices;
};

struct moe_context {
  std::shared_ptr<moe::runtime::Context> context;
};

struct moe_model {
  std::shared_ptr<const moe::Model> model;
};

struct moe_layer {
  std::unique_ptr<moe::runtime::Layer> layer;
};

namespace moe::runtime {

/// Keeps `message` for moe_last_error, and returns `status`.
moe_status fail(moe_status status, const char *message) noexcept;

/// The standard library throws when it runs out of memory or threads.
template <typename Body>
moe_status withoutExceptions(Body body) noexcept {
  try {
    return body();
  } catch (const std::bad_alloc &) {
    return fail(MOE_SYSTEM_ERROR, "out of memory");
  } catch (const std::exception &exception) {
    return fail(MOE_SYSTEM_ERROR, exception.what());
  }
}

} // namespace moe::runtime

/// Returns `status` from a C function if `result` holds an error.
#define MOE_CHECK(status, result)                                              \
  do {                                                                         \
    if (const auto &moeChecked = (result); !moeChecked)                        \
      return moe::runtime::fail(status, moeChecked.error().message.c_str());   \
  } while (false)

#define MOE_REQUIRE(argument)                                                  \
  do {                                                                         \
    if (!(argument))                                                           \
      return moe::runtime::fail(MOE_BAD_ARGUMENT,                              \
                                "argument '" #argument "' is null");           \
  } while (false)

#endif // MOE_RUNTIME_API_BOUNDARY_H
