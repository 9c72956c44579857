// Decide which of an earlier table's files are written again, so that files, disk and lookups stay bounded for good.

#ifndef OPSHIP_OPS_EMBEDDING_STORED_MERGING_H_
#define OPSHIP_OPS_EMBEDDING_STORED_MERGING_H_

#include <algorithm>
#include <numeric>
#include <vector>

#include "listing.h"

namespace opship::builtin {

// Parts are small beside the table, so that rewriting one is no burden on any one day.
inline int64_t RowsInAFullPart(int64_t size, const Widths& widths) {
  constexpr int64_t kLeastBytes = 16 << 20, kParts = 32;
  return std::max(kLeastBytes / widths[0], size / kParts) + 1;
}

// Returns whether each part is dropped, and its `live` rows written anew. The table now has `size` rows.
inline std::vector<bool> PartsToDrop(const Layout& earlier, const std::vector<int64_t>& live, int64_t size) {
  constexpr size_t kMostSmallParts = 16;
  const std::vector<Part>& parts = earlier.parts;
  std::vector<bool> dropped(parts.size());
  int64_t dead = 0, written = size;
  for (size_t i = 0; i < parts.size(); ++i) dead += parts[i].count - live[i], written -= live[i];
  const auto drop = [&](size_t i) { dropped[i] = true, dead -= parts[i].count - live[i], written += live[i]; };

  // While a third of all rows are dead, so are a third of the emptiest part's. So a dead row costs at most two writes.
  std::vector<size_t> order(parts.size());
  std::iota(order.begin(), order.end(), 0);
  const auto share = [&](size_t i) { return 1.0 * live[i] / parts[i].count; };
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return share(a) < share(b); });
  for (const size_t i : order) {
    if (!live[i] || dead > size / 2) drop(i);
  }

  // Of too many small parts the smallest goes, and with it those that are no larger than what is written anyway.
  const int64_t full = RowsInAFullPart(size, earlier.widths);
  const auto stays = [&](size_t i) { return dropped[i] || live[i] >= full / 2; };
  order.erase(std::remove_if(order.begin(), order.end(), stays), order.end());
  std::stable_sort(order.begin(), order.end(), [&](size_t a, size_t b) { return live[a] < live[b]; });
  if (!written || order.size() < kMostSmallParts) return dropped;
  for (size_t n = 0; n < order.size(); ++n) {
    if (order.size() - n >= kMostSmallParts || (live[order[n]] <= written && written < full / 2)) drop(order[n]);
  }
  return dropped;
}

// Returns how many of the oldest indexes stay beside a new one. Each is far larger than the next, so there are few.
inline size_t IndexesToKeep(const std::vector<IndexFile>& indexes, int64_t new_entries) {
  constexpr int64_t kRatio = 8, kFewestEntries = 4096;
  size_t kept = indexes.size();
  while (kept && indexes[kept - 1].entries < std::max(kRatio * new_entries, kFewestEntries)) {
    new_entries += indexes[--kept].entries;
  }
  return kept;
}

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_MERGING_H_
