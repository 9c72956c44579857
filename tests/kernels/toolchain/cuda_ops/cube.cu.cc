#if GOOGLE_CUDA
#define EIGEN_USE_GPU

#include "cube.h"

#include "tensorflow/core/util/gpu_kernel_helper.h"

__global__ void CubeKernel(int size, const float* x, float* y) {
  for (int i : tensorflow::GpuGridRangeX(size)) y[i] = x[i] * x[i] * x[i];
}

template <>
void Cube<Eigen::GpuDevice>::operator()(const Eigen::GpuDevice& device, int size, const float* x, float* y) {
  if (size == 0) return;
  const auto launch = tensorflow::GetGpuLaunchConfig(size, device);
  TF_CHECK_OK(tensorflow::GpuLaunchKernel(CubeKernel, launch.block_count, launch.thread_per_block, 0, device.stream(),
                                          size, x, y));
}
#endif
