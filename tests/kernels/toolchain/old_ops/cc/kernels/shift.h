#ifndef OLD_SHIFT_H_
#define OLD_SHIFT_H_

#include "tensorflow/core/public/version.h"
#if TF_MAJOR_VERSION >= 2 && TF_MINOR_VERSION >= 16
#include "unsupported/Eigen/CXX11/Tensor"
#else
#error The version macros are missing.
#endif

#include "tensorflow/core/framework/op_kernel.h"
#include "tensorflow/core/framework/resource_mgr.h"

struct Tally : tensorflow::ResourceBase {
  std::string DebugString() override { return "Tally"; }
  void Add() EXCLUSIVE_LOCKS_REQUIRED(mu) { ++count; }

  tensorflow::mutex mu;
  int count GUARDED_BY(mu) = 0;
};

#endif
