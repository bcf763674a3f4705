#include "moe/KernelGen/Encodings/TileLayout.h"

namespace moe::gen {

Val firstColumnOfStep(Val step, Val quarter) {
  constexpr int stepsPerRun = columnRun / stepColumns;
  return step / stepsPerRun * columnRun + quarter * 32 + step % stepsPerRun * 4;
}

TileLayout::TileLayout(const Format &format, int depth, const MatrixAtom &atom)
    : format(&format), depth(depth), atom(atom) {
  int planeBits = format.grid ? 0 : addPlanes();
  if (format.grid && format.grid->sign)
    addPart(*format.grid->sign, Part::Sign);
  if (format.grid)
    addPart(format.grid->point, Part::Point);
  for (const Field &field : format.scale)
    addPart(field, Part::Scale);
  for (const Field &field : format.offset)
    addPart(field, Part::Offset);
  if (format.zero)
    addPart(*format.zero, Part::Zero);

  for (int sharers = 1; sharers <= atom.depth.count; sharers *= 2)
    addGroup(sharers, /*isInSpan=*/false, sharers == 1 ? planeBits : 0);
  addGroup(sharesScaleInPanel() ? atom.warp().size : atom.depth.count,
           /*isInSpan=*/true, 0);
  assert(bytes % 16 == 0 && "tiles must stay aligned for their widest loads");
}

/// Gives the bits that they take.
int TileLayout::addPlanes() {
  int perBit = atom.strands() * columnsPerStrand();
  int codeShift = 0;
  for (int width = 32; width > 0; width /= 2) {
    if (!(format->elementBits & width))
      continue;
    planes.push_back({width, codeShift, codeShift * perBit / 32});
    codeShift += width;
  }
  return codeShift * perBit;
}

void TileLayout::addPart(const Field &field, Part::Role role) {
  int columns = columnsPerStrand();
  int ownQuarters = std::clamp(atom.quartersPerLane() * columns / field.period,
                               1, atom.quartersPerLane());
  Part part{&field, role, field.width, std::max(1, columns / field.period),
            atom.rowsPerLane() * ownQuarters};
  if (field.period == 1) {
    part.count = 1;
    part.bits = format->grid->hasEvenSigns ? columns / 8 * 7 : columns;
  }
  if (sharesScaleInPanel())
    part.strands = 1;
  parts.push_back(part);
}

/// Places the parts that just these lanes share, and cuts all into records.
void TileLayout::addGroup(int sharers, bool isInSpan, int usedBits) {
  int laneColumns = atom.quartersPerLane() * columnsPerStrand();
  for (Part &part : parts) {
    int period = part.field->period;
    if (isInSpan != (period > depth || sharesScaleInPanel()) ||
        (!isInSpan &&
         std::clamp(period / laneColumns, 1, atom.depth.count) != sharers))
      continue;
    part.firstBit = 32 * words + usedBits;
    usedBits += part.strands * part.count * part.bits;
  }
  if (sharers > 1 && usedBits)
    usedBits = std::max(8, static_cast<int>(llvm::PowerOf2Ceil(usedBits)));
  int &end = isInSpan ? spanBytes : bytes;
  while (usedBits > 0) {
    int bits = usedBits < 32 ? usedBits
                             : std::min(128, static_cast<int>(llvm::bit_floor(
                                                 unsigned(usedBits))));
    records.push_back({end, bits, sharers, isInSpan, words});
    end += bits * atom.warp().size / sharers / 8;
    words += records.back().words();
    usedBits -= bits;
  }
}

/// Neighbours are 16 bits apart, so that one mask gives a pair.
static int byteOf(int column) { return column % 2 * 2 + column % 4 / 2; }

int TileLayout::nibbleOf(int column) {
  return column % 8 / 4 * 4 + byteOf(column);
}

TileLayout::Place TileLayout::place(const Plane &plane, int strand,
                                    int column) const {
  int perWord = 32 / plane.width;
  // The strands alternate, so that a record serves the same steps of all.
  int word = plane.firstWord + column / perWord * atom.strands() + strand;
  int index = column % perWord;
  if (plane.width > 8)
    return {word, index * plane.width};
  if (format->codebook.empty())
    return {word, byteOf(index) * 8 + index / 4 * plane.width};
  // Codes that are looked up are the nibbles of a byte permutation instead.
  return {word, nibbleOf(index) * 4 + index / 8 * plane.width};
}

int TileLayout::groupColumns() const {
  int groups = 1;
  for (const Part &part : parts)
    if (part.isFactor())
      groups = std::max(groups, part.count);
  return columnsPerStrand() / groups;
}

MatrixAtom TileLayout::atomForOneColumn() const {
  // ggml multiplies f32 exactly.
  if (atom.isScalar || format->element.encoding == Encoding::F32)
    return atom.asDot(f32());
  // A replicated product, with its swaps, would take longer than the loads.
  if (atom.kind == MatrixAtom::Kind::Replicated && atom.element.isF16())
    return atom.asDot(f16());
  return atom;
}

bool TileLayout::normalizesScales() const {
  return atom.element.isBF16() && format->scale.size() == 1 &&
         llvm::is_contained({Encoding::HalfE8M0, Encoding::BF16, Encoding::F32},
                            format->scale.front().encoding);
}

bool TileLayout::holdsE2M1() const {
  constexpr std::array<int8_t, 16> doubled = {0, 1,  2,  3,  4,  6,  8,  12,
                                              0, -1, -2, -3, -4, -6, -8, -12};
  return llvm::equal(format->codebook, doubled);
}

llvm::SmallVector<TileLayout::Piece, 3> TileLayout::pieces(int strand,
                                                           int column) const {
  if (!holdsE2M1())
    return llvm::map_to_vector<3>(planes, [&](const Plane &plane) {
      return Piece{plane.width, plane.codeShift, place(plane, strand, column)};
    });
  int word = place(planes.front(), strand, column).word;
  int base = column % 2 * 16;
  int pair = column % 8 / 2;
  // An f16 has its sign in bit 15, and the magnitude belongs in bits 9 to 11.
  if (!atom.element.isBF16()) {
    constexpr std::array<int, 4> signs = {15, 12, 14, 13};
    return {{3, 0, {word, base + 9 - 3 * pair}},
            {1, 3, {word, base + signs[pair]}}};
  }
  // A bf16 has its sign in bit 15, and the magnitude belongs in bits 6 to 8.
  // Three codes fit in that pattern, and the fourth fills the gaps.
  if (pair < 3)
    return {{3, 0, {word, base + 6 - 3 * pair}},
            {1, 3, {word, base + 15 - 3 * pair}}};
  return {{1, 0, {word, base + 13}},
          {2, 1, {word, base + 10}},
          {1, 3, {word, base + 14}}};
}

TileLayout::Place TileLayout::place(const Part &part, int strand,
                                    int column) const {
  int entry = column * part.count / columnsPerStrand() * part.strands +
              strand % part.strands;
  int bit = part.firstBit + entry * part.bits;
  return {bit / 32, bit % 32};
}

const TileLayout::Part *TileLayout::find(Part::Role role) const {
  const Part *found = std::ranges::find(parts, role, &Part::role);
  return found == parts.end() ? nullptr : found;
}

Val TileLayout::addressOf(const Record &record, const TileAddress &tile) const {
  if (record.sharers == atom.warp().size)
    return tile.span + record.offset;
  Val owner = record.sharers == 1
                  ? atom.warp().lane()
                  : atom.row.get() * (atom.depth.count / record.sharers) +
                        atom.depth.get() / record.sharers;
  return (record.isInSpan ? tile.span : tile.own) +
         (record.offset + owner * (record.bits / 8));
}

Val TileLayout::firstBitOf(const Record &odd) const {
  return atom.warp().lane() * odd.bits;
}

Vals TileLayout::loadWords(const TileAddress &tile) const {
  Vals all;
  for (const Record &record : records) {
    if (record.isOdd()) {
      for (int last = 0; last < record.words(); ++last) {
        Val bit = firstBitOf(record) + last * (record.bits - 1);
        all.push_back(load(i32(), tile.own + (record.offset + bit / 32 * 4)));
      }
    } else if (record.bits < 32) {
      Val narrow = load(integer(record.bits), addressOf(record, tile));
      all.push_back(convertUnsigned(narrow, i32()));
    } else {
      Val loaded =
          loadAligned(vectorOf(record.words(), i32()), addressOf(record, tile));
      for (int word = 0; word < record.words(); ++word)
        all.push_back(loaded[word]);
    }
  }
  return all;
}

/// The low word of `high:low >> distance`.
static Val funnelShift(Val low, Val high, Val distance) {
  Val both = convertUnsigned(low, i64()) | (convertUnsigned(high, i64()) << 32);
  return convertUnsigned(both >> distance, i32());
}

Val TileLayout::readWord(llvm::ArrayRef<Val> loaded, int word) const {
  const Record *record = std::ranges::find(records, word, &Record::firstWord);
  if (record == records.end() || !record->isOdd())
    return loaded[word];
  Val distance = firstBitOf(*record) % 32;
  return record->words() == 1
             ? loaded[word] >> distance
             : funnelShift(loaded[word], loaded[word + 1], distance);
}

Val TileLayout::read(llvm::ArrayRef<Val> loaded, Place place, int width) const {
  Val low = readWord(loaded, place.word);
  if (place.bit + width <= 32)
    return low >> place.bit;
  return funnelShift(low, readWord(loaded, place.word + 1), place.bit);
}

/// A lane gathers a whole word from the lanes whose bits it holds, or as much
/// of one as the lanes of a shuffle fill.
void TileLayout::storeOdd(const Record &record, Val own, Val tile) const {
  Warp group{atom.shuffledLanes ? atom.shuffledLanes : atom.warp().size};
  int unit = std::min(32, group.size);
  int groupBits = record.bits * group.size;
  Val start = tile + (record.offset +
                      atom.warp().lane() / group.size * (groupBits / 8));
  for (int done = 0; done < groupBits; done += unit * group.size) {
    Val firstBit = group.lane() * unit + done;
    Val word = 0;
    for (int i = 0; i <= (unit + record.bits - 1) / record.bits; ++i) {
      Val source = firstBit / record.bits + i;
      Val bits = shuffle(own, source % group.size);
      Val distance = source * record.bits - firstBit;
      word =
          word | (i == 0 ? bits >> -distance
                         : select(distance < 32, bits << (distance & 31), 0));
    }
    ifThen(firstBit < groupBits,
           [&] { store(convert(word, integer(unit)), start + firstBit / 8); });
  }
}

Vals TileLayout::storeWords(Vals packed, const TileAddress &tile,
                            Val withSpan) const {
  for (const Record &record : records) {
    auto own =
        llvm::MutableArrayRef(packed).slice(record.firstWord, record.words());
    if (record.isOdd()) {
      storeOdd(record, own[0], tile.own);
      Val rotated = funnelShift(own[0], own[0], 32 - firstBitOf(record) % 32);
      llvm::fill(own, rotated);
      continue;
    }
    Val value = makeVector(own);
    if (record.bits < 32)
      value = convert(value, integer(record.bits));
    Val isWriter = record.sharers == atom.warp().size
                       ? atom.warp().lane() == 0
                       : atom.depth.get() % record.sharers == 0;
    ifThen(record.isInSpan ? isWriter & withSpan : isWriter,
           [&] { storeAligned(value, addressOf(record, tile)); });
  }
  return packed;
}

} // namespace moe::gen
