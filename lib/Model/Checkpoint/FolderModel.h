#ifndef MOE_LIB_MODEL_CHECKPOINT_FOLDERMODEL_H
#define MOE_LIB_MODEL_CHECKPOINT_FOLDERMODEL_H

#include "moe/Model/Model.h"

namespace moe::checkpoint {

Result<std::unique_ptr<Model>> openFolder(const std::string &path);

} // namespace moe::checkpoint

#endif // MOE_LIB_MODEL_CHECKPOINT_FOLDERMODEL_H
