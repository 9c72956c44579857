// Turn a plain class into a TensorFlow resource whose state is checkpointed, exported and served:
//
//   class Total {
//    public:
//     void Add(opship::Call& call) { total_ += call.Scalar<float>("amount"); }
//     void Export(opship::Call& call) const { call.SetScalar("total", total_); }
//     void Import(opship::Call& call) { total_ = call.Scalar<float>("total"); }
//
//    private:
//     float total_ = 0;
//   };
//   OPSHIP_RESOURCE("Total", Total).State("total: float");
//   OPSHIP_METHOD("AddToTotal", &Total::Add).Input("amount: float");
//
// The class needs no lock: const methods run side by side, and any other runs alone. A constructor that takes an
// `opship::Call&` can read the resource's attributes. `opship.kernels.Resource` is the Python half.

#ifndef OPSHIP_RESOURCE_H_
#define OPSHIP_RESOURCE_H_

#include <map>
#include <memory>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "opship/op.h"
#include "tensorflow/core/framework/attr_value_util.h"
#include "tensorflow/core/framework/resource_handle.h"

namespace opship::internal {

template <class State>
State Construct([[maybe_unused]] Call& call) {
  if constexpr (std::is_constructible_v<State, Call&>) {
    return State(call);
  } else {
    return State();
  }
}

template <class State>
struct Instance {
  Instance(Call& call, std::string attributes) : attributes(std::move(attributes)), state(Construct<State>(call)) {}

  const std::string attributes;
  std::shared_mutex mutex;
  State state;
};

// What a handle counts references to.
template <class State>
struct Holder final : tensorflow::ResourceBase {
  explicit Holder(std::shared_ptr<Instance<State>> instance) : instance(std::move(instance)) {}
  std::string DebugString() const override { return "opship resource"; }

  const std::shared_ptr<Instance<State>> instance;
};

// The declared attributes of a handle op, as text: "size=16".
inline std::string DescribeAttributes(const Call& call) {
  const tensorflow::OpKernel& kernel = call.context()->op_kernel();
  const tensorflow::OpDef* op = nullptr;
  ThrowUnlessOk(tensorflow::OpRegistry::Global()->LookUpOpDef(kernel.type_string(), &op));
  std::string text;
  for (const auto& attribute : op->attr()) {
    const std::string name(attribute.name());
    const auto* value = tensorflow::AttrSlice(kernel.def()).Find(name);
    if (!value || name == "shared_name" || name == "keep_alive") continue;
    text += (text.empty() ? "" : ", ") + name + "=" + tensorflow::SummarizeAttrValue(*value);
  }
  return text;
}

// Names do not own their state, as they would in TensorFlow's resource manager, so nothing leaks. Each session has
// devices of its own, so a device's incarnation keeps two loads of one model apart.
template <class State>
std::shared_ptr<Instance<State>> FindOrCreate(Call& call, const std::string& name) {
  static std::mutex mutex;
  static auto& named = *new std::map<std::pair<uint64_t, std::string>, std::weak_ptr<Instance<State>>>;
  const std::string attributes = DescribeAttributes(call);
  const std::lock_guard lock(mutex);
  for (auto entry = named.begin(); entry != named.end();)
    entry = entry->second.expired() ? named.erase(entry) : ++entry;

  auto& entry = named[{call.context()->device()->attributes().incarnation(), name}];
  auto instance = entry.lock();
  if (!instance) entry = instance = std::make_shared<Instance<State>>(call, attributes);
  if (instance->attributes != attributes) {
    throw InvalidArgument("The resource '", name, "' exists with ", instance->attributes, ", but was asked for with ",
                          attributes, ". Use the same settings or another shared_name.");
  }
  return instance;
}

// A graph runs its handle op anew for the restore and for every prediction, so there `keep_alive` has the kernel hold
// the state between runs. Eager kernels are cached for good, so they must not.
template <class State>
class MakeHandle {
 public:
  void operator()(Call& call) {
    const std::lock_guard lock(mutex_);
    if (kept_.IsRefCounting()) return call.SetScalar("handle", kept_);
    const auto name = call.Attr<std::string>("shared_name");
    auto instance = name.empty() ? std::make_shared<Instance<State>>(call, "") : FindOrCreate<State>(call, name);
    const auto handle = tensorflow::ResourceHandle::MakeRefCountingHandle(new Holder<State>(std::move(instance)),
                                                                          call.context()->device()->name());
    if (call.Attr<bool>("keep_alive")) kept_ = handle;
    call.SetScalar("handle", handle);
  }

 private:
  std::mutex mutex_;
  tensorflow::ResourceHandle kept_;
};

template <class State>
Instance<State>& Lookup(const Call& call) {
  const auto& handle = call.Scalar<tensorflow::ResourceHandle>("handle");
  const auto* holder = dynamic_cast<const Holder<State>*>(handle.resource().get());
  if (!holder) throw InvalidArgument("handle belongs to another kind of resource than this op works on");
  return *holder->instance;
}

template <class State>
void RunLocked(void (State::*method)(Call&), Call& call) {
  auto& instance = Lookup<State>(call);
  const std::unique_lock lock(instance.mutex);
  (instance.state.*method)(call);
}

template <class State>
void RunLocked(void (State::*method)(Call&) const, Call& call) {
  auto& instance = Lookup<State>(call);
  const std::shared_lock lock(instance.mutex);
  (instance.state.*method)(call);
}

template <auto method>
struct Method {
  void operator()(Call& call) const { RunLocked(method, call); }
};

template <class State>
const char* Access(void (State::*)(Call&)) {
  return "write";
}
template <class State>
const char* Access(void (State::*)(Call&) const) {
  return "read";
}

template <auto method>
OpDeclaration DeclareMethod(const std::string& name) {
  OpDeclaration op(name, Kernel<Method<method>>::Create);
  return op.Input("handle: resource").Stateful().Note("access", Access(method));
}

// What OPSHIP_RESOURCE returns.
template <class Class>
class ResourceDeclaration {
 public:
  explicit ResourceDeclaration(const std::string& name)
      : handle_(name + "Handle", Kernel<MakeHandle<Class>>::Create),
        export_(DeclareMethod<&Class::Export>(name + "Export")),
        import_(DeclareMethod<&Class::Import>(name + "Import")) {
    handle_.Attr("shared_name: string = ''").Attr("keep_alive: bool = false");
    handle_.Output("handle: resource", Rank(0)).Stateful().Note("access", "read");
  }

  // A setting that is fixed when the resource is made.
  ResourceDeclaration& Attr(const std::string& spec) {
    handle_.Attr(spec);
    return *this;
  }
  // A tensor that Export sets and Import reads.
  ResourceDeclaration& State(const std::string& spec) {
    export_.Output(spec);
    import_.Input(spec);
    return *this;
  }

  void Register() const {
    for (const OpDeclaration* op : {&handle_, &export_, &import_}) op->Register();
  }

 private:
  OpDeclaration handle_, export_, import_;
};

}  // namespace opship::internal

// Declares the ops `name`Handle, `name`Export and `name`Import for `Class`. Chain .Attr() and .State() onto it.
#define OPSHIP_RESOURCE(name, Class) OPSHIP_INTERNAL_REGISTER = ::opship::internal::ResourceDeclaration<Class>(name)

// Declares the op `name`, which takes a handle and runs `void Class::method(opship::Call&)` under the resource's lock.
// Chain .Attr(), .Input() and .Output() onto it.
#define OPSHIP_METHOD(name, method) OPSHIP_INTERNAL_REGISTER = ::opship::internal::DeclareMethod<method>(name)

#endif  // OPSHIP_RESOURCE_H_
