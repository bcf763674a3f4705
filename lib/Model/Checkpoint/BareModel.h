#ifndef MOE_LIB_MODEL_CHECKPOINT_BAREMODEL_H
#define MOE_LIB_MODEL_CHECKPOINT_BAREMODEL_H

#include "moe/Model/Model.h"

namespace moe::checkpoint {

Result<std::unique_ptr<Model>> openBareFile(const std::string &path);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_BAREMODEL_H
