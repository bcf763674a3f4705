#include "LayerTensors.h"

#include "moe/Format/Format.h"

#include <algorithm>
#include <cstring>
#include <utility>

namespace moe::checkpoint {

static TensorData select(const Matrices &source, Selection selection) {
  RowRange rows = selection.rows;
  int64_t rowBytes = source.format->rowBytes(selection.columns);
  if (source.mapped && selection.nextOrders.empty())
    return {source.mapped,
            static_cast<size_t>(selection.matrices * rows.count * rowBytes)};
  auto gather = [=](int64_t first, int64_t count, uint8_t *out) -> Status {
    for (int64_t end = first + count; first < end;) {
      int64_t row = first % rows.count;
      RowRange piece{rows[row], std::min(rows.count - row, end - first),
                     rows.step};
      int64_t matrix = first / rows.count;
      std::vector<int32_t> order;
      if (!selection.nextOrders.empty()) {
        order = selection.nextOrders[matrix].sort(rows.count);
        piece.first = rows.first;
        piece.picks = &order[row];
      }
      MOE_TRY(source.gather(matrix, piece, out));
      first += piece.count;
      out += piece.count * rowBytes;
    }
    return {};
  };
  return {selection.matrices * rows.count, static_cast<size_t>(rowBytes),
          gather};
}

void LayerTensors::addOrders(const std::string &stem,
                             const ColumnOrders &orders,
                             std::vector<int64_t> shape) {
  if (orders.empty())
    return;
  int64_t columns = shape.back();
  size_t rowBytes = columns * sizeof(int32_t);
  auto gather = [=](int64_t first, int64_t count, uint8_t *out) {
    for (int64_t i = 0; i < count; ++i)
      std::memcpy(out + i * rowBytes, orders[first + i].sort(columns).data(),
                  rowBytes);
    return Status();
  };
  std::string name = prefix + stem + ".order";
  shape.erase(shape.end() - 2);
  presented[name] = {name, std::move(shape), "i32", nullptr,
                     TensorData(std::ssize(orders), rowBytes, gather)};
}

void LayerTensors::add(const std::string &name, const Matrices &source,
                       std::vector<int64_t> shape, Selection selection) {
  std::string stem = name.substr(0, name.rfind('.'));
  addOrders(stem, source.orders, shape);
  bool keepsBlocks = selection.rows.step == 1 && selection.nextOrders.empty() &&
                     selection.rows.first % Format::sharingRows == 0;
  presented[prefix + name] = {
      prefix + name, std::move(shape), std::string(source.format->name),
      source.sharesScales && keepsBlocks ? findFormat("e4m3_b128")
                                         : source.format,
      select(source, selection)};
  if (source.factor)
    add(stem + ".scale", {findFormat("f32"), source.factor},
        {selection.matrices}, {selection.matrices, {0, 1}, 1});
}

/// `inward` has the extents of the gate. Down's order goes into the rows of
/// gate and up, where it costs nothing. Theirs are equal if a quantiser has
/// chosen them by the input, and one product can then do both.
void LayerTensors::addProjections(const std::string &suffix,
                                  const MatrixSpec &inward, Projections parts) {
  auto &[gate, up, down, firstRowOfUp] = parts;
  int64_t count = inward.stack.value_or(1);
  std::vector<int64_t> shape = inward.stacked({inward.rows, inward.columns});
  if (gate.orders == up.orders) {
    addOrders("ffn_gate_up" + suffix, up.orders, shape);
    gate.orders = up.orders = {};
  }
  Selection rows{
      count, {0, inward.rows}, inward.columns, std::exchange(down.orders, {})};
  if (gate.format)
    add("ffn_gate" + suffix + ".weight", gate, shape, rows);
  rows.rows.first = firstRowOfUp;
  add("ffn_up" + suffix + ".weight", up, shape, rows);
  add("ffn_down" + suffix + ".weight", down,
      inward.stacked({inward.columns, inward.rows}),
      {count, {0, inward.columns}, inward.rows});
}

void LayerTensors::addHalves(const std::string &suffix, const Matrices &source,
                             std::vector<int64_t> shape, Selection half,
                             bool isInterleaved) {
  Matrices unmapped = source;
  unmapped.mapped = nullptr;
  half.rows.step = isInterleaved ? 2 : 1;
  add("ffn_gate" + suffix, unmapped, shape, half);
  half.rows.first = isInterleaved ? 1 : half.rows.count;
  add("ffn_up" + suffix, unmapped, std::move(shape), half);
}

void LayerTensors::addIds(const std::string &name, const StoredTensor &table) {
  int64_t columns = table.shape.back();
  auto gather = [=, isWide = table.type == "I64", stored = table.bytes.data()](
                    int64_t first, int64_t count, uint8_t *out) {
    if (!isWide)
      std::copy_n(stored + 4 * first * columns, 4 * count * columns, out);
    for (int64_t i = 0; isWide && i < count * columns; ++i) {
      int64_t wide = 0;
      std::memcpy(&wide, stored + 8 * (first * columns + i), sizeof wide);
      // An id that is out of range must not wrap into it.
      auto id = static_cast<int32_t>(std::clamp<int64_t>(wide, -1, INT32_MAX));
      std::memcpy(out + 4 * i, &id, sizeof id);
    }
    return Status();
  };
  presented[prefix + name] = {
      prefix + name, table.shape, "i32", nullptr,
      TensorData(table.shape.front(), 4 * columns, gather)};
}

} // namespace moe::checkpoint
