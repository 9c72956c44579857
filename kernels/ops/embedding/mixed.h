#ifndef OPSHIP_OPS_EMBEDDING_MIXED_H_
#define OPSHIP_OPS_EMBEDDING_MIXED_H_

#include <cstdint>

namespace opship::builtin {

// The finalizer of SplitMix64. Stored tables rely on it: for their indexes, for the names of their files, and to give
// a new key the row that it would always have got.
inline uint64_t Mixed(uint64_t bits) {
  bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9;
  bits = (bits ^ bits >> 27) * 0x94D049BB133111EB;
  return bits ^ bits >> 31;
}

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_MIXED_H_
