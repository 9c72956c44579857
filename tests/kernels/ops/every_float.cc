// Compares Quantize's arithmetic with std::round on every `stride`th bit pattern, in each instruction set.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "quantization/rounding.h"

using opship::builtin::QuantizeStep;

int32_t Expected(float value) {
  if (std::isnan(value) || value <= -0x1p31f) return INT32_MIN;
  return value >= 0x1p31f ? INT32_MAX : static_cast<int32_t>(std::round(value));
}

int main(int, char** arguments) {
  const uint64_t stride = std::atoi(arguments[1]);
  std::vector<float> input(4099);
  std::vector<int32_t> expected(input.size()), output(input.size());
  long tried = 0, wrong = 0;
  for (uint64_t next = 0; next <= UINT32_MAX;) {
    int64_t size = 0;
    bool has_nan = false;
    for (; size < static_cast<int64_t>(input.size()) && next <= UINT32_MAX; ++size, next += stride) {
      const uint32_t bits = next;
      std::memcpy(&input[size], &bits, sizeof(bits));
      expected[size] = Expected(input[size]);
      has_nan |= std::isnan(input[size]);
    }
    for (const auto sweep :
         {opship::builtin::SweepBaseline<QuantizeStep>, opship::builtin::SweepFastest<QuantizeStep>}) {
      std::fill(output.begin(), output.end(), 1);
      wrong += sweep({input.data(), output.data()}, 0, size).SawNan() != has_nan;
      wrong += !std::equal(output.begin(), output.begin() + size, expected.begin());
    }
    tried += size;
  }
  std::printf("%ld floats, %ld wrong\n", tried, wrong);
}
