#define EIGEN_USE_THREADS
#define EIGEN_USE_GPU

#include "old_project/custom_ops/cc/kernels/shift.h"

#include <cuda_runtime.h>

#include "tensorflow/core/kernels/bounds_check.h"
#include "tensorflow/core/lib/core/blocking_counter.h"
#include "tensorflow/core/lib/gtl/stl_util.h"
#include "tensorflow/core/platform/default/integral_types.h"
#include "third_party/eigen3/unsupported/Eigen/CXX11/Tensor"

using namespace tensorflow;

class ShiftOp : public OpKernel {
 public:
  explicit ShiftOp(OpKernelConstruction* context) : OpKernel(context) {
    Tensor* offset = nullptr;
    OP_REQUIRES_OK(context, context->allocate_persistent(DT_FLOAT, TensorShape({}), &offset_, &offset));
    offset->scalar<float>()() = 10;
  }

  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    OP_REQUIRES(context, IsLegacyVector(x.shape()), Status(error::INVALID_ARGUMENT, "x must be a vector"));
    Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    const float offset = offset_.AccessTensor(context)->scalar<float>()();
    y->flat<float>().device(context->eigen_cpu_device()) = x.flat<float>() + offset;
  }

 private:
  PersistentTensor offset_;
};
REGISTER_KERNEL_BUILDER(Name("Old>Shift").Device(DEVICE_CPU), ShiftOp);

void LaunchShift(cudaStream_t stream, float* values);

class ShiftGpuOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    LaunchShift(context->eigen_device<Eigen::GpuDevice>().stream(), nullptr);
  }
};
REGISTER_KERNEL_BUILDER(Name("Old>Shift").Device(DEVICE_GPU), ShiftGpuOp);

class OnlyOnGpuOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override;
};
void OnlyOnGpuOp::Compute(OpKernelContext* context) {
  cudaMemset(nullptr, 0, 0);
  LaunchShift(nullptr, nullptr);
}
#define REGISTER(kernel) REGISTER_KERNEL_BUILDER(Name("Old>OnlyOnGpu").Device(DEVICE_GPU), kernel)
REGISTER(OnlyOnGpuOp);
