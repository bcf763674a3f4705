// The list of all formats.

#include "Describe.h"

#include <algorithm>

namespace moe {

std::span<const Format> allFormats() {
  static const std::vector<Format> formats = [] {
    std::vector<Format> all;
    for (auto family : {describe::scalarFormats, describe::gridFormats,
                        describe::rotatedFormats, describe::checkpointFormats})
      std::ranges::move(family(), std::back_inserter(all));
    return all;
  }();
  return formats;
}

template <typename Key>
static const Format *findBy(Key Format::*member, Key key) {
  std::span<const Format> formats = allFormats();
  auto found = std::ranges::find(formats, key, member);
  return found == formats.end() ? nullptr : &*found;
}

const Format *findFormat(std::string_view name) {
  return findBy(&Format::name, name);
}

const Format *findFormatByGgmlType(uint32_t ggmlType) {
  return ggmlType == noGgmlType ? nullptr : findBy(&Format::ggmlType, ggmlType);
}

} // namespace moe
