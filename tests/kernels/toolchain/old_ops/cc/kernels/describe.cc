#include "shift.h"
#include "tensorflow/core/lib/core/notification.h"
#include "tensorflow/core/lib/gtl/optional.h"
#include "tensorflow/core/platform/statusor.h"
#include "tensorflow/core/util/ptr_util.h"
#include "third_party/eigen3/Eigen/Core"

namespace tensorflow {
namespace {

StatusOr<int> Seven() { return 7; }

// Each value comes from a spelling that is gone.
std::vector<int64> Values(OpKernelContext* context) {
  int64 size, padding, after;
  TF_CHECK_OK(GetWindowedOutputSize(10, 3, 2, Padding::VALID, &size, &padding));
  int64 dilated;
  TF_CHECK_OK(GetWindowedOutputSizeVerboseV2(10, 3, 2, 1, Padding::VALID, &dilated, &padding, &after));
  TF_DCHECK_OK(Status::OK());
  Notification done;
  done.Notify();
  error::Code old_code = error::NOT_FOUND;
  const Status missing(old_code, "missing");
  error::Code code = missing.code();
  const Eigen::array<int, 2> pair(3, 4);
  const gtl::optional<int> nothing = gtl::nullopt;
  std::priority_queue<int> queue;
  std::ifstream file;
  core::RefCountPtr<Tally> tally(new Tally);
  Eigen::internal::enable_if<true, Eigen::internal::scalar_sigmoid_op<float>>::type sigmoid;
  return {
      size,
      dilated,
      Seven().ValueOrDie() + Seven().ConsumeValueOrDie(),
      done.HasBeenNotified() && errors::IsNotFound(missing) && code == errors::Code::NOT_FOUND,
      pair[1] + *MakeUnique<int>(1) + *WrapUnique(new int(1)) + nothing.has_value(),
      std::min(1, kint32max) + std::max(size, 0LL),
      int64(float(bfloat16::round_to_bfloat16(2.f)) + float(bfloat16::truncate_to_bfloat16(1.f)) + 2 * sigmoid(0.f)),
      Eigen::Matrix2i::Ones()(0, Eigen::all).sum(),
      MakeTypeIndex<int>() == MakeTypeIndex<int>() && port::NumSchedulableCPUs() > 0,
      context->device()->tensorflow_gpu_device_info() == nullptr,
  };
}

class DescribeOp : public OpKernel {
 public:
  using OpKernel::OpKernel;
  void Compute(OpKernelContext* context) override {
    const string text = context->input(0).scalar<string>()();
    Tensor* description = nullptr;
    OP_REQUIRES_OK(context, context->allocate_output(0, {}, &description));
    string result = errors::Internal(text).error_message() + " Status::OK() " + TF_VERSION_STRING;
    for (int64 value : Values(context)) result += " " + std::to_string(value);
    description->scalar<string>()() = result;
  }
};
REGISTER_KERNEL_BUILDER(Name("Old>Describe").Device(DEVICE_CPU), DescribeOp);

}  // namespace
}  // namespace tensorflow
