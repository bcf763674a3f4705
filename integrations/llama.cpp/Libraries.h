// Finds ggml and llama.cpp in this process, however they were loaded.

#ifndef MOE_LLAMA_CPP_LIBRARIES_H
#define MOE_LLAMA_CPP_LIBRARIES_H

namespace moe::ggml {

/// The function that the code at `caller` would get without the plug-in. This
/// reaches libraries that were loaded late and privately, as ctypes does.
void *findFunctionFor(const void *caller, const char *name);

/// Whether that code is in the library that defines the function.
bool isInLibraryOf(const void *code, const char *name);

/// From now on `findFunction` sees what the code at `caller` sees.
void adoptLibraries(const void *caller);
/// Null if neither ggml nor llama.cpp has the function.
void *findFunction(const char *name);
/// Null unless the driver is loaded.
void *findInCudaDriver(const char *name);

/// Whether the program's own file holds ggml, whose calls no library can take.
bool isLinkedStatically();

} // namespace moe::ggml

#endif // MOE_LLAMA_CPP_LIBRARIES_H
