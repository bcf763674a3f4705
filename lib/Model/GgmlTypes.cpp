#include "GgmlTypes.h"

#include "moe/Format/Format.h"

#include <map>

namespace moe {

GgmlType describeGgmlType(uint32_t type) {
  if (const Format *format = findFormatByGgmlType(type))
    return {std::string(format->name), format->blockSize, format->blockBytes};

  static const std::map<uint32_t, GgmlType> withoutFormat = {
      {15, {"q8_k", 256, 292}},  {16, {"iq2_xxs", 256, 66}},
      {17, {"iq2_xs", 256, 74}}, {18, {"iq3_xxs", 256, 98}},
      {19, {"iq1_s", 256, 50}},  {21, {"iq3_s", 256, 110}},
      {22, {"iq2_s", 256, 82}},  {24, {"i8", 1, 1}},
      {25, {"i16", 1, 2}},       {26, {"i32", 1, 4}},
      {27, {"i64", 1, 8}},       {28, {"f64", 1, 8}},
      {29, {"iq1_m", 256, 56}},  {34, {"tq1_0", 256, 54}},
      {35, {"tq2_0", 256, 66}},  {40, {"nvfp4", 64, 36}},
      {41, {"q1_0", 128, 18}},   {42, {"q2_0", 64, 18}},
      {43, {"f8_e4m3", 1, 1}}};
  auto found = withoutFormat.find(type);
  if (found != withoutFormat.end())
    return found->second;
  return {"number " + std::to_string(type), 1, 0};
}

} // namespace moe
