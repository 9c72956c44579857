#ifndef OPSHIP_OPS_EMBEDDING_KEY_INDEX_H_
#define OPSHIP_OPS_EMBEDDING_KEY_INDEX_H_

#include <algorithm>
#include <cstdint>
#include <memory>

#include "../memory.h"
#include "absl/container/flat_hash_set.h"

namespace opship::builtin {

using Row = uint32_t;
inline constexpr Row kNoRow = UINT32_MAX;

// The row of each key, in Abseil's hash set, which comes with TensorFlow.
class KeyIndex {
 public:
  int64_t size() const { return entries_.size(); }
  void Reserve(int64_t size) { entries_.reserve(size); }
  // GCC takes a function that only prefetches for one with no effect, and drops its calls.
  [[gnu::flatten]] void Prefetch(int64_t key) const {
    entries_.prefetch(Entry{key, 0});
    asm volatile("");
  }

  Row Find(int64_t key) const {
    const auto found = entries_.find(Entry{key, 0});
    return found == entries_.end() ? kNoRow : found->row;
  }
  // Returns false if the key has a row already.
  bool Add(int64_t key, Row row) { return entries_.insert(Entry{key, row}).second; }
  void Move(int64_t key, Row row) { entries_.find(Entry{key, 0})->row = row; }
  void Remove(int64_t key) { entries_.erase(Entry{key, 0}); }

  // A large table is all cache misses. So each stage runs for a block of keys, and starts the misses of the next stage.
  void FindAll(const int64_t* keys, int64_t count, Row* rows) const {
    for (int64_t done = 0; done < count; done += kBlock, keys += kBlock, rows += kBlock) {
      const int64_t size = std::min(kBlock, count - done);
      const Entry* likely[kBlock];
      for (int64_t i = 0; i < size; ++i) Prefetch(keys[i]);
      for (int64_t i = 0; i < size; ++i) {
        const auto found = entries_.find(HashOnly{keys[i]});
        __builtin_prefetch(likely[i] = found == entries_.end() ? nullptr : &*found);
      }
      for (int64_t i = 0; i < size; ++i) {
        rows[i] = !likely[i] ? kNoRow : likely[i]->key == keys[i] ? likely[i]->row : Find(keys[i]);
      }
      if (size < kBlock) break;
    }
  }

  static constexpr int64_t kAhead = 32, kBlock = 64;

 private:
  // A map's pair would be padded from 12 bytes to 16.
  struct [[gnu::packed, gnu::aligned(4)]] Entry {
    int64_t key;
    mutable Row row;
  };

  // Finds the first entry with the same few bits of the hash, without reading it. That is nearly always the key's.
  struct HashOnly {
    int64_t key;
  };

  struct Hash {
    using is_transparent = void;
    template <class Key>
    size_t operator()(const Key& one) const {
      return absl::HashOf(int64_t{one.key});
    }
  };

  struct Equal {
    using is_transparent = void;
    bool operator()(const Entry& one, const Entry& other) const { return one.key == other.key; }
    bool operator()(const Entry&, const HashOnly&) const { return true; }
  };

  template <class T>
  struct OnHugePages {
    using value_type = T;
    OnHugePages() = default;
    template <class Other>
    OnHugePages(const OnHugePages<Other>&) {}
    T* allocate(size_t size) {
      T* values = std::allocator<T>().allocate(size);
      PreferHugePages(values, size);
      return values;
    }
    void deallocate(T* values, size_t size) { std::allocator<T>().deallocate(values, size); }
    bool operator==(const OnHugePages&) const { return true; }
    bool operator!=(const OnHugePages&) const { return false; }
  };

  absl::flat_hash_set<Entry, Hash, Equal, OnHugePages<Entry>> entries_;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_KEY_INDEX_H_
