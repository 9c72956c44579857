// Write a CPU op as a plain function that throws when its input is wrong:
//
//   void Double(opship::Call& call) {
//     const auto input = call.Input<float>("input");
//     const auto output = call.Output<float>("output", input.shape());
//     for (int64_t i = 0; i < input.size(); ++i) output[i] = 2 * input[i];
//   }
//   OPSHIP_OP("Double", Double).Input("input: float").Output("output: float", opship::Like("input"));
//
// Code that keeps to this header and resource.h names nothing of TensorFlow's, so it builds on every supported version.
// `opship::internal` is not for authors.

#ifndef OPSHIP_OP_H_
#define OPSHIP_OP_H_

// The C headers give `abs` and its like their floating-point overloads, as they have beside TensorFlow's headers.
#include <math.h>
#include <stdlib.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <numeric>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

// TensorFlow's headers take ten times as long to compile as a small op. For code that names nothing of theirs,
// `opship build` defines OPSHIP_INTERNAL_LINKED, and links op_tensorflow.h compiled once. Any other build inlines it.
namespace tsl {
class tstring;
}
namespace tensorflow {
class OpKernelContext;
class Tensor;
namespace shape_inference {
class InferenceContext;
class ShapeHandle;
}  // namespace shape_inference
}  // namespace tensorflow

namespace opship {

using Shape = std::vector<int64_t>;
// An element of a `string` tensor. It converts to and from std::string.
using String = tsl::tstring;

class Call;

namespace internal {

// The values of absl::StatusCode.
enum class Code { kInvalidArgument = 3, kResourceExhausted = 8, kFailedPrecondition = 9, kInternal = 13 };

class Error : public std::runtime_error {
 public:
  Error(Code code, const std::string& message) : std::runtime_error(message), code(code) {}
  Code code;
};

inline std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '[';
  for (size_t i = 0; i < shape.size(); ++i) stream << (i ? ", " : "") << shape[i];
  return stream << ']';
}

template <class... Parts>
Error MakeError(Code code, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  return Error(code, message.str());
}

using Context = tensorflow::OpKernelContext;
using Graph = tensorflow::shape_inference::InferenceContext;

// TensorFlow's number for the dtype of T. Those that are left out come with its headers.
template <class T, class = void>
struct Dtype;
#define OPSHIP_INTERNAL_DTYPE(Type, number) \
  template <>                               \
  struct Dtype<Type> : std::integral_constant<int, number> {}
OPSHIP_INTERNAL_DTYPE(float, 1);
OPSHIP_INTERNAL_DTYPE(double, 2);
OPSHIP_INTERNAL_DTYPE(int32_t, 3);
OPSHIP_INTERNAL_DTYPE(uint8_t, 4);
OPSHIP_INTERNAL_DTYPE(int16_t, 5);
OPSHIP_INTERNAL_DTYPE(int8_t, 6);
OPSHIP_INTERNAL_DTYPE(String, 7);
OPSHIP_INTERNAL_DTYPE(int64_t, 9);
OPSHIP_INTERNAL_DTYPE(bool, 10);
OPSHIP_INTERNAL_DTYPE(uint16_t, 17);
OPSHIP_INTERNAL_DTYPE(uint32_t, 22);
OPSHIP_INTERNAL_DTYPE(uint64_t, 23);

// All that the classes below ask of TensorFlow.
std::string DtypeName(int dtype);
void* DataOf(const tensorflow::Tensor& tensor);
int64_t SizeOf(const tensorflow::Tensor& tensor);
Shape ShapeOf(const tensorflow::Tensor& tensor);
int DtypeOfInput(Context* context, const char* name);
int DtypeAttr(Context* context, const char* name);
const tensorflow::Tensor& FindInput(Context* context, const char* name, int dtype, int rank);
std::vector<const tensorflow::Tensor*> FindInputs(Context* context, const char* name, int dtype);
// With no `position`, the output must not be a list.
const tensorflow::Tensor& Allocate(Context* context, const char* name, const int64_t* position, int dtype,
                                   const Shape& shape);
void ParallelFor(Context* context, int64_t size, int64_t cycles, const std::function<void(int64_t, int64_t)>& work);
Shape InputShape(Graph& graph, const char* name, int64_t position);
void SetOutputShape(Graph& graph, const char* name, int64_t position, const Shape& shape);

template <class T>
T ReadAttr(Context* context, const char* name);
template <class T>
T ReadAttr(Graph& graph, const char* name);

}  // namespace internal

// Exceptions that reach Python as the `tf.errors` class of the same name. The parts, shapes too, are joined as text.
template <class... Parts>
[[nodiscard]] auto InvalidArgument(const Parts&... parts) {
  return internal::MakeError(internal::Code::kInvalidArgument, parts...);
}
template <class... Parts>
[[nodiscard]] auto FailedPrecondition(const Parts&... parts) {
  return internal::MakeError(internal::Code::kFailedPrecondition, parts...);
}
template <class... Parts>
[[nodiscard]] auto ResourceExhausted(const Parts&... parts) {
  return internal::MakeError(internal::Code::kResourceExhausted, parts...);
}

// A tensor's values in row-major order. It is a view, valid until the op returns; indexing is not checked.
template <class T>
class Array {
 public:
  explicit Array(const tensorflow::Tensor& tensor)
      : tensor_(&tensor), data_(static_cast<T*>(internal::DataOf(tensor))), size_(internal::SizeOf(tensor)) {}

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int64_t index) const { return data_[index]; }
  int64_t size() const { return size_; }
  Shape shape() const { return internal::ShapeOf(*tensor_); }

 private:
  const tensorflow::Tensor* tensor_;
  T* data_;
  int64_t size_;
};

// One run of an op. Where TensorFlow's own accessors abort the process on a wrong dtype or rank, these throw.
class Call {
 public:
  explicit Call(tensorflow::OpKernelContext* context) : context_(context) {}

  template <class T>
  Array<const T> Input(const char* name) const {
    return Input<T>(name, -1);
  }

  template <class T>
  Array<const T> Input(const char* name, int rank) const {
    return Array<const T>(internal::FindInput(context_, name, internal::Dtype<T>::value, rank));
  }

  template <class T>
  const T& Scalar(const char* name) const {
    return Input<T>(name, 0)[0];
  }

  // For an input that is declared as a list: "parts: N * float".
  template <class T>
  std::vector<Array<const T>> Inputs(const char* name) const {
    std::vector<Array<const T>> inputs;
    for (const auto* tensor : internal::FindInputs(context_, name, internal::Dtype<T>::value))
      inputs.emplace_back(*tensor);
    return inputs;
  }

  // For an input that is declared with a choice of dtypes.
  template <class T>
  bool InputIs(const char* name) const {
    return internal::DtypeOfInput(context_, name) == internal::Dtype<T>::value;
  }

  // `int` is read as int64_t, `string` as std::string, and a list as a std::vector.
  template <class T>
  T Attr(const char* name) const {
    return internal::ReadAttr<T>(context_, name);
  }

  // Allocates an output. Its values start undefined, so write them all.
  template <class T>
  Array<T> Output(const char* name, const Shape& shape) {
    return Array<T>(internal::Allocate(context_, name, nullptr, internal::Dtype<T>::value, shape));
  }

  // The same for one tensor of an output that is declared as a list.
  template <class T>
  Array<T> Output(const char* name, int64_t position, const Shape& shape) {
    return Array<T>(internal::Allocate(context_, name, &position, internal::Dtype<T>::value, shape));
  }

  template <class T>
  void SetScalar(const char* name, const T& value) {
    Output<T>(name, {})[0] = value;
  }

  // Splits [0, size) into ranges and runs `work(begin, end)` on TensorFlow's thread pool. Small jobs, judged by
  // `cycles` per item, stay on this thread. If several ranges throw, the lowest one's exception is rethrown.
  void ParallelFor(int64_t size, int64_t cycles, const std::function<void(int64_t, int64_t)>& work) const {
    internal::ParallelFor(context_, size, cycles, work);
  }

  // The way to the rest of TensorFlow's API, which changes between its releases.
  tensorflow::OpKernelContext* context() const { return context_; }

 private:
  tensorflow::OpKernelContext* context_;
};

// What a graph knows of an output's shape before the op runs.
using ShapeRule =
    std::function<tensorflow::shape_inference::ShapeHandle(tensorflow::shape_inference::InferenceContext&)>;

ShapeRule AnyShape();
ShapeRule Rank(int rank);
// For a list that is like a list, each tensor has the shape of its counterpart.
ShapeRule Like(const std::string& input);

// What a shape function works on. A size that the graph does not know is -1. Asking for an input whose rank it does not
// know ends the function, and the outputs that were not yet set keep the shapes of their declarations.
class Shapes {
 public:
  explicit Shapes(internal::Graph& graph) : graph_(graph) {}

  Shape Input(const char* name, int64_t position = 0) const { return internal::InputShape(graph_, name, position); }

  template <class T>
  T Attr(const char* name) const {
    return internal::ReadAttr<T>(graph_, name);
  }

  void Output(const char* name, const Shape& shape) { Output(name, 0, shape); }
  void Output(const char* name, int64_t position, const Shape& shape) {
    internal::SetOutputShape(graph_, name, position, shape);
  }

 private:
  internal::Graph& graph_;
};

namespace internal {

using KernelBody = std::function<void(Call&)>;

// A `Callable` is made for each node's kernel, and is called with each Call.
template <class Callable>
struct Kernel {
  static KernelBody Create() {
    return [callable = std::make_shared<Callable>()](Call& call) { (*callable)(call); };
  }
};

template <void (*function)(Call&)>
struct Function {
  void operator()(Call& call) const { function(call); }
};

// What OPSHIP_OP and OPSHIP_METHOD return. Specs are TensorFlow's: "values: float", "size: int >= 1".
class OpDeclaration {
 public:
  using Factory = KernelBody (*)();
  OpDeclaration(const std::string& name, Factory factory);

  OpDeclaration& Attr(const std::string& spec);
  OpDeclaration& Input(const std::string& spec);
  OpDeclaration& Output(const std::string& spec, ShapeRule shape = AnyShape());
  // Keeps TensorFlow from folding, merging or dropping calls.
  OpDeclaration& Stateful();
  // For shapes that `Like` and `Rank` cannot say. It may throw, to refuse a graph while it is being built.
  OpDeclaration& ShapeFunction(std::function<void(Shapes&)> function);
  // Names the op that computes this one's gradient. Each input of that op is named after an input or an output `y` of
  // this one, or is `dy`, the gradient for `y`. Each of its outputs is `dx`, the gradient for the input `x`.
  OpDeclaration& Gradient(const std::string& op) { return Note("gradient", op); }

  OpDeclaration& Note(const std::string& key, const std::string& value);

  void Register() const;

  OpDeclaration(const OpDeclaration& other);
  OpDeclaration& operator=(const OpDeclaration& other);
  ~OpDeclaration();

 private:
  struct Parts;
  Parts* parts_;
};

// Runs `Body::Run<T>` for the one of `Types` that the attribute T names.
template <class Body, class... Types>
struct Template {
  void operator()(Call& call) const {
    const auto dtype = DtypeAttr(call.context(), "T");
    ((dtype == Dtype<Types>::value ? Body::template Run<Types>(call) : void()), ...);
  }

  static OpDeclaration Declare(const std::string& name) {
    std::string choices;
    ((choices += ", " + DtypeName(Dtype<Types>::value)), ...);
    return OpDeclaration(name, Kernel<Template>::Create).Attr("T: {" + choices.substr(2) + "}");
  }
};

// Registers a declaration, once the calls chained onto it have run.
struct Registered {
  template <class Declaration>
  Registered(const Declaration& declaration) {
    declaration.Register();
  }
};

}  // namespace internal
}  // namespace opship

#define OPSHIP_INTERNAL_PASTE(a, b) a##b
#define OPSHIP_INTERNAL_NAME(number) OPSHIP_INTERNAL_PASTE(opship_registered_, number)
#define OPSHIP_INTERNAL_REGISTER static const ::opship::internal::Registered OPSHIP_INTERNAL_NAME(__COUNTER__)

// Declares the op `name`, run by `void function(opship::Call&)`. Chain .Attr(), .Input() and .Output() onto it.
#define OPSHIP_OP(name, function)                               \
  OPSHIP_INTERNAL_REGISTER = ::opship::internal::OpDeclaration( \
      name, ::opship::internal::Kernel<::opship::internal::Function<function>>::Create)

#define OPSHIP_INTERNAL_TEMPLATE(Body, name, function, ...) \
  namespace {                                               \
  struct Body {                                             \
    template <class T>                                      \
    static void Run(::opship::Call& call) {                 \
      function<T>(call);                                    \
    }                                                       \
  };                                                        \
  }                                                         \
  OPSHIP_INTERNAL_REGISTER = ::opship::internal::Template<Body, __VA_ARGS__>::Declare(name)

// The same for `template <class T> void function(opship::Call&)` and the C++ types that follow. The op gets an
// attribute T, for specs such as "x: T".
#define OPSHIP_OP_TEMPLATE(name, function, ...) \
  OPSHIP_INTERNAL_TEMPLATE(OPSHIP_INTERNAL_NAME(__COUNTER__), name, function, __VA_ARGS__)

#ifndef OPSHIP_INTERNAL_LINKED
#include "opship/op_tensorflow.h"
#endif

#endif  // OPSHIP_OP_H_
