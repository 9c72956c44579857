#ifndef OPSHIP_OPS_MEMORY_H_
#define OPSHIP_OPS_MEMORY_H_

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "opship/op.h"

namespace opship::builtin {

// The machine's memory, or the container's share of it. Linux grants more than that, then kills whoever uses it.
inline int64_t MemoryLimitInBytes() {
  int64_t limit = static_cast<int64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    int64_t share;
    if (std::ifstream(path) >> share) limit = std::min(limit, share);
  }
  return limit;
}

// Faulting in fresh memory 4 kB at a time takes several times longer than these ops do. NumPy gives the same advice
// from the same size, and a kernel that declines it costs nothing.
template <class T>
void PreferHugePages(T* values, int64_t size) {
  constexpr uintptr_t kHugePage = 2 << 20;
  const auto begin = reinterpret_cast<uintptr_t>(values), end = reinterpret_cast<uintptr_t>(values + size);
  if (end - begin < 2 * kHugePage) return;
  const uintptr_t first = (begin + kHugePage - 1) / kHugePage * kHugePage, last = end / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(first), last - first, MADV_HUGEPAGE);
}

template <class T>
Array<T> LargeOutput(Call& call, const char* name, const Shape& shape) {
  const auto output = call.Output<T>(name, shape);
  PreferHugePages(output.data(), output.size());
  return output;
}

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_MEMORY_H_
