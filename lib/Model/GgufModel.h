#ifndef MOE_LIB_MODEL_GGUFMODEL_H
#define MOE_LIB_MODEL_GGUFMODEL_H

#include "moe/Model/Model.h"

namespace moe {

Result<std::unique_ptr<Model>> openGgufModel(const std::string &path);

} // namespace moe

#endif // MOE_LIB_MODEL_GGUFMODEL_H
