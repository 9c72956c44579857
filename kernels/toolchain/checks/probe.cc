// Loads an op library as TensorFlow does and reports what it registers. Asking the registries directly takes a
// fraction of the time that importing TensorFlow does, and shows what Python cannot see, such as shape functions.

#include <dlfcn.h>

#include <initializer_list>
#include <string>
#include <vector>

#include "tensorflow/core/framework/attr_value_util.h"
#include "tensorflow/core/framework/kernel_def.pb.h"
#include "tensorflow/core/framework/op.h"
#include "tensorflow/core/framework/op_kernel.h"

namespace {

using tensorflow::OpDef;
using tensorflow::OpRegistry;

std::string report;

// Fields and records end with the ASCII separators, which no name or message contains.
void Report(std::initializer_list<std::string> fields) {
  for (const std::string& field : fields) report.append(field).push_back('\x1f');
  report.back() = '\x1e';
}

std::string Describe(const OpDef::ArgDef& argument) {
  std::string type = argument.type_attr() + argument.type_list_attr();
  if (type.empty()) type = tensorflow::DataTypeString(argument.type());
  if (!argument.number_attr().empty()) type = argument.number_attr() + " * " + type;
  return argument.name() + ": " + (argument.is_ref() ? "Ref(" + type + ")" : type);
}

std::string Describe(const OpDef::AttrDef& attribute) {
  std::string text = attribute.name() + ": " + attribute.type();
  if (attribute.has_allowed_values()) text += " in " + tensorflow::SummarizeAttrValue(attribute.allowed_values());
  if (attribute.has_minimum()) text += " >= " + std::to_string(attribute.minimum());
  if (attribute.has_default_value()) text += " = " + tensorflow::SummarizeAttrValue(attribute.default_value());
  return text;
}

void ReportOp(const std::string& name) {
  const tensorflow::OpRegistrationData* data = nullptr;
  if (!OpRegistry::Global()->LookUp(name, &data).ok()) return;
  Report({"op", name, data->op_def.is_stateful() ? "1" : "", data->shape_inference_fn ? "1" : ""});
  for (const auto& input : data->op_def.input_arg()) Report({"inputs", name, Describe(input)});
  for (const auto& output : data->op_def.output_arg()) Report({"outputs", name, Describe(output)});
  for (const auto& attribute : data->op_def.attr()) Report({"attributes", name, Describe(attribute)});
}

void ReportKernels(const char* kind) {
  const tensorflow::KernelList kernels = tensorflow::GetAllRegisteredKernels();
  for (const auto& kernel : kernels.kernel()) {
    std::string constraints = kernel.label() + " priority " + std::to_string(kernel.priority());
    for (const auto& constraint : kernel.constraint()) {
      constraints += " " + constraint.name() + tensorflow::SummarizeAttrValue(constraint.allowed_values());
    }
    Report({kind, kernel.op(), kernel.device_type(), constraints});
  }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const char* opship_probe(const char* path) {
  OpRegistry* registry = OpRegistry::Global();
  std::vector<OpDef> known;
  registry->GetRegisteredOps(&known);
  for (const OpDef& op : known) Report({"op_before", op.name()});
  ReportKernels("kernel_before");

  std::vector<std::string> added;
  const auto watch = [&added](const absl::Status& status, const OpDef& op) {
    if (status.ok()) {
      added.push_back(op.name());
    } else {
      Report({absl::IsAlreadyExists(status) ? "repeated" : "invalid", op.name(), std::string(status.message())});
    }
    return absl::OkStatus();
  };
  registry->SetWatcher(watch).IgnoreError();
  registry->DeferRegistrations();
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    Report({"unloadable", dlerror()});
  } else if (void* notes = dlsym(library, "opship_notes")) {
    Report({"notes", reinterpret_cast<const char* (*)()>(notes)()});
  }
  registry->ProcessRegistrations().IgnoreError();
  registry->SetWatcher(nullptr).IgnoreError();

  for (const std::string& name : added) ReportOp(name);
  ReportKernels("kernel");
  return report.c_str();
}
