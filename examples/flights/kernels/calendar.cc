// Calendar(time) reads text such as 2013-01-01T10:00:00Z, and gives its day of the week (Monday is 0) and its hour.

#include <cstdio>
#include <string>

#include "opship/op.h"

namespace {

// Zeller's congruence, which takes January and February for the last months of the year before.
int Weekday(int year, int month, int day) {
  if (month < 3) month += 12, --year;
  return (day + 13 * (month + 1) / 5 + year + year / 4 - year / 100 + year / 400 + 5) % 7;
}

}  // namespace

void Calendar(opship::Call& call) {
  const auto times = call.Input<opship::String>("time");
  const auto weekdays = call.Output<int64_t>("weekday", times.shape());
  const auto hours = call.Output<int64_t>("hour", times.shape());
  for (int64_t i = 0; i < times.size(); ++i) {
    const std::string text(times[i]);
    int year, month, day, hour;
    const bool is_whole = std::sscanf(text.c_str(), "%4d-%2d-%2d%*1[T ]%2d", &year, &month, &day, &hour) == 4;
    if (!is_whole || year < 1 || month < 1 || month > 12 || day < 1 || day > 31 || hour < 0 || hour > 23) {
      throw opship::InvalidArgument("expected a time such as 2013-01-01T10:00:00Z, found '", text.substr(0, 40), "'");
    }
    weekdays[i] = Weekday(year, month, day);
    hours[i] = hour;
  }
}

OPSHIP_OP("Calendar", Calendar)
    .Input("time: string")
    .Output("weekday: int64", opship::Like("time"))
    .Output("hour: int64", opship::Like("time"));
