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

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <exception>
#include <functional>
#include <mutex>
#include <new>
#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/work_sharder.h"

namespace opship {

using Shape = std::vector<int64_t>;
// An element of a `string` tensor. It converts to and from std::string.
using String = tensorflow::tstring;

namespace internal {

class Error : public std::runtime_error {
 public:
  Error(absl::StatusCode code, const std::string& message) : std::runtime_error(message), code(code) {}
  absl::StatusCode code;
};

inline std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  stream << '[';
  for (size_t i = 0; i < shape.size(); ++i) stream << (i ? ", " : "") << shape[i];
  return stream << ']';
}

template <class... Parts>
Error MakeError(absl::StatusCode code, const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  return Error(code, message.str());
}

inline void ThrowUnlessOk(const absl::Status& status) {
  if (!status.ok()) throw Error(status.code(), std::string(status.message()));
}

}  // namespace internal

// Exceptions that reach Python as the `tf.errors` class of the same name. The parts, shapes too, are joined as text.
template <class... Parts>
[[nodiscard]] auto InvalidArgument(const Parts&... parts) {
  return internal::MakeError(absl::StatusCode::kInvalidArgument, parts...);
}
template <class... Parts>
[[nodiscard]] auto FailedPrecondition(const Parts&... parts) {
  return internal::MakeError(absl::StatusCode::kFailedPrecondition, parts...);
}
template <class... Parts>
[[nodiscard]] auto ResourceExhausted(const Parts&... parts) {
  return internal::MakeError(absl::StatusCode::kResourceExhausted, parts...);
}

// A tensor's values in row-major order. It is a view, valid until the op returns; indexing is not checked.
template <class T>
class Array {
 public:
  explicit Array(const tensorflow::Tensor& tensor)
      : tensor_(&tensor), data_(static_cast<T*>(tensor.data())), size_(tensor.NumElements()) {}

  T* data() const { return data_; }
  T* begin() const { return data_; }
  T* end() const { return data_ + size_; }
  T& operator[](int64_t index) const { return data_[index]; }
  int64_t size() const { return size_; }
  Shape shape() const {
    const auto sizes = tensor_->shape().dim_sizes();
    return Shape(sizes.begin(), sizes.end());
  }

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
    const tensorflow::Tensor& tensor = Find(name);
    RequireDtype<T>(name, tensor.dtype());
    return Array<const T>(tensor);
  }

  template <class T>
  Array<const T> Input(const char* name, int rank) const {
    const auto input = Input<T>(name);
    if (Find(name).dims() != rank)
      throw InvalidArgument(name, " must have rank ", rank, ", found shape ", input.shape());
    return input;
  }

  template <class T>
  const T& Scalar(const char* name) const {
    return Input<T>(name, 0)[0];
  }

  // For an input that is declared as a list: "parts: N * float".
  template <class T>
  std::vector<Array<const T>> Inputs(const char* name) const {
    int index = 0, end = 0;
    internal::ThrowUnlessOk(context_->op_kernel().InputRange(name, &index, &end));
    std::vector<Array<const T>> inputs;
    for (; index < end; ++index) {
      RequireDtype<T>(name, context_->input_dtype(index));
      inputs.emplace_back(context_->input(index));
    }
    return inputs;
  }

  // For an input that is declared with a choice of dtypes.
  template <class T>
  bool InputIs(const char* name) const {
    return Find(name).dtype() == tensorflow::DataTypeToEnum<T>::value;
  }

  // `int` is read as int64_t, `string` as std::string, and a list as a std::vector.
  template <class T>
  T Attr(const char* name) const {
    T value{};
    internal::ThrowUnlessOk(tensorflow::GetNodeAttr(context_->op_kernel().def(), name, &value));
    return value;
  }

  // Allocates an output. Its values start undefined, so write them all.
  template <class T>
  Array<T> Output(const char* name, const Shape& shape) {
    if (OutputRange(name).second != 1) throw InvalidArgument(name, " must be one tensor, found a list");
    return Output<T>(name, 0, shape);
  }

  // The same for one tensor of an output that is declared as a list.
  template <class T>
  Array<T> Output(const char* name, int64_t position, const Shape& shape) {
    const auto [first, count] = OutputRange(name);
    if (position < 0 || position >= count) throw InvalidArgument(name, " has ", count, " tensors, and no ", position);
    const int index = first + position;
    RequireDtype<T>(name, context_->expected_output_dtype(index));
    tensorflow::TensorShape checked_shape;
    internal::ThrowUnlessOk(tensorflow::TensorShapeUtils::MakeShape(shape.data(), shape.size(), &checked_shape));
    tensorflow::Tensor* tensor = nullptr;
    internal::ThrowUnlessOk(context_->allocate_output(index, checked_shape, &tensor));
    return Array<T>(*tensor);
  }

  template <class T>
  void SetScalar(const char* name, const T& value) {
    Output<T>(name, {})[0] = value;
  }

  // Splits [0, size) into ranges and runs `work(begin, end)` on TensorFlow's thread pool. Small jobs, judged by
  // `cycles` per item, stay on this thread. If several ranges throw, the lowest one's exception is rethrown.
  void ParallelFor(int64_t size, int64_t cycles, const std::function<void(int64_t, int64_t)>& work) const {
    constexpr int64_t kCyclesWorthAThread = 100'000, kPiecesForEachThread = 16;
    if (size <= 0) return;
    const auto& pool = *context_->device()->tensorflow_cpu_worker_threads();
    const auto threads =
        static_cast<int64_t>(std::min<double>(pool.num_threads, 1.0 * size * cycles / kCyclesWorthAThread));
    if (threads < 2) return work(0, size);

    const int64_t piece = (size - 1) / (threads * kPiecesForEachThread) + 1;
    std::atomic<int64_t> next = 0;
    std::mutex mutex;
    std::exception_ptr failure;
    int64_t failed_at = size;
    // Given no more shards than threads, TensorFlow runs one here, so work begins while the others are still waking.
    tensorflow::Shard(threads, pool.workers, threads, 100 * kCyclesWorthAThread, [&](int64_t, int64_t) {
      for (int64_t begin; (begin = next.fetch_add(piece)) < size;) {
        try {
          work(begin, std::min(begin + piece, size));
        } catch (...) {
          const std::lock_guard lock(mutex);
          if (begin < failed_at) {
            failed_at = begin;
            failure = std::current_exception();
          }
        }
      }
    });
    if (failure) std::rethrow_exception(failure);
  }

  // The way to the rest of TensorFlow's API, which changes between its releases.
  tensorflow::OpKernelContext* context() const { return context_; }

 private:
  const tensorflow::Tensor& Find(const char* name) const {
    const tensorflow::Tensor* tensor = nullptr;
    internal::ThrowUnlessOk(context_->input(name, &tensor));
    return *tensor;
  }

  std::pair<int, int> OutputRange(const char* name) const {
    int first = 0, end = 0;
    internal::ThrowUnlessOk(context_->op_kernel().OutputRange(name, &first, &end));
    return {first, end - first};
  }

  template <class T>
  static void RequireDtype(const char* name, tensorflow::DataType found) {
    constexpr tensorflow::DataType wanted = tensorflow::DataTypeToEnum<T>::value;
    if (found == wanted) return;
    throw InvalidArgument(name, " is used as ", tensorflow::DataTypeString(wanted), ", but its dtype is ",
                          tensorflow::DataTypeString(found));
  }

  tensorflow::OpKernelContext* context_;
};

// What a graph knows of an output's shape before the op runs.
using ShapeRule =
    std::function<tensorflow::shape_inference::ShapeHandle(tensorflow::shape_inference::InferenceContext&)>;

inline ShapeRule AnyShape() {
  return [](auto& graph) { return graph.UnknownShape(); };
}
inline ShapeRule Rank(int rank) {
  return [rank](auto& graph) { return graph.UnknownShapeOfRank(rank); };
}

namespace internal {

using Graph = tensorflow::shape_inference::InferenceContext;
using ShapeHandles = std::vector<tensorflow::shape_inference::ShapeHandle>;

struct LikeInput {
  ShapeHandles All(Graph& graph) const {
    ShapeHandles shapes;
    ThrowUnlessOk(graph.input(name, &shapes));
    return shapes;
  }
  auto operator()(Graph& graph) const { return All(graph).at(0); }

  std::string name;
};

struct UnknownRank {};

}  // namespace internal

// For a list that is like a list, each tensor has the shape of its counterpart.
inline ShapeRule Like(const std::string& input) { return internal::LikeInput{input}; }

// What a shape function works on. A size that the graph does not know is -1. Asking for an input whose rank it does not
// know ends the function, and the outputs that were not yet set keep the shapes of their declarations.
class Shapes {
 public:
  explicit Shapes(internal::Graph& graph) : graph_(graph) {}

  Shape Input(const char* name, int64_t position = 0) const {
    const auto handle = internal::LikeInput{name}.All(graph_).at(position);
    if (!graph_.RankKnown(handle)) throw internal::UnknownRank();
    Shape shape;
    for (int i = 0; i < graph_.Rank(handle); ++i) shape.push_back(graph_.Value(graph_.Dim(handle, i)));
    return shape;
  }

  template <class T>
  T Attr(const char* name) const {
    T value{};
    internal::ThrowUnlessOk(graph_.GetAttr(name, &value));
    return value;
  }

  void Output(const char* name, const Shape& shape) { Output(name, 0, shape); }
  void Output(const char* name, int64_t position, const Shape& shape) {
    std::vector<tensorflow::shape_inference::DimensionHandle> sizes;
    for (const int64_t size : shape) sizes.push_back(size < 0 ? graph_.UnknownDim() : graph_.MakeDim(size));
    internal::ShapeHandles handles;
    internal::ThrowUnlessOk(graph_.output(name, &handles));
    handles.at(position) = graph_.MakeShape(sizes);
    internal::ThrowUnlessOk(graph_.set_output(name, handles));
  }

 private:
  internal::Graph& graph_;
};

namespace internal {

// What opship's build learns of this library's ops beyond their definitions: an op, a key and a value on each line.
__attribute__((visibility("hidden"))) inline std::string& Notes() {
  static std::string notes;
  return notes;
}
extern "C" __attribute__((visibility("default"), used)) inline const char* opship_notes() { return Notes().c_str(); }

// An exception that reaches TensorFlow kills the process.
template <class Body>
absl::Status Guard(const Body& body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const Error& error) {
    return absl::Status(error.code, error.what());
  } catch (const std::bad_alloc&) {
    return absl::Status(absl::StatusCode::kResourceExhausted, "The op ran out of memory");
  } catch (const std::logic_error& error) {
    return absl::Status(absl::StatusCode::kInvalidArgument, error.what());
  } catch (const std::exception& error) {
    return absl::Status(absl::StatusCode::kInternal, error.what());
  } catch (...) {
    return absl::Status(absl::StatusCode::kInternal, "The op threw something that is not a std::exception");
  }
}

// `Body` is called with each Call, and lives as long as the node's kernel.
template <class Body>
class Kernel : public tensorflow::OpKernel {
 public:
  using OpKernel::OpKernel;
  static tensorflow::OpKernel* Create(tensorflow::OpKernelConstruction* node) { return new Kernel(node); }

  void Compute(tensorflow::OpKernelContext* context) override {
    context->SetStatus(Guard([&] {
      Call call(context);
      body_(call);
      for (int i = 0; i < context->num_outputs() && context->status().ok(); ++i) {
        if (!context->mutable_output(i)) throw MakeError(absl::StatusCode::kInternal, "Output ", i, " was never set");
      }
    }));
  }

 private:
  Body body_;
};

template <void (*function)(Call&)>
struct Function {
  void operator()(Call& call) const { function(call); }
};

// What OPSHIP_OP and OPSHIP_METHOD return. Specs are TensorFlow's: "values: float", "size: int >= 1".
class OpDeclaration {
 public:
  using Factory = tensorflow::OpKernel* (*)(tensorflow::OpKernelConstruction*);
  OpDeclaration(const std::string& name, Factory factory) : name_(name), factory_(factory), builder_(name) {}

  OpDeclaration& Attr(const std::string& spec) {
    builder_.Attr(spec);
    return *this;
  }
  OpDeclaration& Input(const std::string& spec) {
    builder_.Input(spec);
    return *this;
  }
  OpDeclaration& Output(const std::string& spec, ShapeRule shape = AnyShape()) {
    builder_.Output(spec);
    std::string name;
    std::istringstream(spec.substr(0, spec.find(':'))) >> name;
    shapes_.emplace_back(name, std::move(shape));
    return *this;
  }
  // Keeps TensorFlow from folding, merging or dropping calls.
  OpDeclaration& Stateful() {
    builder_.SetIsStateful();
    return *this;
  }
  // For shapes that `Like` and `Rank` cannot say. It may throw, to refuse a graph while it is being built.
  OpDeclaration& ShapeFunction(std::function<void(Shapes&)> function) {
    shape_function_ = std::move(function);
    return *this;
  }
  // Names the op that computes this one's gradient. Each input of that op is named after an input or an output `y` of
  // this one, or is `dy`, the gradient for `y`. Each of its outputs is `dx`, the gradient for the input `x`.
  OpDeclaration& Gradient(const std::string& op) { return Note("gradient", op); }

  OpDeclaration& Note(const std::string& key, const std::string& value) {
    notes_ += name_ + " " + key + " " + value + "\n";
    return *this;
  }

  void Register() const {
    Notes() += notes_;
    tensorflow::OpDefBuilder builder = builder_;
    builder.SetShapeFn([rules = shapes_, function = shape_function_](Graph* graph) {
      return Guard([&] {
        for (const auto& [name, rule] : rules) SetShapes(*graph, name, rule);
        try {
          if (Shapes shapes(*graph); function) function(shapes);
        } catch (const UnknownRank&) {
        }
      });
    });
    tensorflow::OpRegistry::Global()->Register([builder](auto* data) { return builder.Finalize(data); });
    const auto* on_cpu = tensorflow::KernelDefBuilder(name_.c_str()).Device(tensorflow::DEVICE_CPU).Build();
    tensorflow::kernel_factory::OpKernelRegistrar(on_cpu, name_, factory_);
  }

 private:
  static void SetShapes(Graph& graph, const std::string& output, const ShapeRule& rule) {
    ShapeHandles shapes;
    ThrowUnlessOk(graph.output(output, &shapes));
    const auto* like = rule.target<LikeInput>();
    if (like && like->All(graph).size() == shapes.size()) {
      shapes = like->All(graph);
    } else {
      for (auto& shape : shapes) shape = rule(graph);
    }
    ThrowUnlessOk(graph.set_output(output, shapes));
  }

  std::string name_, notes_;
  Factory factory_;
  tensorflow::OpDefBuilder builder_;
  std::vector<std::pair<std::string, ShapeRule>> shapes_;
  std::function<void(Shapes&)> shape_function_;
};

// Runs `Body::Run<T>` for the one of `Types` that the attribute T names.
template <class Body, class... Types>
struct Template {
  void operator()(Call& call) const {
    const auto dtype = call.Attr<tensorflow::DataType>("T");
    ((dtype == tensorflow::DataTypeToEnum<Types>::value ? Body::template Run<Types>(call) : void()), ...);
  }

  static OpDeclaration Declare(const std::string& name) {
    std::string choices;
    ((choices += ", " + tensorflow::DataTypeString(tensorflow::DataTypeToEnum<Types>::value)), ...);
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

#endif  // OPSHIP_OP_H_
