// A trainable resource. Its lookup's gradient is an op that changes the table, so no variable holds the rows.
//
// A SavedModel may hold a table as files among its assets, and only their id among its variables. `Import` brings that
// id and `Locate` the folder, in either order. The table then answers from the mapped files until it is first changed.

#ifndef OPSHIP_OPS_EMBEDDING_EMBEDDING_H_
#define OPSHIP_OPS_EMBEDDING_EMBEDDING_H_

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <optional>
#include <string>
#include <vector>

#include "../memory.h"
#include "opship/resource.h"
#include "optimizers.h"
#include "stored/stored_table.h"
#include "table.h"

namespace opship::builtin {

class EmbeddingTable {
 public:
  explicit EmbeddingTable(Call& call)
      : table_(call.Attr<int64_t>("dim"), call.Attr<int64_t>("seed"), call.Attr<int64_t>("min_count"),
               call.Attr<int64_t>("max_size")) {
    if (table_.dim > kWidest) throw InvalidArgument("dim must be at most ", kWidest, ", found ", table_.dim);
  }

  void Size(Call& call) const {
    RequireLocated();
    call.SetScalar("size", mapped_ ? mapped_->layout().size : table_.size());
  }

  void Lookup(Call& call) const {
    RequireLocated();
    FinishStep(call);
    const auto keys = call.Input<int64_t>("keys");
    const int64_t dim = table_.dim;
    float* values = LargeOutput<float>(call, "values", ShapeOfRows(keys)).data();
    call.ParallelFor(keys.size(), /*cycles=*/100 + 2 * dim, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += KeyIndex::kBlock) {
        const int64_t count = std::min(KeyIndex::kBlock, end - begin);
        const float* rows[KeyIndex::kBlock];
        FindValues(&keys[begin], count, rows);
        for (int64_t i = 0; i < count; ++i) {
          if (rows[i]) Prefetch(rows[i], dim);
        }
        for (int64_t i = 0; i < count; ++i) {
          float* target = values + (begin + i) * dim;
          rows[i] ? std::copy_n(rows[i], dim, target) : std::fill_n(target, dim, 0);
        }
      }
    });
  }

  void Insert(Call& call) {
    Visit(call, [&](int64_t key) { return table_.Admits(key); }, [](int64_t, Row) {});
  }

  void Assign(Call& call) {
    const auto values = RowsFor(call, "values");
    const int64_t dim = table_.dim;
    const auto write = [&](int64_t i, Row row) { std::copy_n(&values[i * dim], dim, table_.rows.Mutable(row)); };
    Visit(call, [](int64_t) { return true; }, write);
  }

  void Remove(Call& call) {
    CopyMappedRows();
    FinishStep(call);
    table_.Prepare(0);
    for (const int64_t key : call.Input<int64_t>("keys")) table_.Remove(key), table_.counts.erase(key);
  }

  // A layer that was called twice sends two gradients for one step, and an optimizer needs their sum. So gradients are
  // only kept here, and the step is taken when the table is next used.
  void ApplyGradients(Call& call) {
    const auto optimizer = Optimizer::Named(call.Attr<std::string>("optimizer"), call.Scalar<float>("learning_rate"));
    const auto gradients = RowsFor(call, "gradients");
    const int64_t dim = table_.dim;
    call.ParallelFor(gradients.size(), /*cycles=*/1, [&](int64_t begin, int64_t end) {
      if ((Eigen::Map<const Eigen::ArrayXf>(&gradients[begin], end - begin) * 0).sum() != 0) {
        throw InvalidArgument("The embedding's gradients hold NaN or infinity. Lower the learning rate.");
      }
    });
    CopyMappedRows();
    if (optimizer.kind != step_.optimizer.kind || optimizer.rate != step_.optimizer.rate) FinishStep(call);
    const std::vector<Row> rows = FindRows(call);
    const auto& kept = step_.tensors.emplace_back(Rows<float>::Import(call, "gradients", rows.size(), dim));
    step_.gradients.reserve(step_.gradients.size() + rows.size());
    for (size_t i = 0; i < rows.size(); ++i) {
      if (rows[i] != kNoRow) step_.gradients.push_back({rows[i], kept[i]});
    }
    step_.optimizer = optimizer;
    step_.is_open = true;
  }

  void Export(Call& call) const {
    RequireLocated();
    FinishStep(call);
    const int64_t size = mapped_ ? mapped_->layout().size : table_.size(), dim = table_.dim;
    if (mapped_) {
      int64_t* keys = call.Output<int64_t>("keys", {size}).data();
      float* values = LargeOutput<float>(call, "values", {size, dim}).data();
      mapped_->ForEach(/*for_training=*/false, [&](int64_t key, Row, const Cells& cells) {
        *keys++ = key, values = std::copy_n(reinterpret_cast<const float*>(cells[0]), dim, values);
      });
    } else {
      table_.keys.Export(call, "keys", {size});
      table_.rows.Export(call, "values", {size, dim});
    }
    table_.slots.Export(call, "slots", {size, table_.slots.width()});
    table_.last_used.Export(call, "last_used", {size, table_.last_used.width()});
    const auto counts = table_.SortedCounts();
    int64_t* next = call.Output<int64_t>("counts", {static_cast<int64_t>(counts.size()), 2}).data();
    for (const auto& [key, count] : counts) *next++ = key, *next++ = count;
    ExportClocks(call);
  }

  // All but the keys and the values may be empty. A scalar for the keys, with no values, is the id of a stored table.
  void Import(Call& call) {
    const auto clocks = call.Input<int64_t>("clocks");
    if (clocks.size() && (clocks.size() != 2 || std::min(clocks[0], clocks[1]) < 0)) {
      throw InvalidArgument("clocks must be two numbers of 0 or more");
    }
    if (call.Input<int64_t>("keys").shape().empty() && !call.Input<float>("values").size()) {
      const Reference reference = {static_cast<FileId>(call.Scalar<int64_t>("keys")), {clocks.begin(), clocks.end()}};
      if (folder_) return Open(*folder_, reference);
      Replace(Empty());
      unlocated_ = reference;
      return;
    }
    const auto keys = call.Input<int64_t>("keys", /*rank=*/1);
    const int64_t size = keys.size(), dim = table_.dim;
    const auto counts = call.Input<int64_t>("counts");
    RowsFor(call, "values");
    const auto slots = WidthOf(call.Input<float>("slots"), "slots", size, {dim, 2 * dim});
    const auto last_used = WidthOf(call.Input<int64_t>("last_used"), "last_used", size, {1});
    WidthOf(counts, "counts", counts.size() / 2, {2});
    if (size >= kNoRow) throw ResourceExhausted("A table holds at most ", kNoRow - 1, " keys");

    Table table = Empty();
    table.keys = Rows<int64_t>::Import(call, "keys", size, 1);
    table.IndexKeys(size);
    table.rows = Rows<float>::Import(call, "values", size, dim);
    table.slots = Rows<float>::Import(call, "slots", size, slots);
    table.last_used = Rows<int64_t>::Import(call, "last_used", size, last_used);
    for (int64_t i = 0; i < counts.size(); i += 2) table.counts[counts[i]] = std::min(counts[i + 1], table.min_count);
    if (clocks.size()) table.clock = clocks[0], table.steps = clocks[1];
    Replace(std::move(table));
  }

  // TensorFlow gives the paths of assets and not of their folder, so this takes that of any file in it.
  void Locate(Call& call) {
    const std::string path = call.Scalar<String>("asset");
    const size_t slash = path.rfind('/');
    if (slash == path.npos) throw InvalidArgument("asset must be the path of a file in a folder, found '", path, "'");
    if (unlocated_) Open(path.substr(0, slash), Reference(*unlocated_));
    folder_ = path.substr(0, slash);
  }

  // Writes what differs from the stored table that it was last read from. The caller adds that one's `shared` files.
  // A table that is too small to be worth files gets the id 0.
  void Store(Call& call) {
    const std::string folder = call.Scalar<String>("folder");
    CopyMappedRows();
    FinishStep(call);
    FileId id = 0;
    std::set<std::string> shared;
    if (table_.size() * (8 + 4 * table_.dim) + 16 * table_.counts.size() >= kFewestStoredBytes) {
      // A long training may outlast the version that it began from.
      if (!tensorflow::Env::Default()->FileExists(origin_.folder).ok()) origin_ = {};
      internal::ThrowUnlessOk(tensorflow::Env::Default()->RecursivelyCreateDir(folder));
      const Listing listing = WriteTable(table_, origin_, folder);
      id = listing.Write(folder), shared = origin_.SharedWith(listing);
    }
    call.SetScalar<int64_t>("id", id);
    ExportClocks(call);
    std::copy(shared.begin(), shared.end(),
              call.Output<String>("shared", {static_cast<int64_t>(shared.size())}).data());
  }

 private:
  static constexpr int64_t kWidest = 1 << 20;
  static constexpr size_t kFewestStoredBytes = 1 << 20;

  // What a SavedModel's variables hold of a stored table. Only training restores the clocks.
  struct Reference {
    FileId id;
    std::vector<int64_t> clocks;
  };

  struct Gradient {
    Row row;
    const float* values;
  };

  struct Step {
    void Close() { gradients.clear(), tensors.clear(), is_open = false; }

    Optimizer optimizer;
    std::vector<Rows<float>> tensors;
    std::vector<Gradient> gradients;
    std::atomic<bool> is_open = false;
    // Readers run side by side. The first takes the step, and the others wait for it.
    std::mutex mutex;
  };

  // For at most a block of keys. One that has no row gets null.
  void FindValues(const int64_t* keys, int64_t count, const float** values) const {
    if (mapped_) {
      for (int64_t i = 0; i < count; ++i) mapped_->Prefetch(keys[i]);
      for (int64_t i = 0; i < count; ++i) values[i] = mapped_->FindValues(keys[i]);
      return;
    }
    Row rows[KeyIndex::kBlock];
    table_.index.FindAll(keys, count, rows);
    for (int64_t i = 0; i < count; ++i) values[i] = rows[i] == kNoRow ? nullptr : table_.rows[rows[i]];
  }

  Table Empty() const { return Table(table_.dim, table_.seed, table_.min_count, table_.max_size); }

  void Replace(Table table) {
    table_ = std::move(table);
    step_.Close(), mapped_.reset(), unlocated_.reset();
  }

  void Open(const std::string& folder, const Reference& reference) {
    const StoredTable stored(folder, reference.id, table_.dim);
    StoredRows rows = stored.Rows();
    if (reference.clocks.empty()) {
      rows.MapValues();
      Replace(Empty());
      mapped_ = std::move(rows);
      return;
    }
    Table table = Empty();
    ReadRows(rows, /*for_training=*/true, table);
    ReadCounts(stored.Counts(), table);
    table.clock = reference.clocks[0], table.steps = reference.clocks[1];
    Replace(std::move(table));
    origin_ = stored;
  }

  void RequireLocated() const {
    if (!unlocated_) return;
    throw FailedPrecondition(
        "The embedding table was restored from a SavedModel's variables, and its rows are among that model's assets. "
        "Call `table.locate(saved_model)` too, or load the whole model.");
  }

  // Comes before any change.
  void CopyMappedRows() {
    RequireLocated();
    if (!mapped_) return;
    Table table = Empty();
    ReadRows(*mapped_, /*for_training=*/false, table);
    Replace(std::move(table));
  }

  void ExportClocks(Call& call) const {
    const auto clocks = call.Output<int64_t>("clocks", {2});
    clocks[0] = table_.clock, clocks[1] = table_.steps;
  }

  void FinishStep(Call& call) const {
    if (!step_.is_open) return;
    const std::lock_guard lock(step_.mutex);
    if (!step_.is_open) return;
    const int64_t dim = table_.dim, width = step_.optimizer.kind * dim;
    if (table_.slots.width() != width) table_.slots = Rows<float>(width), table_.steps = 0;
    for (auto* part : {&table_.rows, &table_.slots}) part->Prepare(table_.size(), table_.size());
    const Optimizer optimizer = step_.optimizer.AtStep(++table_.steps);
    SortByRow(step_.gradients, table_.size());
    const auto& gradients = step_.gradients;
    const int64_t count = gradients.size();
    call.ParallelFor(count, /*cycles=*/60 + 4 * dim, [&](int64_t i, int64_t end) {
      Eigen::ArrayXf sum(dim), squares(dim);
      // A row belongs to the range that has the first of its gradients.
      while (i > 0 && i < end && gradients[i].row == gradients[i - 1].row) ++i;
      while (i < end) {
        const Row row = gradients[i].row;
        sum.setZero(), squares.setZero();
        for (; i < count && gradients[i].row == row; ++i) {
          const Gradient& later = gradients[std::min(i + 12, count - 1)];
          Prefetch(table_.rows[later.row], dim), Prefetch(table_.slots[later.row], width), Prefetch(later.values, dim);
          const Eigen::Map<const Eigen::ArrayXf> gradient(gradients[i].values, dim);
          sum += gradient, squares += gradient.square();
        }
        optimizer.Update(table_.rows.Mutable(row), table_.slots.Mutable(row), sum, squares);
      }
    });
    step_.Close();
  }

  // By digits, which is several times quicker than comparing. It keeps the order of repeats, and so their sum.
  static void SortByRow(std::vector<Gradient>& gradients, int64_t rows) {
    std::vector<Gradient> sorted(gradients.size());
    for (int shift = 0; rows >> shift; shift += 8) {
      size_t starts[257] = {};
      for (const Gradient& one : gradients) ++starts[(one.row >> shift & 255) + 1];
      std::partial_sum(starts, starts + 257, starts);
      for (const Gradient& one : gradients) sorted[starts[one.row >> shift & 255]++] = one;
      gradients.swap(sorted);
    }
  }

  // Calls `use(i, row)` for each key that has a row or that `admits` lets in. Then it makes room.
  template <class Admits, class Use>
  void Visit(Call& call, const Admits& admits, const Use& use) {
    CopyMappedRows();
    FinishStep(call);
    const auto keys = call.Input<int64_t>("keys");
    const std::vector<Row> rows = FindRows(call);
    table_.Prepare(std::count(rows.begin(), rows.end(), kNoRow));
    ++table_.clock;
    for (int64_t i = 0; i < keys.size(); ++i) {
      const int64_t next = i + KeyIndex::kAhead;
      if (next < keys.size() && rows[next] == kNoRow) table_.index.Prefetch(keys[next]);
      Row row = rows[i] == kNoRow ? table_.index.Find(keys[i]) : rows[i];
      if (row == kNoRow && admits(keys[i])) row = table_.Add(keys[i]);
      if (row != kNoRow) table_.Touch(row), use(i, row);
    }
    table_.Evict();
  }

  std::vector<Row> FindRows(Call& call) const {
    const auto keys = call.Input<int64_t>("keys");
    std::vector<Row> rows(keys.size());
    call.ParallelFor(keys.size(), /*cycles=*/100, [&](int64_t begin, int64_t end) {
      table_.index.FindAll(&keys[begin], end - begin, &rows[begin]);
    });
    return rows;
  }

  // Inlined for the reason that KeyIndex gives.
  [[gnu::always_inline]] static void Prefetch(const float* values, int64_t width) {
    for (int64_t i = 0; i < std::min<int64_t>(width, 128); i += 16) __builtin_prefetch(values + i);
  }

  Shape ShapeOfRows(const Array<const int64_t>& keys) const {
    Shape shape = keys.shape();
    shape.push_back(table_.dim);
    return shape;
  }

  Array<const float> RowsFor(Call& call, const char* name) const {
    const auto rows = call.Input<float>(name);
    const Shape expected = ShapeOfRows(call.Input<int64_t>("keys"));
    if (rows.shape() != expected) throw InvalidArgument(name, " must have shape ", expected, ", found ", rows.shape());
    return rows;
  }

  template <class T>
  static int64_t WidthOf(const Array<T>& part, const char* name, int64_t size, const Shape& widths) {
    for (const int64_t width : widths) {
      if (part.shape() == Shape{size, width}) return width;
    }
    if (part.size() == 0) return 0;
    throw InvalidArgument(name, " must have ", size, " rows of a width in ", widths, ", found ", part.shape());
  }

  mutable Table table_;
  mutable Step step_;
  // With either of these, `table_` is empty.
  std::optional<StoredRows> mapped_;
  std::optional<Reference> unlocated_;
  std::optional<std::string> folder_;
  // It outlasts later imports, such as that of a checkpoint.
  StoredTable origin_;
};

OPSHIP_RESOURCE("Opship>EmbeddingTable", EmbeddingTable)
    .Attr("dim: int >= 1")
    .Attr("seed: int = 0")
    .Attr("min_count: int >= 1 = 1")
    .Attr("max_size: int >= 0 = 0")
    .State("keys: int64")
    .State("values: float")
    .State("slots: float")
    .State("last_used: int64")
    .State("counts: int64")
    .State("clocks: int64");
OPSHIP_METHOD("Opship>LocateEmbeddings", &EmbeddingTable::Locate).Input("asset: string");
OPSHIP_METHOD("Opship>StoreEmbeddings", &EmbeddingTable::Store)
    .Input("folder: string")
    .Output("id: int64", Rank(0))
    .Output("clocks: int64", Rank(1))
    .Output("shared: string", Rank(1));
OPSHIP_METHOD("Opship>CountEmbeddings", &EmbeddingTable::Size).Output("size: int64", Rank(0));
OPSHIP_METHOD("Opship>LookUpEmbeddings", &EmbeddingTable::Lookup)
    .Input("keys: int64")
    .Output("values: float")
    .ShapeFunction([](Shapes& shapes) {
      Shape shape = shapes.Input("keys");
      shape.push_back(-1);
      shapes.Output("values", shape);
    });
OPSHIP_METHOD("Opship>InsertEmbeddings", &EmbeddingTable::Insert).Input("keys: int64");
OPSHIP_METHOD("Opship>AssignEmbeddings", &EmbeddingTable::Assign).Input("keys: int64").Input("values: float");
OPSHIP_METHOD("Opship>RemoveEmbeddings", &EmbeddingTable::Remove).Input("keys: int64");
OPSHIP_METHOD("Opship>ApplyEmbeddingGradients", &EmbeddingTable::ApplyGradients)
    .Attr("optimizer: {'sgd', 'adagrad', 'adam'}")
    .Input("keys: int64")
    .Input("gradients: float")
    .Input("learning_rate: float");

}  // namespace opship::builtin

#endif  // OPSHIP_OPS_EMBEDDING_EMBEDDING_H_
