// The text file that names all the others of a stored table. docs/formats.md describes it.

#ifndef OPSHIP_OPS_EMBEDDING_STORED_LISTING_H_
#define OPSHIP_OPS_EMBEDDING_STORED_LISTING_H_

#include <array>
#include <sstream>
#include <string>
#include <vector>

#include "../key_index.h"
#include "files.h"

namespace opship::builtin {

// Stored rows are numbered through all parts. Each part begins at a multiple of this, and none at 0.
inline constexpr int64_t kRowsInAPage = 4096;

inline int64_t NextPage(int64_t row) { return (row + kRowsInAPage - 1) / kRowsInAPage * kRowsInAPage; }

// Rows that were written together. Some may have been superseded or removed since.
struct Part {
  int64_t first, count;
  FileId rows, training;
};

struct IndexFile {
  int64_t entries, buckets;
  uint64_t multiplier;
  FileId id;
};

// The bytes of a row in each column. Lookups read the first, and only training reads the others.
using Widths = std::array<int64_t, 3>;

// The files of one map from keys to rows. Both lists have the oldest first.
struct Layout {
  int64_t size = 0;
  Widths widths = {};
  std::vector<Part> parts;
  std::vector<IndexFile> indexes;

  int64_t end() const { return parts.empty() ? kRowsInAPage : NextPage(parts.back().first + parts.back().count); }

  std::vector<std::string> Paths(const std::string& folder) const {
    std::vector<std::string> paths;
    for (const Part& part : parts) {
      paths.push_back(PathOf(folder, part.rows, ".rows"));
      if (part.training) paths.push_back(PathOf(folder, part.training, ".training"));
    }
    for (const IndexFile& index : indexes) paths.push_back(PathOf(folder, index.id, ".index"));
    return paths;
  }

  void Write(std::ostream& text) const {
    text << size << ' ' << widths[0] << ' ' << widths[1] << ' ' << widths[2] << ' ' << parts.size() << ' '
         << indexes.size() << '\n';
    for (const Part& one : parts) {
      text << one.first << ' ' << one.count << ' ' << Hexadecimal(one.rows) << ' ' << Hexadecimal(one.training) << '\n';
    }
    for (const IndexFile& one : indexes) {
      text << one.entries << ' ' << one.buckets << ' ' << Hexadecimal(one.multiplier) << ' ' << Hexadecimal(one.id)
           << '\n';
    }
  }

  // Returns whether the text was whole, with each number in its range.
  bool Read(std::istream& text) {
    const auto number = [&](int64_t least, int64_t most) {
      int64_t value = least;
      if (!(text >> std::dec >> value) || value < least || value > most) text.setstate(std::ios::failbit);
      return text ? value : least;
    };
    const auto bits = [&] {
      uint64_t value = 0;
      text >> std::hex >> value;
      return value;
    };
    size = number(0, kNoRow - 1);
    for (int64_t& width : widths) width = number(0, 1 << 24);
    int64_t part_count = number(0, kNoRow), index_count = number(0, kNoRow), stored = 0;
    while (text && part_count--) {
      const int64_t first = number(end(), kNoRow);
      if (first % kRowsInAPage) return false;
      parts.push_back({first, number(1, kNoRow - first), bits(), bits()});
      stored += parts.back().count;
    }
    while (text && index_count--) indexes.push_back({number(1, 1ll << 34), number(1, 1ll << 34), bits(), bits()});
    return text && size <= stored;
  }
};

struct Listing {
  Layout rows;
  // How often each key that is not yet admitted has been seen.
  Layout counts;

  FileId Write(const std::string& folder) const {
    std::ostringstream text;
    text << kName << ' ' << kVersion << '\n';
    rows.Write(text), counts.Write(text);
    FileWriter file(folder, ".txt");
    file.Append(text.str().data(), text.str().size());
    return file.Finish();
  }

  static Listing Read(const std::string& folder, FileId id) {
    const MappedFile file(folder, id, ".txt", -1);
    std::istringstream text(std::string(file.data(), file.size()));
    std::string name;
    int version = 0;
    if (text >> name >> version && name == kName && version > kVersion) {
      throw FailedPrecondition("The embedding table at ", PathOf(folder, id, ".txt"), " has format ", version,
                               ", and this library reads up to ", kVersion, ". Upgrade opship.");
    }
    Listing listing;
    if (name != kName || !listing.rows.Read(text) || !listing.counts.Read(text)) {
      throw Damaged(PathOf(folder, id, ".txt"), "it is no list of a table's files");
    }
    return listing;
  }

  static constexpr char kName[] = "opship-embeddings";
  static constexpr int kVersion = 1;
};

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_STORED_LISTING_H_
