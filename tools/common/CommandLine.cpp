#include "CommandLine.h"

#include "Tool.h"
#include "moe/Support/ByteSize.h"

#include <charconv>
#include <getopt.h>
#include <iomanip>
#include <iostream>

using namespace moe;

Result<uint32_t> moe::parseNumber(const std::string &text) {
  uint32_t number = 0;
  const char *end = text.data() + text.size();
  auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error != std::errc() || stop != end)
    return makeError("'", text, "' is not a number from 0 to ", UINT32_MAX);
  return number;
}

void CommandLine::add(const char *name, const char *value, const char *help,
                      Handler handler) {
  options.push_back({name, value, help, std::move(handler)});
}

void CommandLine::add(const char *name, const char *value, const char *help,
                      std::string &text) {
  add(name, value, help, [&text](const std::string &given) -> Status {
    if (given.empty())
      return makeError("the value is empty");
    text = given;
    return {};
  });
}

void CommandLine::add(const char *name, const char *value, const char *help,
                      std::optional<uint32_t> &number) {
  add(name, value, help, [&number](const std::string &given) -> Status {
    Result<uint32_t> parsed = parseNumber(given);
    MOE_TRY(parsed);
    number = *parsed;
    return {};
  });
}

void CommandLine::add(const char *name, const char *help, bool &flag) {
  add(name, nullptr, help, [&flag](const std::string &) -> Status {
    flag = true;
    return {};
  });
}

void CommandLine::addSize(const char *name, const char *value, const char *help,
                          std::optional<int64_t> &bytes) {
  add(name, value, help, [&bytes](const std::string &given) -> Status {
    Result<int64_t> parsed = parseByteSize(given);
    MOE_TRY(parsed);
    bytes = *parsed;
    return {};
  });
}

void CommandLine::addDevice(moe_device &device) {
  add("device", "KIND",
      "cpu, cuda, hip or vulkan (default: the best that has code)",
      [&device](const std::string &given) -> Status {
        for (auto [name, kind] : {std::pair{"cpu", MOE_CPU},
                                  {"cuda", MOE_CUDA},
                                  {"hip", MOE_HIP},
                                  {"vulkan", MOE_VULKAN}})
          if (given == name) {
            device = kind;
            return {};
          }
        return makeError("'", given, "' is not cpu, cuda, hip or vulkan");
      });
}

void CommandLine::addExpertCache(moe_context_options &settings) {
  add("gpu-only", nullptr, "leave no offloaded expert to the CPU",
      [&settings](const std::string &) -> Status {
        settings.gpu_only = 1;
        return {};
      });
  add("expert-cache", "SIZE",
      "offloaded experts that a GPU keeps, such as 4G or 25% (default: 0)",
      [&settings](const std::string &given) -> Status {
        settings.expert_cache_bytes = 0;
        settings.expert_cache_percent = 0;
        if (!given.ends_with('%')) {
          Result<int64_t> bytes = parseByteSize(given);
          MOE_TRY(bytes);
          settings.expert_cache_bytes = *bytes;
          return {};
        }
        double &percent = settings.expert_cache_percent;
        auto [stop, error] =
            std::from_chars(given.data(), &given.back(), percent);
        if (error != std::errc() || stop != &given.back() ||
            !(percent >= 0 && percent <= 100))
          return makeError("'", given, "' is not from 0% to 100%");
        return {};
      });
}

std::string CommandLine::usage() const {
  std::ostringstream text;
  text << "usage: " << tool << " ARTIFACT [options]\n\n" << summary << "\n\n";
  for (const Option &option : options)
    text << "  --" << std::left << std::setw(24)
         << option.name + std::string(" ") + (option.value ? option.value : "")
         << option.help << '\n';
  text << "  --" << std::setw(24) << "version" << "print moec's version\n";
  return text.str();
}

Status CommandLine::parseAndRun(
    int argc, char **argv,
    const std::function<Status(const std::string &)> &body) {
  // Past every character, which getopt returns for short options and errors.
  constexpr int firstCode = 256;
  std::vector<option> table;
  for (const Option &entry : options)
    table.push_back({entry.name, entry.value ? required_argument : no_argument,
                     nullptr, firstCode + int(table.size())});
  table.push_back({"help", no_argument, nullptr, 'h'});
  table.push_back({"version", no_argument, nullptr, 'V'});
  table.push_back({});

  opterr = 0;
  for (int code;
       (code = getopt_long(argc, argv, ":h", table.data(), nullptr)) != -1;) {
    if (code == 'h' || code == 'V') {
      std::cout << (code == 'h' ? usage() : describeVersion(tool));
      return {};
    }
    if (code == ':')
      return makeError(argv[optind - 1], " needs a value");
    if (code == '?' && optopt > 0 && optopt < firstCode)
      return makeError("unknown option -", char(optopt), "; see --help");
    if (code == '?')
      return makeError("unknown option ", argv[optind - 1], "; see --help");
    const Option &entry = options[code - firstCode];
    if (Status handled = entry.handler(optarg ? optarg : ""); !handled)
      return makeError("--", entry.name, ": ", handled.error().message);
  }
  if (argc - optind != 1)
    return makeError("give one artifact, not ", argc - optind, "; see --help");
  return body(argv[optind]);
}

int CommandLine::run(int argc, char **argv,
                     const std::function<Status(const std::string &)> &body) {
  startTool();
  Status status;
  try {
    status = parseAndRun(argc, argv, body);
  } catch (const std::bad_alloc &) {
    status = makeError("out of memory");
  } catch (const std::exception &exception) {
    status = makeError(exception.what());
  }
  if (status && !std::cout.flush())
    status = makeError("cannot write to standard output");
  if (!status)
    std::cerr << tool << ": error: " << status.error().message << '\n';
  return status ? 0 : 1;
}
