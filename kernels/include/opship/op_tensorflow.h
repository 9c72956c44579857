// The half of op.h that needs TensorFlow's headers. It is not for authors: include op.h.

#ifndef OPSHIP_OP_TENSORFLOW_H_
#define OPSHIP_OP_TENSORFLOW_H_

#include <atomic>
#include <exception>
#include <mutex>
#include <new>

#include "opship/op.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/shape_inference.h"
#include "tensorflow/core/util/work_sharder.h"

// With OPSHIP_INTERNAL_LINKED this file is compiled by itself.
#ifdef OPSHIP_INTERNAL_LINKED
#define OPSHIP_INTERNAL_DEFINE
#else
#define OPSHIP_INTERNAL_DEFINE inline
#endif

namespace opship::internal {

template <class T>
struct Dtype<T, std::void_t<decltype(tensorflow::DataTypeToEnum<T>::value)>>
    : std::integral_constant<int, tensorflow::DataTypeToEnum<T>::value> {};

inline void ThrowUnlessOk(const absl::Status& status) {
  if (!status.ok()) throw Error(static_cast<Code>(status.code()), std::string(status.message()));
}

// An exception that reaches TensorFlow kills the process.
template <class Body>
absl::Status Guard(const Body& body) {
  try {
    body();
    return absl::OkStatus();
  } catch (const Error& error) {
    return absl::Status(static_cast<absl::StatusCode>(error.code), error.what());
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

// Tensors

OPSHIP_INTERNAL_DEFINE std::string DtypeName(int dtype) {
  return tensorflow::DataTypeString(static_cast<tensorflow::DataType>(dtype));
}
OPSHIP_INTERNAL_DEFINE void* DataOf(const tensorflow::Tensor& tensor) { return tensor.data(); }
OPSHIP_INTERNAL_DEFINE int64_t SizeOf(const tensorflow::Tensor& tensor) { return tensor.NumElements(); }
OPSHIP_INTERNAL_DEFINE Shape ShapeOf(const tensorflow::Tensor& tensor) {
  const auto sizes = tensor.shape().dim_sizes();
  return Shape(sizes.begin(), sizes.end());
}

inline void RequireDtype(const char* name, int wanted, int found) {
  if (found != wanted)
    throw InvalidArgument(name, " is used as ", DtypeName(wanted), ", but its dtype is ", DtypeName(found));
}

inline const tensorflow::Tensor& Find(Context* context, const char* name) {
  const tensorflow::Tensor* tensor = nullptr;
  ThrowUnlessOk(context->input(name, &tensor));
  return *tensor;
}

OPSHIP_INTERNAL_DEFINE int DtypeOfInput(Context* context, const char* name) { return Find(context, name).dtype(); }

OPSHIP_INTERNAL_DEFINE const tensorflow::Tensor& FindInput(Context* context, const char* name, int dtype, int rank) {
  const tensorflow::Tensor& tensor = Find(context, name);
  RequireDtype(name, dtype, tensor.dtype());
  if (rank >= 0 && tensor.dims() != rank) {
    throw InvalidArgument(name, " must have rank ", rank, ", found shape ", ShapeOf(tensor));
  }
  return tensor;
}

OPSHIP_INTERNAL_DEFINE std::vector<const tensorflow::Tensor*> FindInputs(Context* context, const char* name,
                                                                         int dtype) {
  int index = 0, end = 0;
  ThrowUnlessOk(context->op_kernel().InputRange(name, &index, &end));
  std::vector<const tensorflow::Tensor*> tensors;
  for (; index < end; ++index) {
    RequireDtype(name, dtype, context->input_dtype(index));
    tensors.push_back(&context->input(index));
  }
  return tensors;
}

OPSHIP_INTERNAL_DEFINE const tensorflow::Tensor& Allocate(Context* context, const char* name, const int64_t* position,
                                                          int dtype, const Shape& shape) {
  int index = 0, end = 0;
  ThrowUnlessOk(context->op_kernel().OutputRange(name, &index, &end));
  const int count = end - index;
  if (!position && count != 1) throw InvalidArgument(name, " must be one tensor, found a list");
  if (position && (*position < 0 || *position >= count)) {
    throw InvalidArgument(name, " has ", count, " tensors, and no ", *position);
  }
  index += position ? *position : 0;
  RequireDtype(name, dtype, context->expected_output_dtype(index));
  tensorflow::TensorShape checked_shape;
  ThrowUnlessOk(tensorflow::TensorShapeUtils::MakeShape(shape.data(), shape.size(), &checked_shape));
  tensorflow::Tensor* tensor = nullptr;
  ThrowUnlessOk(context->allocate_output(index, checked_shape, &tensor));
  return *tensor;
}

OPSHIP_INTERNAL_DEFINE void ParallelFor(Context* context, int64_t size, int64_t cycles,
                                        const std::function<void(int64_t, int64_t)>& work) {
  constexpr int64_t kCyclesWorthAThread = 100'000, kPiecesForEachThread = 16;
  if (size <= 0) return;
  const auto& pool = *context->device()->tensorflow_cpu_worker_threads();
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

// Attributes

template <class T>
T ReadAttr(Context* context, const char* name) {
  T value{};
  ThrowUnlessOk(tensorflow::GetNodeAttr(context->op_kernel().def(), name, &value));
  return value;
}

template <class T>
T ReadAttr(Graph& graph, const char* name) {
  T value{};
  ThrowUnlessOk(graph.GetAttr(name, &value));
  return value;
}

OPSHIP_INTERNAL_DEFINE int DtypeAttr(Context* context, const char* name) {
  return ReadAttr<tensorflow::DataType>(context, name);
}

// TensorFlow reads no other type that can be named without its headers.
#ifdef OPSHIP_INTERNAL_LINKED
#define OPSHIP_INTERNAL_ATTR(T)                                            \
  template T ReadAttr<T>(Context*, const char*);                           \
  template T ReadAttr<T>(Graph&, const char*);                             \
  template std::vector<T> ReadAttr<std::vector<T>>(Context*, const char*); \
  template std::vector<T> ReadAttr<std::vector<T>>(Graph&, const char*)
OPSHIP_INTERNAL_ATTR(int64_t);
OPSHIP_INTERNAL_ATTR(int32_t);
OPSHIP_INTERNAL_ATTR(float);
OPSHIP_INTERNAL_ATTR(bool);
OPSHIP_INTERNAL_ATTR(std::string);
OPSHIP_INTERNAL_ATTR(String);
#endif

// Shapes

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

OPSHIP_INTERNAL_DEFINE Shape InputShape(Graph& graph, const char* name, int64_t position) {
  const auto handle = LikeInput{name}.All(graph).at(position);
  if (!graph.RankKnown(handle)) throw UnknownRank();
  Shape shape;
  for (int i = 0; i < graph.Rank(handle); ++i) shape.push_back(graph.Value(graph.Dim(handle, i)));
  return shape;
}

OPSHIP_INTERNAL_DEFINE void SetOutputShape(Graph& graph, const char* name, int64_t position, const Shape& shape) {
  std::vector<tensorflow::shape_inference::DimensionHandle> sizes;
  for (const int64_t size : shape) sizes.push_back(size < 0 ? graph.UnknownDim() : graph.MakeDim(size));
  ShapeHandles handles;
  ThrowUnlessOk(graph.output(name, &handles));
  handles.at(position) = graph.MakeShape(sizes);
  ThrowUnlessOk(graph.set_output(name, handles));
}

inline void SetShapes(Graph& graph, const std::string& output, const ShapeRule& rule) {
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

// Registration

// What opship's build learns of this library's ops beyond their definitions: an op, a key and a value on each line.
__attribute__((visibility("hidden"))) inline std::string& Notes() {
  static std::string notes;
  return notes;
}
extern "C" __attribute__((visibility("default"), used)) inline const char* opship_notes() { return Notes().c_str(); }

class GuardedKernel : public tensorflow::OpKernel {
 public:
  GuardedKernel(tensorflow::OpKernelConstruction* node, KernelBody body) : OpKernel(node), body_(std::move(body)) {}

  void Compute(Context* context) override {
    context->SetStatus(Guard([&] {
      Call call(context);
      body_(call);
      for (int i = 0; i < context->num_outputs() && context->status().ok(); ++i) {
        if (!context->mutable_output(i)) throw MakeError(Code::kInternal, "Output ", i, " was never set");
      }
    }));
  }

 private:
  KernelBody body_;
};

struct KernelFactory : tensorflow::kernel_factory::OpKernelFactory {
  explicit KernelFactory(OpDeclaration::Factory factory) : factory(factory) {}
  tensorflow::OpKernel* Create(tensorflow::OpKernelConstruction* node) override {
    return new GuardedKernel(node, factory());
  }

  OpDeclaration::Factory factory;
};

struct OpDeclaration::Parts {
  std::string name;
  Factory factory;
  tensorflow::OpDefBuilder builder;
  std::string notes = {};
  std::vector<std::pair<std::string, ShapeRule>> shapes = {};
  std::function<void(Shapes&)> shape_function = {};
};

OPSHIP_INTERNAL_DEFINE OpDeclaration::OpDeclaration(const std::string& name, Factory factory)
    : parts_(new Parts{name, factory, tensorflow::OpDefBuilder(name)}) {}
OPSHIP_INTERNAL_DEFINE OpDeclaration::OpDeclaration(const OpDeclaration& other) : parts_(new Parts(*other.parts_)) {}
OPSHIP_INTERNAL_DEFINE OpDeclaration::~OpDeclaration() { delete parts_; }
OPSHIP_INTERNAL_DEFINE OpDeclaration& OpDeclaration::operator=(const OpDeclaration& other) {
  *parts_ = *other.parts_;
  return *this;
}

OPSHIP_INTERNAL_DEFINE OpDeclaration& OpDeclaration::Attr(const std::string& spec) {
  parts_->builder.Attr(spec);
  return *this;
}

OPSHIP_INTERNAL_DEFINE OpDeclaration& OpDeclaration::Input(const std::string& spec) {
  parts_->builder.Input(spec);
  return *this;
}

OPSHIP_INTERNAL_DEFINE OpDeclaration& OpDeclaration::Output(const std::string& spec, ShapeRule shape) {
  parts_->builder.Output(spec);
  std::string name;
  std::istringstream(spec.substr(0, spec.find(':'))) >> name;
  parts_->shapes.emplace_back(name, std::move(shape));
  return *this;
}

OPSHIP_INTERNAL_DEFINE OpDeclaration& OpDeclaration::Stateful() {
  parts_->builder.SetIsStateful();
  return *this;
}

OPSHIP_INTERNAL_DEFINE OpDeclaration& OpDeclaration::ShapeFunction(std::function<void(Shapes&)> function) {
  parts_->shape_function = std::move(function);
  return *this;
}

OPSHIP_INTERNAL_DEFINE OpDeclaration& OpDeclaration::Note(const std::string& key, const std::string& value) {
  parts_->notes += parts_->name + " " + key + " " + value + "\n";
  return *this;
}

OPSHIP_INTERNAL_DEFINE void OpDeclaration::Register() const {
  Notes() += parts_->notes;
  tensorflow::OpDefBuilder builder = parts_->builder;
  builder.SetShapeFn([rules = parts_->shapes, function = parts_->shape_function](Graph* graph) {
    return Guard([&] {
      for (const auto& [name, rule] : rules) SetShapes(*graph, name, rule);
      try {
        if (Shapes shapes(*graph); function) function(shapes);
      } catch (const UnknownRank&) {
      }
    });
  });
  tensorflow::OpRegistry::Global()->Register([builder](auto* data) { return builder.Finalize(data); });
  const auto* on_cpu = tensorflow::KernelDefBuilder(parts_->name.c_str()).Device(tensorflow::DEVICE_CPU).Build();
  tensorflow::kernel_factory::OpKernelRegistrar(on_cpu, parts_->name, std::make_unique<KernelFactory>(parts_->factory));
}

}  // namespace opship::internal

namespace opship {

OPSHIP_INTERNAL_DEFINE ShapeRule AnyShape() {
  return [](auto& graph) { return graph.UnknownShape(); };
}
OPSHIP_INTERNAL_DEFINE ShapeRule Rank(int rank) {
  return [rank](auto& graph) { return graph.UnknownShapeOfRank(rank); };
}
OPSHIP_INTERNAL_DEFINE ShapeRule Like(const std::string& input) { return internal::LikeInput{input}; }

}  // namespace opship

#endif  // OPSHIP_OP_TENSORFLOW_H_
