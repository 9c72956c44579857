// Compares Quantize's arithmetic with std::round on every `stride`th bit pattern, in each instruction set.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>

#include "quantization/rounding.h"

using namespace opship::builtin;

constexpr int64_t kBatch = 4099;

int32_t Expected(float value) {
  if (std::isnan(value) || value <= -0x1p31f) return INT32_MIN;
  return value >= 0x1p31f ? INT32_MAX : static_cast<int32_t>(std::round(value));
}

int main(int, char** arguments) {
  const uint64_t stride = std::atoi(arguments[1]);
  alignas(64) float input[kBatch];
  alignas(64) int32_t expected[kBatch], output[kBatch];
  const QuantizeStep step{input, output};
  long tried = 0, wrong = 0;
  for (uint64_t next = 0; next <= UINT32_MAX;) {
    int64_t size = 0;
    bool has_nan = false;
    for (; size < kBatch && next <= UINT32_MAX; ++size, next += stride) {
      const uint32_t bits = next;
      std::memcpy(&input[size], &bits, sizeof(bits));
      expected[size] = Expected(input[size]);
      has_nan |= std::isnan(input[size]);
    }
    const auto check = [&](bool saw_nan) {
      wrong += saw_nan != has_nan || !std::equal(output, output + size, expected);
      std::memset(output, 1, sizeof(output));
    };
    check(SweepBaseline(step, 0, size));
    check(SweepFastest(step, 0, size, size));
    check(SweepFastest(step, 0, size, kStreamedFromValues));
    tried += size;
  }
  std::printf("%ld floats, %ld wrong\n", tried, wrong);
}
