// Ops that use lists, a template, a shape function and paired gradients.

#include "opship/op.h"

// ys[i] = factor * weight * xs[i], and total = the sum of all that.
template <class T>
void Scale(opship::Call& call) {
  const auto xs = call.Inputs<T>("xs");
  const T factor = call.Scalar<T>("weight") * call.Attr<int64_t>("factor");
  T total = 0;
  for (size_t n = 0; n < xs.size(); ++n) {
    const auto y = call.Output<T>("ys", n, xs[n].shape());
    for (int64_t i = 0; i < y.size(); ++i) total += y[i] = factor * xs[n][i];
  }
  call.SetScalar("total", total);
}

template <class T>
void ScaleGradient(opship::Call& call) {
  const auto dys = call.Inputs<T>("dys");
  const T factor = call.Scalar<T>("weight") * call.Attr<int64_t>("factor");
  for (size_t n = 0; n < dys.size(); ++n) {
    const auto dx = call.Output<T>("dxs", n, dys[n].shape());
    for (int64_t i = 0; i < dx.size(); ++i) dx[i] = factor * (dys[n][i] + call.Scalar<T>("dtotal"));
  }
}

OPSHIP_OP_TEMPLATE("Kit>Scale", Scale, float, double, int64_t)
    .Attr("N: int >= 1")
    .Attr("factor: int")
    .Input("weight: T")
    .Input("xs: N * T")
    .Output("ys: N * T", opship::Like("xs"))
    .Output("total: T", opship::Rank(0))
    .Gradient("Kit>ScaleGradient");
OPSHIP_OP_TEMPLATE("Kit>ScaleGradient", ScaleGradient, float, double)
    .Attr("N: int >= 1")
    .Attr("factor: int")
    .Input("dtotal: T")
    .Input("dys: N * T")
    .Input("weight: T")
    .Output("dxs: N * T", opship::Like("dys"));

void Columns(opship::Call& call) {
  const auto matrix = call.Input<float>("matrix", 2);
  const int64_t rows = matrix.shape()[0], width = matrix.shape()[1];
  for (int64_t n = 0; n < width; ++n) {
    const auto column = call.Output<float>("columns", n, {rows});
    for (int64_t i = 0; i < rows; ++i) column[i] = matrix[i * width + n];
  }
}

OPSHIP_OP("Kit>Columns", Columns)
    .Attr("width: int")
    .Input("matrix: float")
    .Output("columns: width * float", opship::Rank(1))
    .ShapeFunction([](opship::Shapes& shapes) {
      const auto shape = shapes.Input("matrix");
      if (shape.size() != 2) throw opship::InvalidArgument("expected a matrix, found ", shape);
      for (int64_t n = 0; n < shapes.Attr<int64_t>("width"); ++n) shapes.Output("columns", n, {shape[0]});
    });
