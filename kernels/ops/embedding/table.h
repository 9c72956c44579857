#ifndef OPSHIP_OPS_EMBEDDING_TABLE_H_
#define OPSHIP_OPS_EMBEDDING_TABLE_H_

#include <algorithm>
#include <functional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "key_index.h"
#include "mixed.h"
#include "rows.h"

namespace opship::builtin {

// Keys and their rows, packed with no holes, and the rules by which keys come and go.
struct Table {
  Table(int64_t dim, int64_t seed, int64_t min_count, int64_t max_size)
      : dim(dim), seed(seed), min_count(min_count), max_size(max_size) {}

  int64_t dim, seed, min_count, max_size;
  KeyIndex index;
  Rows<int64_t> keys{1};
  Rows<float> rows{dim};
  // These have no width until training needs them.
  Rows<float> slots;
  Rows<int64_t> last_used;
  // How often each key that is not yet admitted has been seen.
  absl::flat_hash_map<int64_t, int64_t> counts;
  int64_t clock = 0, steps = 0;
  // Times and keys of some of the least recently used, the oldest last. One whose time has moved on is stale.
  std::vector<std::pair<int64_t, int64_t>> oldest;

  int64_t size() const { return index.size(); }

  // Comes before any change. All that can run out of memory but the index does so here.
  void Prepare(int64_t more) {
    if (size() + more >= kNoRow) throw ResourceExhausted("A table holds at most ", kNoRow - 1, " keys");
    if (max_size && !last_used.width()) last_used = Rows<int64_t>(1);
    for (auto* part : {&keys, &last_used}) part->Prepare(size(), size() + more);
    for (auto* part : {&rows, &slots}) part->Prepare(size(), size() + more);
  }

  // Gives an empty index the first `count` of `keys`.
  void IndexKeys(int64_t count) {
    index.Reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      if (i + KeyIndex::kAhead < count) index.Prefetch(*keys[i + KeyIndex::kAhead]);
      if (!index.Add(*keys[i], i)) throw InvalidArgument("keys must all differ, and ", *keys[i], " is repeated");
    }
  }

  std::vector<std::pair<int64_t, int64_t>> SortedCounts() const {
    std::vector<std::pair<int64_t, int64_t>> sorted(counts.begin(), counts.end());
    std::sort(sorted.begin(), sorted.end());
    return sorted;
  }

  Row Add(int64_t key) {
    const Row row = size();
    index.Add(key, row);
    if (!counts.empty()) counts.erase(key);
    *keys.Mutable(row) = key;
    std::fill_n(slots.Mutable(row), slots.width(), 0);
    // Uniform in [-0.05, 0.05), as Keras starts an embedding.
    uint64_t state = Mixed(Mixed(seed) ^ key);
    for (float *value = rows.Mutable(row), *end = value + dim; value < end; ++value) {
      *value = (static_cast<int32_t>(Mixed(state += 0x9E3779B97F4A7C15) >> 40) - (1 << 23)) * (0.05f / (1 << 23));
    }
    return row;
  }

  bool Admits(int64_t key) { return min_count == 1 || ++counts[key] >= min_count; }

  void Touch(Row row) {
    if (max_size) *last_used.Mutable(row) = clock;
  }

  void Remove(int64_t key) {
    const Row row = index.Find(key), last = size() - 1;
    if (row == kNoRow) return;
    index.Remove(key);
    if (row == last) return;
    index.Move(*keys[last], row);
    for (auto* part : {&keys, &last_used}) std::copy_n((*part)[last], part->width(), part->Mutable(row));
    for (auto* part : {&rows, &slots}) std::copy_n((*part)[last], part->width(), part->Mutable(row));
  }

  // The least recently used keys go, and of those the smallest, so that the order of the rows has no say.
  void Evict() {
    constexpr size_t kFewestCounts = 1 << 20;
    if (!max_size) return;
    if (counts.size() > std::max<size_t>(max_size, kFewestCounts)) counts.clear();
    while (size() > max_size) {
      if (oldest.empty()) FindOldest(size() - max_size + size() / 16);
      const auto [time, key] = oldest.back();
      oldest.pop_back();
      if (const Row row = index.Find(key); row != kNoRow && *last_used[row] == time) Remove(key);
    }
  }

 private:
  void FindOldest(size_t wanted) {
    const auto cut = [&] {
      if (oldest.size() <= wanted) return;
      std::nth_element(oldest.begin(), oldest.begin() + wanted, oldest.end());
      oldest.resize(wanted);
    };
    for (Row row = 0; row < size(); ++row) {
      oldest.emplace_back(*last_used[row], *keys[row]);
      if (oldest.size() == 2 * wanted) cut();
    }
    cut();
    std::sort(oldest.begin(), oldest.end(), std::greater());
  }
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_TABLE_H_
