// An op that misbehaves on request, and otherwise echoes its input.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string>
#include <thread>

#include "opship/op.h"

namespace {

void WaitAt(const std::string& gate) {
  std::ofstream(gate + ".reached").close();
  while (!std::filesystem::exists(gate)) std::this_thread::sleep_for(std::chrono::milliseconds(10));
}

void Obey(opship::Call& call) {
  const auto commands = call.Input<tensorflow::tstring>("commands");
  const auto echo = call.Output<tensorflow::tstring>("echo", commands.shape());
  for (int64_t i = 0; i < commands.size(); ++i) {
    const std::string command = commands[i];
    if (command == "!crash") *static_cast<volatile int*>(nullptr) = 1;
    if (command == "!abort") {
      std::fputs("Check failed: the kernel gave up\n", stderr);
      std::abort();
    }
    if (command.rfind("!refuse", 0) == 0) throw opship::InvalidArgument("will not ", command);
    if (command.rfind("!fail", 0) == 0) throw std::runtime_error("could not " + command);
    if (command.rfind("!wait ", 0) == 0) WaitAt(command.substr(6));
    echo[i] = command == "!peek" ? commands[commands.size() - 1] : commands[i];
  }
}

// Counts for the whole process, as a careless kernel does, so a second load does not reset it.
void Calls(opship::Call& call) {
  static int64_t calls = 0;
  call.SetScalar<int64_t>("calls", ++calls);
}

}  // namespace

OPSHIP_OP("ServingObey", Obey).Input("commands: string").Output("echo: string", opship::Like("commands"));
OPSHIP_OP("ServingCalls", Calls).Output("calls: int64", opship::Rank(0)).Stateful();
