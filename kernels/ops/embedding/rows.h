#ifndef OPSHIP_OPS_EMBEDDING_ROWS_H_
#define OPSHIP_OPS_EMBEDDING_ROWS_H_

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <memory>

#include "../memory.h"
#include "opship/op.h"
#include "tensorflow/core/common_runtime/dma_helper.h"

namespace opship::builtin {

// Memory that starts at zero, takes no room until it is written, and grows without being copied.
class Mapping {
 public:
  Mapping() = default;
  Mapping(const Mapping&) = delete;
  ~Mapping() {
    if (data_) munmap(data_, bytes_);
  }

  char* data() const { return static_cast<char*>(data_); }

  void Reserve(int64_t bytes) {
    static const int64_t most = MemoryLimitInBytes();
    if (bytes <= bytes_) return;
    if (bytes > most) throw ResourceExhausted("The table needs ", bytes, " bytes, and this machine has ", most);
    bytes = std::max(bytes, std::min(bytes_ + bytes_ / 2, most));
    void* data = data_ ? mremap(data_, bytes_, bytes, MREMAP_MAYMOVE)
                       : mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED) throw std::bad_alloc();
    data_ = data, bytes_ = bytes;
    if (bytes >= 8 << 20) madvise(data, bytes, MADV_HUGEPAGE);
  }

 private:
  void* data_ = nullptr;
  int64_t bytes_ = 0;
};

// A matrix that grows by rows. It shares its memory with the tensors that save and restore it, so that a table which
// fills most of a machine can be saved and loaded. Whichever side holds such a tensor never sees it change.
template <class T>
class Rows {
 public:
  explicit Rows(int64_t width = 0) : width_(width) {}

  int64_t width() const { return width_; }
  const T* operator[](int64_t row) const { return data_ + row * width_; }
  // Only for rows that `Prepare` has made ready.
  T* Mutable(int64_t row) { return data_ + row * width_; }

  // Makes `capacity` rows writable, and keeps the first `size`.
  void Prepare(int64_t size, int64_t capacity) {
    const int64_t row_bytes = width_ * sizeof(T);
    if (own_.use_count() == 1) {
      own_->Reserve(capacity * row_bytes);
    } else {
      auto fresh = std::make_shared<Mapping>();
      fresh->Reserve(capacity * row_bytes);
      if (data_) MoveInto(fresh->data(), size * row_bytes);
      own_ = std::move(fresh), imported_ = tensorflow::Tensor();
    }
    data_ = reinterpret_cast<T*>(own_->data());
  }

  void Export(Call& call, const char* name, const Shape& shape) const {
    const tensorflow::TensorShape checked(shape);
    if (checked.num_elements() == 0) return static_cast<void>(call.Output<T>(name, shape));
    tensorflow::Tensor tensor;
    if (own_) {
      tensorflow::core::RefCountPtr<tensorflow::TensorBuffer> view(new View(own_, checked.num_elements() * sizeof(T)));
      tensor = tensorflow::Tensor(tensorflow::DataTypeToEnum<T>::value, checked, view.get());
    } else if (!tensor.CopyFrom(imported_, checked)) {
      throw FailedPrecondition("The table's ", name, " do not have the shape ", shape);
    }
    internal::ThrowUnlessOk(call.context()->set_output(name, tensor));
  }

  static Rows Import(Call& call, const char* name, int64_t size, int64_t width) {
    const tensorflow::Tensor* tensor = nullptr;
    internal::ThrowUnlessOk(call.context()->input(name, &tensor));
    Rows rows(width);
    if (tensor->NumElements() == 0) return rows;
    rows.imported_ = *tensor, rows.data_ = static_cast<T*>(tensor->data());
    PreferHugePages(rows.data_, size * width);
    // Memory that TensorFlow has only borrowed, as from NumPy, could change under the table.
    if (!tensorflow::DMAHelper::buffer(&rows.imported_)->root_buffer()->OwnsMemory()) rows.Prepare(size, size);
    return rows;
  }

 private:
  class View final : public tensorflow::TensorBuffer {
   public:
    View(std::shared_ptr<Mapping> mapping, size_t bytes)
        : TensorBuffer(mapping->data()), mapping_(std::move(mapping)), bytes_(bytes) {}
    size_t size() const override { return bytes_; }
    TensorBuffer* root_buffer() override { return this; }
    void FillAllocationDescription(tensorflow::AllocationDescription*) const override {}
    // Otherwise an op could write its result over its input.
    bool OwnsMemory() const override { return false; }

   private:
    const std::shared_ptr<Mapping> mapping_;
    const size_t bytes_;
  };

  // An imported tensor that nobody else holds gives its pages back as they are copied.
  void MoveInto(char* target, int64_t bytes) {
    constexpr int64_t kPiece = 8 << 20, kLargestPage = 64 << 10;
    char* source = reinterpret_cast<char*>(data_);
    const bool is_spent = !own_ && imported_.RefCountIsOne();
    const int64_t head = std::min<int64_t>(bytes, -reinterpret_cast<uintptr_t>(source) % kLargestPage);
    if (head) std::memcpy(target, source, head);
    for (int64_t at = head; at < bytes; at += kPiece) {
      std::memcpy(target + at, source + at, std::min(kPiece, bytes - at));
      if (is_spent && at + kPiece <= bytes) madvise(source + at, kPiece, MADV_DONTNEED);
    }
  }

  int64_t width_;
  T* data_ = nullptr;
  std::shared_ptr<Mapping> own_;
  tensorflow::Tensor imported_;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_ROWS_H_
