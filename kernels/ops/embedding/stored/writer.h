#ifndef OPSHIP_OPS_EMBEDDING_STORED_WRITER_H_
#define OPSHIP_OPS_EMBEDDING_STORED_WRITER_H_

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "merging.h"
#include "reader.h"

namespace opship::builtin {

// A map from keys to rows, in memory.
struct Columns {
  const KeyIndex& index;
  const int64_t* keys;
  Widths widths;
  std::array<const void*, 3> data;

  int64_t size() const { return index.size(); }
  const char* Cell(int column, int64_t row) const {
    return static_cast<const char*>(data[column]) + row * widths[column];
  }
  bool Holds(Row row, const Cells& cells) const {
    for (int column = 0; column < 3; ++column) {
      if (widths[column] && std::memcmp(Cell(column, row), cells[column], widths[column])) return false;
    }
    return true;
  }
};

// Stores what differs from an earlier table. It compares bytes, so it is right whichever table that is.
class RowsWriter {
 public:
  // Returns the new layout. The files that it shares with `earlier` are not put in the folder.
  static Layout Write(const Columns& columns, const StoredRows& earlier, const std::string& folder) {
    // Row numbers are not used twice, so a table starts afresh when they could run out.
    const int64_t needed = columns.size() + 64 * kRowsInAPage;
    if (needed >= kNoRow) throw ResourceExhausted("A table of ", columns.size(), " keys is too large to store");
    const bool fits = earlier.layout().widths == columns.widths && earlier.layout().end() + needed < kNoRow;
    const StoredRows none;
    RowsWriter writer(columns, fits ? earlier : none, folder);
    if (fits) writer.KeepParts();
    writer.WriteParts();
    writer.WriteIndex();
    return writer.layout_;
  }

 private:
  RowsWriter(const Columns& columns, const StoredRows& earlier, const std::string& folder)
      : columns_(columns),
        earlier_(earlier),
        folder_(folder),
        layout_{columns.size(), columns.widths, {}, earlier.layout().indexes},
        places_(columns.size(), kNoRow),
        is_listed_(columns.size()) {}

  void KeepParts() {
    const std::vector<Part>& parts = earlier_.layout().parts;
    const auto part_of = [&](Row place) {
      const auto is_before = [&](const Part& part) { return part.first <= place; };
      return std::partition_point(parts.begin(), parts.end(), is_before) - parts.begin() - 1;
    };
    std::vector<int64_t> live(parts.size());
    earlier_.ForEach(/*for_training=*/true, [&](int64_t key, Row place, const Cells& cells) {
      const Row row = columns_.index.Find(key);
      if (row == kNoRow) return removed_.push_back(key);
      if (columns_.Holds(row, cells)) places_[row] = place, ++live[part_of(place)];
    });
    const std::vector<bool> dropped = PartsToDrop(earlier_.layout(), live, columns_.size());
    for (Row& place : places_) {
      if (place != kNoRow && dropped[part_of(place)]) place = kNoRow;
    }
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!dropped[i]) layout_.parts.push_back(parts[i]);
    }
  }

  void WriteParts() {
    const size_t full = RowsInAFullPart(columns_.size(), columns_.widths);
    std::vector<Row> rows;
    for (Row row = 0; row < columns_.size(); ++row) {
      if (places_[row] == kNoRow) rows.push_back(row);
      if (rows.size() == full) WritePart(rows), rows.clear();
    }
    if (!rows.empty()) WritePart(rows);
  }

  void WritePart(const std::vector<Row>& rows) {
    const Widths& widths = columns_.widths;
    Part part = {std::max(layout_.end(), earlier_.layout().end()), 0, 0, 0};
    FileWriter file(folder_, ".rows");
    for (const Row row : rows) file.Append(columns_.Cell(0, row), widths[0]);
    for (const Row row : rows) file.Append(&columns_.keys[row], sizeof(int64_t));
    part.rows = file.Finish();
    if (widths[1] || widths[2]) {
      FileWriter training(folder_, ".training");
      for (const Row row : rows) {
        for (const int column : {1, 2}) training.Append(columns_.Cell(column, row), widths[column]);
      }
      part.training = training.Finish();
    }
    for (const Row row : rows) places_[row] = part.first + part.count++, is_listed_[row] = true;
    layout_.parts.push_back(part);
  }

  // The new index lists the keys that were written or removed, and those of the indexes that it replaces.
  void WriteIndex() {
    const int64_t changes = std::count(is_listed_.begin(), is_listed_.end(), true) + removed_.size();
    if (!changes) return;
    const size_t kept = IndexesToKeep(layout_.indexes, changes);
    if (!kept) is_listed_.assign(columns_.size(), true), removed_.clear();
    for (size_t number = kept; kept && number < layout_.indexes.size(); ++number) {
      earlier_.index(number).ForEachKey([&](int64_t key) {
        const Row row = columns_.index.Find(key);
        if (row == kNoRow) return removed_.push_back(key);
        is_listed_[row] = true;
      });
    }
    std::sort(removed_.begin(), removed_.end());
    removed_.erase(std::unique(removed_.begin(), removed_.end()), removed_.end());
    layout_.indexes.resize(kept);
    if (!kept && !columns_.size()) return;
    layout_.indexes.push_back(StoredIndex::Write(folder_, [&](const auto& use) {
      for (size_t row = 0; row < places_.size(); ++row) {
        if (is_listed_[row]) use(columns_.keys[row], places_[row]);
      }
      for (const int64_t key : removed_) use(key, kRemoved);
    }));
  }

  const Columns& columns_;
  const StoredRows& earlier_;
  const std::string& folder_;
  Layout layout_;
  // For each row in memory: the stored row that holds it, and whether the new index lists it.
  std::vector<Row> places_;
  std::vector<bool> is_listed_;
  std::vector<int64_t> removed_;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_WRITER_H_
