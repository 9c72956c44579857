// Move a whole table between memory and its files.

#ifndef OPSHIP_OPS_EMBEDDING_STORED_STORED_TABLE_H_
#define OPSHIP_OPS_EMBEDDING_STORED_STORED_TABLE_H_

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "../table.h"
#include "writer.h"

namespace opship::builtin {

// A table in its files. It may be none, which has no keys.
struct StoredTable {
  StoredTable() = default;
  StoredTable(const std::string& folder, FileId id, int64_t dim) : folder(folder), listing(Listing::Read(folder, id)) {
    const auto [values, slots, last_used] = listing.rows.widths;
    if (values != dim * 4) {
      throw InvalidArgument("The stored table's rows have ", values / 4, " values, and this table's have ", dim);
    }
    if (slots % values || slots > 2 * values || (last_used && last_used != 8) ||
        listing.counts.widths != kCountWidths) {
      throw Damaged(PathOf(folder, id, ".txt"), "its columns have other widths than a table's");
    }
  }

  StoredRows Rows() const { return StoredRows(folder, listing.rows); }
  StoredRows Counts() const { return StoredRows(folder, listing.counts); }

  // Returns the paths of those of its files that `later` has too.
  std::set<std::string> SharedWith(const Listing& later) const {
    std::set<std::string> own, shared;
    for (const Layout* layout : {&listing.rows, &listing.counts}) {
      for (const std::string& path : layout->Paths(folder)) own.insert(path);
    }
    for (const Layout* layout : {&later.rows, &later.counts}) {
      for (const std::string& path : layout->Paths(folder)) {
        if (own.count(path)) shared.insert(path);
      }
    }
    return shared;
  }

  static constexpr Widths kCountWidths = {8, 0, 0};
  std::string folder;
  Listing listing;
};

// Fills an empty table.
inline void ReadRows(const StoredRows& stored, bool for_training, Table& table) {
  const Layout& layout = stored.layout();
  const Widths widths = for_training ? layout.widths : Widths{layout.widths[0], 0, 0};
  table.slots = Rows<float>(widths[1] / 4), table.last_used = Rows<int64_t>(widths[2] / 8);
  table.Prepare(layout.size);
  Row row = 0;
  stored.ForEach(for_training, [&](int64_t key, Row, const Cells& cells) {
    *table.keys.Mutable(row) = key;
    void* const targets[] = {table.rows.Mutable(row), table.slots.Mutable(row), table.last_used.Mutable(row)};
    for (int column = 0; column < 3; ++column) {
      if (widths[column]) std::memcpy(targets[column], cells[column], widths[column]);
    }
    ++row;
  });
  table.IndexKeys(layout.size);
}

inline void ReadCounts(const StoredRows& stored, Table& table) {
  stored.ForEach(/*for_training=*/false, [&](int64_t key, Row, const Cells& cells) {
    int64_t count;
    std::memcpy(&count, cells[0], sizeof(count));
    table.counts[key] = std::min(count, table.min_count);
  });
}

// Writes the files that `earlier` does not have already, except for the listing that it returns.
inline Listing WriteTable(const Table& table, const StoredTable& earlier, const std::string& folder) {
  const Widths widths = {table.dim * 4, table.slots.width() * 4, table.last_used.width() * 8};
  const Columns rows = {table.index, table.keys[0], widths, {table.rows[0], table.slots[0], table.last_used[0]}};
  Listing listing;
  listing.rows = RowsWriter::Write(rows, earlier.Rows(), folder);

  KeyIndex index;
  std::vector<int64_t> keys, counts;
  index.Reserve(table.counts.size());
  for (const auto& [key, count] : table.SortedCounts()) {
    index.Add(key, keys.size()), keys.push_back(key), counts.push_back(count);
  }
  const Columns waiting = {index, keys.data(), StoredTable::kCountWidths, {counts.data()}};
  listing.counts = RowsWriter::Write(waiting, earlier.Counts(), folder);
  return listing;
}

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_STORED_TABLE_H_
