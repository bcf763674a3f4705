// Each way in which ggml's API reaches a tensor's bytes, by name.

#ifndef MOE_TEST_LLAMA_TENSORACCESS_H
#define MOE_TEST_LLAMA_TENSORACCESS_H

#include <ggml-backend.h>

#include <string>

/// A digest of all that is read.
uint32_t readTensor(ggml_tensor *tensor, const std::string &way);
/// Zeroes the first half of the tensor, or with "copy" and "clear" all of it.
void zeroTensor(ggml_tensor *tensor, const std::string &way);

#endif // MOE_TEST_LLAMA_TENSORACCESS_H
