#include "Types.h"

#include "Pattern.h"
#include "moe/Format/Format.h"

namespace moe::ggml {

bool hasKnownType(const Tensor *experts) {
  const Format *format = findFormat(toLower(api.type_name(experts->type)));
  return format &&
         format->blockBytes * api.blck_size(experts->type) ==
             format->blockSize * int64_t(api.type_size(experts->type));
}

} // namespace moe::ggml
