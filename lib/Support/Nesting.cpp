#include "moe/Support/Nesting.h"

#include <algorithm>
#include <cctype>
#include <map>

using namespace moe;

namespace {

/// Real IR stays under 30, and a stack holds thousands.
constexpr size_t maxDepth = 500;

bool isWordCharacter(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) || c == '_' || c == '.' ||
         c == '$';
}

/// Splits IR just far enough to find its brackets and names.
class Scanner {
public:
  explicit Scanner(std::string_view text) : text(text) {}

  /// Empty at the end.
  std::string_view next() {
    skipSpaceAndComments();
    size_t begin = position;
    if (position < text.size())
      skipToken();
    return text.substr(begin, position - begin);
  }

  size_t line() const {
    return 1 + std::ranges::count(text.substr(0, position), '\n');
  }

private:
  bool isAt(std::string_view prefix) const {
    return text.substr(position).starts_with(prefix);
  }

  void skipSpaceAndComments() {
    while (position < text.size()) {
      if (isAt("//"))
        position = std::min(text.find_first_of("\r\n", position), text.size());
      else if (std::isspace(static_cast<unsigned char>(text[position])))
        ++position;
      else
        return;
    }
  }

  void skipToken() {
    if (isAt("->") || isAt(">=") || isAt("<=")) {
      position += 2;
      return;
    }
    char first = text[position++];
    if (first == '"') {
      while (position < text.size() && text[position] != '"')
        position += text[position] == '\\' ? 2 : 1;
      position = std::min(position + 1, text.size());
      return;
    }
    // Only a name with a sigil may have a hyphen.
    bool isAlias = first == '#' || first == '!';
    if (isAlias || isWordCharacter(first))
      while (position < text.size() && (isWordCharacter(text[position]) ||
                                        (isAlias && isAt("-") && !isAt("->"))))
        ++position;
  }

  std::string_view text;
  size_t position = 0;
};

bool isOneOf(std::string_view token, std::string_view characters) {
  return token.size() == 1 && characters.find(token[0]) != characters.npos;
}

} // namespace

Status moe::checkIrNesting(std::string_view text) {
  // An alias is as deep as its definition, wherever it is used.
  std::map<std::string_view, size_t> aliasDepths;
  size_t *defined = nullptr;
  size_t brackets = 0;
  // An affine expression nests by its operators, so each of its tokens counts.
  size_t affineTokens = 0;
  Scanner scanner(text);
  for (std::string_view previous, token; !(token = scanner.next()).empty();
       previous = token) {
    if (isOneOf(token, "([{<"))
      ++brackets;
    else if (isOneOf(token, ")]}>") && brackets)
      --brackets;
    if (token == ">")
      affineTokens = 0;
    else if (affineTokens || (token == "<" && previous.starts_with("affine_")))
      ++affineTokens;

    if (brackets == 0 && token == "=" && isOneOf(previous.substr(0, 1), "#!"))
      defined = &aliasDepths[previous];
    else if (token == "%" || token == "module" || token == "func.func")
      defined = nullptr;
    auto alias = aliasDepths.find(token);
    bool isAlias = alias != aliasDepths.end();
    size_t depth = brackets + affineTokens + (isAlias ? alias->second : 0);
    if (isAlias && defined == &alias->second)
      defined = nullptr;
    if (defined)
      *defined = std::max(*defined, depth);
    if (depth > maxDepth)
      return makeError("is nested more than ", maxDepth, " deep at line ",
                       scanner.line());
  }
  return {};
}
