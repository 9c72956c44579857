"""The built-in ops. They are compiled on first use, unless a loaded bundle has already brought them."""

from opship.kernels.ops import layers
from opship.kernels.ops.accumulator import MatrixAccumulator
from opship.kernels.ops.buffer import Buffer
from opship.kernels.ops.counter import Counter
from opship.kernels.ops.embedding import EmbeddingTable
from opship.kernels.ops.quantization import fake_quantize, quantize

__all__ = ["Buffer", "Counter", "EmbeddingTable", "MatrixAccumulator", "fake_quantize", "layers", "quantize"]
