#ifndef OPSHIP_OPS_BUFFER_BUFFER_H_
#define OPSHIP_OPS_BUFFER_BUFFER_H_

#include <algorithm>
#include <cstdlib>
#include <memory>

#include "../memory.h"
#include "opship/resource.h"

namespace opship::builtin {

class Buffer {
 public:
  explicit Buffer(Call& call) : size_(call.Attr<int64_t>("size")) {
    static const int64_t most = MemoryLimitInBytes() / sizeof(float);
    if (size_ < 1) throw InvalidArgument("A buffer's size must be at least 1, found ", size_);
    if (size_ > most) throw ResourceExhausted("This machine's memory holds ", most, " floats, but size is ", size_);
    values_.reset(static_cast<float*>(std::calloc(size_, sizeof(float))));
    if (!values_) throw ResourceExhausted("There is not enough free memory for a buffer of ", size_, " floats");
    PreferHugePages(values_.get(), size_);
  }

  void Read(Call& call) const { call.InputIs<int32_t>("indices") ? Gather<int32_t>(call) : Gather<int64_t>(call); }
  void Write(Call& call) { call.InputIs<int32_t>("indices") ? Scatter<int32_t>(call) : Scatter<int64_t>(call); }
  void Close(Call&) { values_.reset(); }

  void Export(Call& call) const {
    const float* values = OpenValues();
    std::copy_n(values, size_, LargeOutput<float>(call, "values", {size_}).begin());
  }

  void Import(Call& call) {
    const auto values = call.Input<float>("values", /*rank=*/1);
    if (values.size() != size_) throw InvalidArgument("The buffer holds ", size_, " values, but got ", values.size());
    std::copy(values.begin(), values.end(), OpenValues());
  }

 private:
  template <class Index>
  void Gather(Call& call) const {
    const float* stored = OpenValues();
    const auto indices = call.Input<Index>("indices");
    const auto values = LargeOutput<float>(call, "values", indices.shape());
    call.ParallelFor(indices.size(), /*cycles=*/4, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) values[i] = stored[Checked(indices[i], i)];
    });
  }

  template <class Index>
  void Scatter(Call& call) {
    float* stored = OpenValues();
    const auto indices = call.Input<Index>("indices");
    const auto values = call.Input<float>("values");
    if (values.shape() != indices.shape()) {
      throw InvalidArgument("values must have the shape of indices, ", indices.shape(), ", found ", values.shape());
    }
    // All are checked first, so that a refused write changes nothing. One thread writes, so that the last repeat wins.
    for (int64_t i = 0; i < indices.size(); ++i) Checked(indices[i], i);
    for (int64_t i = 0; i < indices.size(); ++i) stored[indices[i]] = values[i];
  }

  int64_t Checked(int64_t index, int64_t position) const {
    if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size_)) RefuseIndex(index, position);
    return index;
  }

  [[noreturn, gnu::noinline]] void RefuseIndex(int64_t index, int64_t position) const {
    throw InvalidArgument("indices must be in [0, ", size_, "), found ", index, " at flat index ", position);
  }

  float* OpenValues() const {
    if (!values_) throw FailedPrecondition("The buffer is closed. Make a new one.");
    return values_.get();
  }

  int64_t size_;
  std::unique_ptr<float, void (*)(void*)> values_{nullptr, std::free};
};

OPSHIP_RESOURCE("Opship>Buffer", Buffer).Attr("size: int").State("values: float");
OPSHIP_METHOD("Opship>UseExpensiveResource", &Buffer::Read)
    .Attr("Tindices: {int32, int64} = DT_INT64")
    .Input("indices: Tindices")
    .Output("values: float", Like("indices"));
OPSHIP_METHOD("Opship>WriteBuffer", &Buffer::Write)
    .Attr("Tindices: {int32, int64} = DT_INT64")
    .Input("indices: Tindices")
    .Input("values: float");
OPSHIP_METHOD("Opship>CloseBuffer", &Buffer::Close);

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_BUFFER_BUFFER_H_
