// What the libFuzzer targets share. `scripts/fuzz` builds and runs them.

#ifndef MOE_TEST_FUZZ_FUZZER_H
#define MOE_TEST_FUZZ_FUZZER_H

#include "moe/Model/Model.h"

#include <source_location>

namespace moe::fuzz {

/// Each target defines this: it reads `input`, then uses all that was accepted.
Status exercise(std::string_view input);

/// Aborts unless a promise of the reader holds.
void require(bool promise,
             std::source_location where = std::source_location::current());

/// An empty folder for this input's files.
const std::string &getFolder();
/// Returns the file's path.
std::string writeFile(const std::string &name, std::string_view contents);

/// Reads the first layers' settings and weights, as the tools would.
Status exerciseModel(const std::string &path);

} // namespace moe::fuzz

#endif // MOE_TEST_FUZZ_FUZZER_H
