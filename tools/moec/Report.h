#ifndef MOE_TOOLS_MOEC_REPORT_H
#define MOE_TOOLS_MOEC_REPORT_H

#include "moe/Support/Result.h"

namespace moe {

/// What `moec check` has found, and on which machine, for its owner to send. It
/// leaves out the command line, which may hold a key, and the home folder.
Status writeReport(const std::string &path, std::string findings);

} // namespace moe

#endif // MOE_TOOLS_MOEC_REPORT_H
