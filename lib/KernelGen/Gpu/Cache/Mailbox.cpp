// The rows that go to the CPU and come back.

#include "State.h"
#include "moe/KernelGen/Builder/Warp.h"

#include <numeric>

using namespace mlir;

namespace moe::gen {

using namespace cache;

static int countRunLanes(int64_t width) {
  return static_cast<int>(std::gcd(width, 4));
}

int64_t HostPairs::pairsBytes() const { return PairList::bytesFor(mostRows); }

int64_t HostPairs::offsetOfPort(size_t port) const {
  SmallVector<uint64_t> bytes;
  for (const Input &input : inputs)
    bytes.push_back(mostRows * 4 * input.width);
  bytes.push_back(mostRows * 4 * resultWidth);
  return static_cast<int64_t>(MailboxHeader::layOut(bytes)[port]);
}

Launch sendPairs(const ExpertCache &cache, const HostPairs &host) {
  auto body = [&](Launch &launch, Val) {
    PairList pairs{launch.read(host.pairs)};
    Val mailbox = launch.write(host.mailbox);
    auto sendRow = [&](Val row) {
      Val pair = pairs.get(row, 0);
      for (auto [port, input] : llvm::enumerate(host.inputs)) {
        int lanes = countRunLanes(input.width);
        Type element = input.rows.element();
        Val source = input.rows.rowAt(
            launch.read(input.rows.buffer),
            input.isPerToken ? pair / cache.sort.getNumSlots() : pair,
            input.width);
        Val target =
            mailbox + (host.offsetOfPort(port) + wide(row) * input.width * 4);
        shareRange(input.width / lanes, [&](Val run) {
          Val values = loadAligned(vectorOf(lanes, element),
                                   source + run * lanes * byteSize(element));
          storeAligned(convert(values, f32()), target + run * lanes * 4);
        });
      }
    };

    Val rows = load(i32(), pairs.base);
    ifThen(rows > 0, [&] {
      forRange(blockId(), rows, blockCount(), sendRow);
      ifThen((blockId() == 0) & (threadId() == 0), [&] {
        store(load(i32(), launch.read(cache.history) +
                              offsetof(HistoryHeader, firstKey)),
              mailbox + offsetof(MailboxHeader, firstKey));
        store(load(i32(), pairs.base + 4),
              mailbox + offsetof(MailboxHeader, experts));
      });
      globalBarrier();
      ifThen(threadId() == 0, [&] {
        storeOrdered(rows,
                     mailbox + (offsetof(MailboxHeader, rows) + blockId() * 4),
                     kern::Ordering::Publish);
      });
    });
  };
  return {cache.sort.getLoc(),
          "send_pairs",
          {{.threads = threads}},
          plan::Grid::constant(MailboxHeader::senders),
          body};
}

Launch addHostRows(CombineOp op, const HostPairs &host,
                   ArrayRef<Buffer> factors, const Rows &result) {
  int lanes = countRunLanes(host.resultWidth);
  int64_t runs = host.resultWidth / lanes;
  int64_t slots = op.getNumSlots();
  auto addRun = [&](Launch &launch, Val token, Val column) {
    Val port =
        launch.read(host.mailbox) + host.offsetOfPort(host.inputs.size());
    // All trips over the link are under way before the first is needed.
    Vals rows;
    Vals terms;
    for (int64_t slot = 0; slot < slots; ++slot) {
      Val row =
          loadAt(i32(), launch.read(host.rowOfPair), token * slots + slot);
      auto read = [&] {
        return loadOrdered(vectorOf(lanes, f32()),
                           port + (wide(row) * host.resultWidth + column) * 4,
                           kern::Ordering::Volatile);
      };
      rows.push_back(row);
      terms.push_back(valueIf(row >= 0, read, 0));
    }
    Val lastRow = std::accumulate(rows.begin() + 1, rows.end(), rows[0], max);
    ifThen(lastRow >= 0, [&] {
      Val address =
          result.rowAt(launch.write(result.buffer), token, host.resultWidth) +
          column * byteSize(result.element());
      Val sum = convert(loadAligned(vectorOf(lanes, result.element()), address),
                        f32());
      for (int64_t slot = 0; slot < slots; ++slot) {
        Val term = terms[slot];
        for (Buffer factor : factors)
          term =
              term * loadAt(f32(), launch.read(factor), token * slots + slot);
        sum = select(rows[slot] >= 0, sum + term, sum);
      }
      storeAligned(convert(sum, result.element()), address);
    });
  };
  return {op.getLoc(),
          "add_host_rows",
          {{.threads = threads}},
          {runs, threads},
          [&](Launch &launch, Val tokens) {
            Val run = wide(blockId()) * threads + threadId();
            ifThen(run / runs < tokens,
                   [&] { addRun(launch, run / runs, run % runs * lanes); });
          }};
}

} // namespace moe::gen
