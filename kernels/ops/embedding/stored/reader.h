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
    for (const MappedFile& file : mapped_) file.GatherIntoHugePages();
    for (const StoredIndex& index : indexes_) index.file().GatherIntoHugePages();
  }

  // Starts the cache misses of all indexes together. It is inlined for the reason that KeyIndex gives.
  [[gnu::always_inline]] void Prefetch(int64_t key) const {
    const uint64_t hash = Mixed(key);
    for (const StoredIndex& index : indexes_) index.Prefetch(hash);
  }

  // Returns null for a key that has no row.
  const float* FindValues(int64_t key) const {
    const Row row = Find(key);
    const size_t page = row / kRowsInAPage;
    const int64_t at = row % kRowsInAPage;
    if (page < pages_.size() && at < pages_[page].rows_left) {
      return reinterpret_cast<const float*>(pages_[page].values + at * layout_.widths[0]);
    }
    if (row > kRemoved) throw Damaged(folder_, "an index names a row that no part has");
    return nullptr;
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
      const auto key_at = [&](int64_t at) {
        int64_t key;
        std::memcpy(&key, values + part.count * widths[0] + at * sizeof(key), sizeof(key));
        return key;
      };
      for (int64_t at = 0; at < part.count; ++at) {
        Prefetch(key_at(std::min(at + KeyIndex::kAhead, part.count - 1)));
        if (Find(key_at(at)) != part.first + at) continue;
        if (--left < 0) throw Damaged(folder_, "it has more than the ", layout_.size, " keys that it lists");
        const char* state = training ? training->data() + at * training_width : nullptr;
        use(key_at(at), part.first + at, Cells{values + at * widths[0], state, state ? state + widths[1] : nullptr});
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

  // The newest index that lists the key is right. Asking them all is quicker than a branch that cannot be predicted.
  Row Find(int64_t key) const {
    const uint64_t hash = Mixed(key);
    Row row = kUnlisted;
    for (const StoredIndex& index : indexes_) {
      const Row newer = index.Find(key, hash);
      row = newer | (row & -Row{newer == kUnlisted});
    }
    return row;
  }

  std::string folder_;
  Layout layout_;
  std::vector<StoredIndex> indexes_;
  std::vector<MappedFile> mapped_;
  std::vector<Page> pages_;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_READER_H_
