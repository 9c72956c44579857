// Ops that make the mistakes which, without the header, kill the process.

#include <atomic>
#include <map>
#include <string>

#include "opship/resource.h"

namespace {

void Misbehave(opship::Call& call) {
  const auto mistake = call.Attr<std::string>("mistake");
  if (mistake == "invalid") throw opship::InvalidArgument("found ", 3, " in ", opship::Shape{2, 5});
  if (mistake == "early") throw opship::FailedPrecondition("too early");
  if (mistake == "at") std::map<int, int>().at(1);
  if (mistake == "memory") throw std::bad_alloc();
  if (mistake == "runtime") throw std::runtime_error("it broke");
  if (mistake == "number") throw 7;
  if (mistake == "dtype") call.Input<int32_t>("input");
  if (mistake == "rank") call.Input<float>("input", 2);
  if (mistake == "scalar") call.Scalar<float>("input");
  if (mistake == "input name") call.Input<float>("inptu");
  if (mistake == "attribute") call.Attr<int64_t>("mistake");
  if (mistake == "output dtype") call.Output<double>("output", {});
  if (mistake == "output name") call.Output<float>("outptu", {});
  if (mistake == "negative") call.Output<float>("output", {-1});
  if (mistake == "overflow") call.Output<float>("output", {int64_t{1} << 40, int64_t{1} << 40});
  if (mistake == "twice") call.SetScalar("output", 1.0f), call.SetScalar("output", 2.0f);
  if (mistake == "worker") {
    call.ParallelFor(1000, 1000000,
                     [](int64_t begin, int64_t) { throw opship::InvalidArgument("range ", begin, "."); });
  }
}

// Counts how far a 64-bit range is covered, without the memory that a tensor of that size would take.
void Cover(opship::Call& call) {
  std::atomic<int64_t> covered = 0;
  call.ParallelFor(call.Scalar<int64_t>("size"), 1, [&](int64_t begin, int64_t end) { covered += end - begin; });
  call.SetScalar("covered", covered.load());
}

class Note {
 public:
  explicit Note(opship::Call& call) : text_(call.Attr<std::string>("text")) {
    if (text_.empty()) throw opship::InvalidArgument("text must not be empty");
  }
  void Export(opship::Call& call) const { call.SetScalar<opship::String>("text", text_); }
  void Import(opship::Call& call) { text_ = call.Scalar<opship::String>("text"); }
  void Fail(opship::Call&) { throw std::runtime_error("with the lock held"); }

 private:
  std::string text_;
};

}  // namespace

OPSHIP_OP("Careless>Misbehave", Misbehave).Attr("mistake: string").Input("input: float").Output("output: float");
OPSHIP_OP("Careless>Cover", Cover).Input("size: int64").Output("covered: int64", opship::Rank(0));
OPSHIP_RESOURCE("Careless>Note", Note).Attr("text: string").State("text: string");
OPSHIP_RESOURCE("Careless>Stateless", Note);
OPSHIP_METHOD("Careless>FailNote", &Note::Fail);
