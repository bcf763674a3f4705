#ifndef MOE_SUPPORT_BYTESIZE_H
#define MOE_SUPPORT_BYTESIZE_H

#include "moe/Support/Result.h"

#include <cstdint>
#include <string_view>

namespace moe {

/// Reads a size such as 4096, 64M or 1.5GiB, rounded down to whole bytes. As in
/// GNU's tools, K and KiB are 1024 and KB is 1000, and so on up to T.
Result<int64_t> parseByteSize(std::string_view text);

} // namespace moe

#endif // MOE_SUPPORT_BYTESIZE_H
