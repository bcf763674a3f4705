// The slow headers of the sources that do not use LLVM.

#include "moe/Artifact/artifact_generated.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>
#include <optional>
#include <random>
#include <set>
#include <span>
#include <sstream>
#include <variant>
#include <vector>
