// Runs an artifact's first layer on the runtime's CPU driver. It stands in for
// moe-run under an emulator, since it takes seconds to cross-compile.
//
//   replay ARTIFACT TOKENS FOLDER
//
// FOLDER has a raw file for each weight and input, and gets one for each
// output.

#include "cpu/CpuDevice.h"

#include <filesystem>
#include <fstream>
#include <iostream>

using namespace moe;
using runtime::Device;
namespace fs = std::filesystem;

template <typename T>
static T orExit(Result<T> result) {
  if (!result) {
    std::cerr << result.error().message << '\n';
    std::exit(1);
  }
  return std::move(*result);
}

namespace {

class Replay {
public:
  Replay(Device &device, const schema::Executable &executable, fs::path folder,
         int32_t tokens)
      : device(device), layer(*executable.layers()->Get(0)),
        program(programOf(executable, layer)), folder(std::move(folder)),
        tokens(tokens) {}

  void run() {
    for (const schema::Port *port : *program.inputs())
      of(schema::Space::Input).push_back(read(port->name()->str()));
    for (const schema::Port *port : *program.outputs())
      of(schema::Space::Output).push_back(allocate(bytesOf(*port)));
    for (uint32_t i = 0; i < program.weights()->size(); ++i)
      of(schema::Space::Weight).push_back(loadWeight(i));
    const schema::Variant &variant = *program.variants()->Get(0);
    for (const schema::Region *region : *variant.regions())
      of(schema::Space::Region)
          .push_back(allocate(evaluate(*region->size(), tokens)));

    for (const schema::Launch *step : *variant.launches()) {
      std::vector<void *> operands;
      for (const schema::Operand *operand : *step->operands())
        operands.push_back(of(operand->space())[operand->index()]);
      launch(step->kernel(), *step->grid(), tokens, operands);
    }

    for (uint32_t i = 0; i < program.outputs()->size(); ++i) {
      const schema::Port &port = *program.outputs()->Get(i);
      std::ofstream(folder / port.name()->str())
          .write(of(schema::Space::Output)[i], bytesOf(port));
    }
  }

private:
  std::vector<char *> &of(schema::Space space) {
    return addresses[static_cast<size_t>(space)];
  }

  /// Ports hold f32 or i32, with T first.
  int64_t bytesOf(const schema::Port &port) const {
    int64_t bytes = 4;
    for (int64_t size : *port.shape())
      bytes *= size < 0 ? tokens : size;
    return bytes;
  }

  char *allocate(uint64_t bytes) {
    memory.push_back(orExit(device.allocate(bytes)));
    return reinterpret_cast<char *>(memory.back().get());
  }

  char *read(const std::string &name) {
    auto bytes = static_cast<int64_t>(fs::file_size(folder / name));
    char *data = allocate(bytes);
    std::ifstream(folder / name).read(data, bytes);
    return data;
  }

  char *loadWeight(uint32_t index) {
    char *source = read(layer.tensors()->Get(index)->str());
    const schema::Packing *packing = program.weights()->Get(index)->packing();
    if (!packing)
      return source;
    char *packed = allocate(packing->slabs() * packing->packed_slab_bytes());
    launch(packing->kernel(), *packing->grid(),
           static_cast<int32_t>(packing->slabs()), {source, packed});
    return packed;
  }

  void launch(uint32_t kernel, const schema::Grid &grid, int32_t count,
              std::vector<void *> operands) {
    auto blocks = static_cast<uint32_t>(evaluate(grid, count));
    if (!device.launch({kernel, blocks, count, operands}, nullptr))
      std::exit(1);
  }

  Device &device;
  const schema::Layer &layer;
  const schema::Program &program;
  fs::path folder;
  int32_t tokens;
  std::vector<Device::Memory> memory;
  std::array<std::vector<char *>, 4> addresses;
};

} // namespace

int main(int argc, char **argv) {
  constexpr int headerBytes = 24;
  if (argc != 4)
    return 2;
  std::ifstream file(argv[1]);
  file.ignore(headerBytes);
  std::string payload(std::istreambuf_iterator<char>(file), {});
  const schema::Executable &executable =
      *schema::GetArtifact(payload.data())->executables()->Get(0);
  auto device = orExit(cpu::openDevice(executable, {.threads = 2}));
  Replay(*device, executable, argv[3], std::stoi(argv[2])).run();
}
