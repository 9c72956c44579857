// The files of a stored table. Each is named by its content, and never changes.

#ifndef OPSHIP_OPS_EMBEDDING_STORED_FILES_H_
#define OPSHIP_OPS_EMBEDDING_STORED_FILES_H_

#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <iomanip>
#include <memory>
#include <sstream>
#include <string>

#include "../mixed.h"
#include "opship/op.h"
#include "tensorflow/core/platform/env.h"

namespace opship::builtin {

// A hash of a file's content. It is never 0, which stands for no file.
using FileId = uint64_t;
inline constexpr int64_t kIdBytes = 16;

inline std::string Hexadecimal(FileId id) {
  std::ostringstream text;
  text << std::hex << std::setfill('0') << std::setw(kIdBytes) << id;
  return text.str();
}

inline std::string PathOf(const std::string& folder, FileId id, const char* suffix) {
  return folder + "/embeddings-" + Hexadecimal(id) + suffix;
}

template <class... Parts>
[[nodiscard]] auto Damaged(const std::string& path, const Parts&... cause) {
  return FailedPrecondition("The embedding table at ", path, " is damaged: ", cause..., ". Copy or export it again.");
}

// A file in memory that all processes share. Its last bytes spell its id, so one that is cut short or is another's is
// refused without being read.
class MappedFile {
 public:
  // `bytes` is the size that its content must have, or -1 for any.
  MappedFile(const std::string& folder, FileId id, const char* suffix, int64_t bytes) {
    const std::string path = PathOf(folder, id, suffix);
    const auto status = tensorflow::Env::Default()->NewReadOnlyMemoryRegionFromFile(path, &region_);
    if (!status.ok())
      throw FailedPrecondition("The embedding table's file ", path, " cannot be read: ", status.message());
    if (bytes >= 0 && size() != bytes) {
      throw Damaged(path, "it should have ", bytes + kIdBytes, " bytes, and has ", region_->length());
    }
    // What is read from the disk then comes in huge pages, where the file system has them.
    madvise(const_cast<char*>(data()), region_->length(), MADV_HUGEPAGE);
    if (size() < 0 || std::string(data() + size(), kIdBytes) != Hexadecimal(id)) {
      throw Damaged(path, "it does not end in its own name");
    }
  }

  // Lookups in small pages spend much of their time on the page tables. So have the page cache put the file into huge
  // ones, for all processes, however it was written. A kernel that cannot do so declines.
  void GatherIntoHugePages() const {
    constexpr int kCollapse = 25;  // MADV_COLLAPSE, which older headers lack.
    madvise(const_cast<char*>(data()), region_->length(), kCollapse);
  }

  const char* data() const { return static_cast<const char*>(region_->data()); }
  int64_t size() const { return static_cast<int64_t>(region_->length()) - kIdBytes; }

 private:
  std::unique_ptr<tensorflow::ReadOnlyMemoryRegion> region_;
};

// Writes a file, which gets its name once it is whole.
class FileWriter {
 public:
  FileWriter(std::string folder, const char* suffix)
      : folder_(std::move(folder)), suffix_(suffix), draft_(folder_ + "/embeddings-draft" + suffix) {
    file_.reset(std::fopen(draft_.c_str(), "wbe"));
    Require(file_ != nullptr);
    std::setbuf(file_.get(), nullptr);  // A buffer would split each write in two.
  }

  void Append(const void* data, size_t bytes) {
    for (auto* next = static_cast<const char*>(data); bytes;) {
      const size_t taken = std::min(bytes, kPiece - piece_.size());
      piece_.append(next, taken);
      next += taken, bytes -= taken;
      if (piece_.size() == kPiece) Flush();
    }
  }

  FileId Finish() {
    Flush();
    const FileId id = std::max<FileId>(hash_, 1);
    Write(Hexadecimal(id));
    Require(std::fclose(file_.release()) == 0);
    Require(std::rename(draft_.c_str(), PathOf(folder_, id, suffix_).c_str()) == 0);
    return id;
  }

 private:
  // The page cache keeps a file in pages as large as its writes were.
  static constexpr size_t kPiece = 2 << 20;

  void Require(bool succeeded) const {
    if (!succeeded) throw FailedPrecondition("Cannot write ", draft_, ": ", std::strerror(errno));
  }

  void Write(const std::string& bytes) {
    Require(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  }

  void Flush() {
    Write(piece_);
    hash_ = Mixed(hash_ + piece_.size());
    piece_.resize((piece_.size() + 7) / 8 * 8);
    for (size_t at = 0; at < piece_.size(); at += 8) {
      uint64_t word;
      std::memcpy(&word, &piece_[at], 8);
      hash_ = Mixed(hash_ ^ word);
    }
    piece_.clear();
  }

  const std::string folder_;
  const char* const suffix_;
  const std::string draft_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{nullptr, std::fclose};
  std::string piece_;
  uint64_t hash_ = 0;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_FILES_H_
