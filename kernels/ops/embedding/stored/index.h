// A hash table from keys to stored rows that is used where it lies, in its file.

#ifndef OPSHIP_OPS_EMBEDDING_STORED_INDEX_H_
#define OPSHIP_OPS_EMBEDDING_STORED_INDEX_H_

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "files.h"
#include "listing.h"

namespace opship::builtin {

// No part has these rows. An index says that a key was removed, so as to hide what an older index says of it.
inline constexpr Row kUnlisted = 0, kRemoved = 1;

class StoredIndex {
 public:
  StoredIndex(const std::string& folder, const IndexFile& listed)
      : listed_(listed), homes_(Homes(listed)), file_(folder, listed.id, ".index", listed.buckets * sizeof(Bucket)) {
    if (listed.buckets < homes_) throw Damaged(PathOf(folder, listed.id, ".index"), "it has too few buckets");
    buckets_ = reinterpret_cast<const Bucket*>(file_.data());
  }

  const MappedFile& file() const { return file_; }

  // `hash` is `Mixed(key)`. It is inlined for the reason that KeyIndex gives.
  [[gnu::always_inline]] void Prefetch(uint64_t hash) const {
    __builtin_prefetch(buckets_ + Home(hash, listed_.multiplier, homes_));
  }

  Row Find(int64_t key, uint64_t hash) const {
    for (int64_t at = Home(hash, listed_.multiplier, homes_);;) {
      const Bucket& bucket = buckets_[at];
      Row row = kUnlisted;
#pragma GCC unroll 5
      for (int i = 0; i < kSlots; ++i) row |= bucket.rows[i] & -Row{bucket.keys[i] == key};
      // One branch, which nearly always goes the same way.
      const bool may_be_further = (row == kUnlisted) & (bucket.passed >> hash % 32);
      if (!may_be_further || ++at == listed_.buckets) return row;
    }
  }

  template <class Use>
  void ForEachKey(const Use& use) const {
    for (const Bucket* bucket = buckets_; bucket < buckets_ + listed_.buckets; ++bucket) {
      for (int i = 0; i < kSlots; ++i) {
        if (bucket->rows[i] != kUnlisted) use(bucket->keys[i]);
      }
    }
  }

  // `for_each(use)` calls `use(key, row)` for each entry. The file is made in slices, to need little memory.
  template <class ForEach>
  static IndexFile Write(const std::string& folder, const ForEach& for_each) {
    IndexFile listed = {};
    // The multiplier comes from all the keys, so nobody can choose some that share a bucket.
    for_each([&](int64_t key, Row) { ++listed.entries, listed.multiplier = Mixed(listed.multiplier + key + 1); });
    listed.multiplier |= 1;
    const int64_t homes = Homes(listed), slice_size = std::max<int64_t>(homes / 8, 1 << 14);
    FileWriter file(folder, ".index");
    std::vector<Bucket> slice;
    std::vector<std::pair<int64_t, Row>> spilled;
    while (listed.buckets < homes || !spilled.empty()) {
      const int64_t begin = listed.buckets;
      slice.assign(std::clamp<int64_t>(homes - begin, 1, slice_size), Bucket{});
      const auto add = [&](int64_t key, Row row, size_t at) {
        for (; at < slice.size(); slice[at++].passed |= 1u << Mixed(key) % 32) {
          const int free = std::find(slice[at].rows, slice[at].rows + kSlots, kUnlisted) - slice[at].rows;
          if (free == kSlots) continue;
          slice[at].keys[free] = key, slice[at].rows[free] = row;
          return;
        }
        spilled.emplace_back(key, row);
      };
      for (const auto& [key, row] : std::exchange(spilled, {})) add(key, row, 0);
      for_each([&](int64_t key, Row row) {
        const size_t at = Home(Mixed(key), listed.multiplier, homes) - begin;
        if (at < slice.size()) add(key, row, at);
      });
      file.Append(slice.data(), slice.size() * sizeof(Bucket));
      listed.buckets += slice.size();
    }
    listed.id = file.Finish();
    return listed;
  }

 private:
  static constexpr int kSlots = 5;

  // One cache line. A key that finds it full sets one of the bits of `passed`, and goes on to the next.
  struct Bucket {
    int64_t keys[kSlots];
    Row rows[kSlots];
    uint32_t passed;
  };
  static_assert(sizeof(Bucket) == 64 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

  static int64_t Homes(const IndexFile& listed) { return listed.entries / 3 + 1; }
  static int64_t Home(uint64_t hash, uint64_t multiplier, uint64_t homes) {
    return static_cast<__uint128_t>(hash * multiplier) * homes >> 64;
  }

  IndexFile listed_;
  int64_t homes_;
  MappedFile file_;
  const Bucket* buckets_;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_INDEX_H_
