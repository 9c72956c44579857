// Goes before every C file, because TensorFlow's C API is written as only C++ allows.

// tensorflow/c/ops.h uses these without `struct`.
typedef struct TF_DimensionHandle TF_DimensionHandle;
typedef struct TF_OpDefinitionBuilder TF_OpDefinitionBuilder;
typedef struct TF_ShapeHandle TF_ShapeHandle;
typedef struct TF_ShapeInferenceContext TF_ShapeInferenceContext;

// tensorflow/c/kernels.h defines this in every file that includes it.
#pragma weak TF_InputRange_Args_STRUCT_SIZE
