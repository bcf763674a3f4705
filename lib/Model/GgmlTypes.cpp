#include "GgmlTypes.h"

#include "moe/Format/Format.h"

#include <map>

namespace moe {

GgmlType describeGgmlType(uint32_t type) {
  // These have no format, or one whose blocks are larger than ggml's.
  static const std::map<uint32_t, GgmlType> others = {
      {15, {"q8_k", 256, 292}}, {24, {"i8", 1, 1}},  {25, {"i16", 1, 2}},
      {26, {"i32", 1, 4}},      {27, {"i64", 1, 8}}, {28, {"f64", 1, 8}},
      {43, {"f8_e4m3", 1, 1}}};
  if (auto found = others.find(type); found != others.end())
    return found->second;
  if (const Format *format = findFormatByGgmlType(type))
    return {std::string(format->name), format->blockSize, format->blockBytes};
  return {"number " + std::to_string(type), 1, 0};
}

} // namespace moe
