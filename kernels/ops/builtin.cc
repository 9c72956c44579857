// The built-in ops are one translation unit, because each unit spends seconds on TensorFlow's headers.
// Saved models name these ops, so a signature never changes: add an op instead.

#include "accumulator/accumulator.h"
#include "buffer/buffer.h"
#include "counter/counter.h"
#include "embedding/embedding.h"
#include "quantization/quantization.h"
