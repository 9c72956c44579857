// Stands in for CUDA's header where there is none.
#include "cuda_runtime.h"
