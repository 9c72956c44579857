// A resource written without opship's header, the way TensorFlow's own example does it.

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"
#include "tensorflow/core/framework/shape_inference.h"

using namespace tensorflow;

namespace {

struct Offset : ResourceBase {
  std::string DebugString() const override { return "Offset"; }
  float value = 0;
};

struct Create : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    Tensor* handle = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {}, &handle));
    handle->scalar<ResourceHandle>()() = ResourceHandle::MakeRefCountingHandle(new Offset, context->device()->name());
  }
};

// Outputs the offset, after setting it when a second input is given.
struct Access : OpKernel {
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    core::RefCountPtr<Offset> offset;
    OP_REQUIRES_OK(context, LookupResource(context, HandleFromInput(context, 0), &offset));
    if (context->num_inputs() == 2) offset->value = context->input(1).scalar<float>()();
    context->set_output(0, Tensor(offset->value));
  }
};

}  // namespace

using shape_inference::ScalarShape;
REGISTER_OP("OffsetCreate").Output("handle: resource").SetIsStateful().SetShapeFn(ScalarShape);
REGISTER_OP("OffsetGet").Input("handle: resource").Output("value: float").SetIsStateful().SetShapeFn(ScalarShape);
REGISTER_OP("OffsetSet")
    .Input("handle: resource")
    .Input("to: float")
    .Output("value: float")
    .SetIsStateful()
    .SetShapeFn(ScalarShape);
REGISTER_KERNEL_BUILDER(Name("OffsetCreate").Device(DEVICE_CPU), Create);
REGISTER_KERNEL_BUILDER(Name("OffsetGet").Device(DEVICE_CPU), Access);
REGISTER_KERNEL_BUILDER(Name("OffsetSet").Device(DEVICE_CPU), Access);
