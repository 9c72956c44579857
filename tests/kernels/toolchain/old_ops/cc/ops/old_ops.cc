// Written as for TensorFlow 1.15, to be built without a change. "Status::OK()" in this comment must stay.
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/platform/default/logging.h"
#include "tensorflow/core/public/version.h"

namespace tf = tensorflow;

REGISTER_OP("Old>Shift").Input("x: float").Output("y: float").SetShapeFn([](tf::shape_inference::InferenceContext* c) {
  c->set_output(0, c->input(0));
  return tf::Status::OK();
});

REGISTER_OP("Old>Describe").Input("text: string").Output("description: string").SetShapeFn([](auto* c) {
  c->set_output(0, c->Scalar());
  return ::tensorflow::Status::OK();
});

REGISTER_OP("Old>OnlyOnGpu").Input("x: float").Output("y: float");
