// In the form of TensorFlow's guide: one kernel class, and a functor for each device.

#if GOOGLE_CUDA
#define EIGEN_USE_GPU
#endif

#include "cube.h"

#include "tensorflow/core/framework/common_shape_fns.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

using namespace tensorflow;

template <>
void Cube<Eigen::ThreadPoolDevice>::operator()(const Eigen::ThreadPoolDevice&, int size, const float* x, float* y) {
  for (int i = 0; i < size; ++i) y[i] = x[i] * x[i] * x[i];
}

template <class Device>
struct CubeOp : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    const Tensor& x = context->input(0);
    Tensor* y = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, x.shape(), &y));
    Cube<Device>()(context->eigen_device<Device>(), x.NumElements(), x.flat<float>().data(), y->flat<float>().data());
  }
};

REGISTER_OP("Cube").Input("x: float").Output("y: float").SetShapeFn(shape_inference::UnchangedShape);
REGISTER_OP("GpuCube").Input("x: float").Output("y: float").SetShapeFn(shape_inference::UnchangedShape);
REGISTER_KERNEL_BUILDER(Name("Cube").Device(DEVICE_CPU), CubeOp<Eigen::ThreadPoolDevice>);
#if GOOGLE_CUDA
REGISTER_KERNEL_BUILDER(Name("Cube").Device(DEVICE_GPU), CubeOp<Eigen::GpuDevice>);
REGISTER_KERNEL_BUILDER(Name("GpuCube").Device(DEVICE_GPU), CubeOp<Eigen::GpuDevice>);
#endif
