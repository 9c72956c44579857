#ifndef OPSHIP_OPS_EMBEDDING_STORED_READER_H_
#define OPSHIP_OPS_EMBEDDING_STORED_READER_H_

#include <algorithm>
#include <array>
#include <optional>
#include <string>
#include <vector>

#include "index.h"

namespace opship::builtin {

// Where a row's bytes are, in each column.
using Cells = std::array<const char*, 3>;

// Reads one stored map from keys to rows.
class StoredRows {
 public:
  StoredRows() = default;
  StoredRows(std::string folder, Layout layout) : folder_(std::move(folder)), layout_(std::move(layout)) {
    for (const IndexFile& listed : layout_.indexes) indexes_.emplace_back(folder_, listed);
  }

  const Layout& layout() const { return layout_; }
  const StoredIndex& index(size_t number) const { return indexes_[number]; }

  // Maps the first column of every part, for `FindValues`. From then on the files may be deleted.
  void MapValues() {
    pages_.resize(layout_.end() / kRowsInAPage);
    for (const Part& part : layout_.parts) {
      const char* values = mapped_.emplace_back(RowsFile(part)).data();
      for (int64_t at = 0; at < part.count; at += kRowsInAPage) {
        pages_[(part.first + at) / kRowsInAPage] = {values + at * layout_.widths[0], part.count - at};
      }
    }
  }

  // For at most a block of keys. One that has no row gets null.
  void FindValues(const int64_t* keys, int64_t count, const float** values) const {
    Row rows[KeyIndex::kBlock];
    FindRows(keys, count, rows);
    for (int64_t i = 0; i < count; ++i) {
      const size_t page = rows[i] / kRowsInAPage;
      const int64_t at = rows[i] % kRowsInAPage;
      if (page < pages_.size() && at < pages_[page].rows_left) {
        values[i] = reinterpret_cast<const float*>(pages_[page].values + at * layout_.widths[0]);
      } else if (rows[i] <= kRemoved) {
        values[i] = nullptr;
      } else {
        throw Damaged(folder_, "an index names row ", rows[i], ", which no part has");
      }
    }
  }

  // Calls `use(key, row, cells)` for each of the layout's `size` keys, and never more often. Without `for_training`,
  // only the first cell is there. Files that are not mapped already are let go one by one.
  template <class Use>
  void ForEach(bool for_training, const Use& use) const {
    const Widths& widths = layout_.widths;
    int64_t left = layout_.size;
    for (size_t number = 0; number < layout_.parts.size(); ++number) {
      const Part& part = layout_.parts[number];
      std::optional<MappedFile> opened, training;
      const char* values = (mapped_.empty() ? opened.emplace(RowsFile(part)) : mapped_[number]).data();
      const int64_t training_width = for_training ? widths[1] + widths[2] : 0;
      if (training_width) training.emplace(folder_, part.training, ".training", part.count * training_width);
      for (int64_t begin = 0; begin < part.count; begin += KeyIndex::kBlock) {
        const int64_t count = std::min(KeyIndex::kBlock, part.count - begin);
        int64_t keys[KeyIndex::kBlock];
        Row rows[KeyIndex::kBlock];
        std::memcpy(keys, values + part.count * widths[0] + begin * sizeof(int64_t), count * sizeof(int64_t));
        FindRows(keys, count, rows);
        for (int64_t i = 0, at = begin; i < count; ++i, ++at) {
          if (rows[i] != part.first + at) continue;
          if (--left < 0) throw Damaged(folder_, "it has more than the ", layout_.size, " keys that it lists");
          const char* state = training ? training->data() + at * training_width : nullptr;
          use(keys[i], rows[i], Cells{values + at * widths[0], state, state ? state + widths[1] : nullptr});
        }
      }
    }
    if (left) throw Damaged(folder_, "it lacks ", left, " of the keys that it lists");
  }

 private:
  struct Page {
    const char* values = nullptr;
    int64_t rows_left = 0;
  };

  MappedFile RowsFile(const Part& part) const {
    return MappedFile(folder_, part.rows, ".rows", part.count * (layout_.widths[0] + sizeof(int64_t)));
  }

  // The cache misses of all indexes are started together. The newest that lists a key is right.
  void FindRows(const int64_t* keys, int64_t count, Row* rows) const {
    uint64_t hashes[KeyIndex::kBlock];
    for (int64_t i = 0; i < count; ++i) hashes[i] = Mixed(keys[i]), rows[i] = kUnlisted;
    for (const StoredIndex& index : indexes_) {
      for (int64_t i = 0; i < count; ++i) index.Prefetch(hashes[i]);
    }
    for (const StoredIndex& index : indexes_) {
      for (int64_t i = 0; i < count; ++i) {
        const Row row = index.Find(keys[i], hashes[i]);
        rows[i] = row | (rows[i] & -Row{row == kUnlisted});
      }
    }
  }

  std::string folder_;
  Layout layout_;
  std::vector<StoredIndex> indexes_;
  std::vector<MappedFile> mapped_;
  std::vector<Page> pages_;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_READER_H_
