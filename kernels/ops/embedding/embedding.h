// A trainable resource. Its lookup's gradient is an op that changes the table, so no variable holds the rows.

#ifndef OPSHIP_OPS_EMBEDDING_EMBEDDING_H_
#define OPSHIP_OPS_EMBEDDING_EMBEDDING_H_

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <vector>

#include "../memory.h"
#include "opship/resource.h"
#include "optimizers.h"
#include "table.h"

namespace opship::builtin {

class EmbeddingTable {
 public:
  explicit EmbeddingTable(Call& call)
      : table_(call.Attr<int64_t>("dim"), call.Attr<int64_t>("seed"), call.Attr<int64_t>("min_count"),
               call.Attr<int64_t>("max_size")) {
    if (table_.dim > kWidest) throw InvalidArgument("dim must be at most ", kWidest, ", found ", table_.dim);
  }

  void Size(Call& call) const { call.SetScalar("size", table_.size()); }

  void Lookup(Call& call) const {
    FinishStep(call);
    const auto keys = call.Input<int64_t>("keys");
    const int64_t dim = table_.dim;
    float* values = LargeOutput<float>(call, "values", ShapeOfRows(keys)).data();
    call.ParallelFor(keys.size(), /*cycles=*/100 + 2 * dim, [&](int64_t begin, int64_t end) {
      for (; begin < end; begin += KeyIndex::kBlock) {
        const int64_t count = std::min(KeyIndex::kBlock, end - begin);
        Row rows[KeyIndex::kBlock];
        table_.index.FindAll(&keys[begin], count, rows);
        for (int64_t i = 0; i < count; ++i) {
          if (rows[i] != kNoRow) Prefetch(table_.rows[rows[i]], dim);
        }
        for (int64_t i = 0; i < count; ++i) {
          float* target = values + (begin + i) * dim;
          rows[i] == kNoRow ? std::fill_n(target, dim, 0) : std::copy_n(table_.rows[rows[i]], dim, target);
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
    FinishStep(call);
    const int64_t size = table_.size();
    table_.keys.Export(call, "keys", {size});
    table_.rows.Export(call, "values", {size, table_.dim});
    table_.slots.Export(call, "slots", {size, table_.slots.width()});
    table_.last_used.Export(call, "last_used", {size, table_.last_used.width()});
    std::vector<std::pair<int64_t, int64_t>> counts(table_.counts.begin(), table_.counts.end());
    std::sort(counts.begin(), counts.end());
    int64_t* next = call.Output<int64_t>("counts", {static_cast<int64_t>(counts.size()), 2}).data();
    for (const auto& [key, count] : counts) *next++ = key, *next++ = count;
    const auto clocks = call.Output<int64_t>("clocks", {2});
    clocks[0] = table_.clock, clocks[1] = table_.steps;
  }

  // All but the keys and the values may be empty.
  void Import(Call& call) {
    const auto keys = call.Input<int64_t>("keys", /*rank=*/1);
    const int64_t size = keys.size(), dim = table_.dim;
    const auto counts = call.Input<int64_t>("counts"), clocks = call.Input<int64_t>("clocks");
    RowsFor(call, "values");
    const auto slots = WidthOf(call.Input<float>("slots"), "slots", size, {dim, 2 * dim});
    const auto last_used = WidthOf(call.Input<int64_t>("last_used"), "last_used", size, {1});
    WidthOf(counts, "counts", counts.size() / 2, {2});
    if (clocks.size() && (clocks.size() != 2 || std::min(clocks[0], clocks[1]) < 0)) {
      throw InvalidArgument("clocks must be two numbers of 0 or more");
    }
    if (size >= kNoRow) throw ResourceExhausted("A table holds at most ", kNoRow - 1, " keys");

    Table table(dim, table_.seed, table_.min_count, table_.max_size);
    table.index.Reserve(size);
    for (int64_t i = 0; i < size; ++i) {
      if (i + KeyIndex::kAhead < size) table.index.Prefetch(keys[i + KeyIndex::kAhead]);
      if (!table.index.Add(keys[i], i)) throw InvalidArgument("keys must all differ, and ", keys[i], " is repeated");
    }
    table.keys = Rows<int64_t>::Import(call, "keys", size, 1);
    table.rows = Rows<float>::Import(call, "values", size, dim);
    table.slots = Rows<float>::Import(call, "slots", size, slots);
    table.last_used = Rows<int64_t>::Import(call, "last_used", size, last_used);
    for (int64_t i = 0; i < counts.size(); i += 2) table.counts[counts[i]] = std::min(counts[i + 1], table.min_count);
    if (clocks.size()) table.clock = clocks[0], table.steps = clocks[1];
    table_ = std::move(table);
    step_.Close();
  }

 private:
  static constexpr int64_t kWidest = 1 << 20;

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
