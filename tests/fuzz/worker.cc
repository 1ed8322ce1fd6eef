// An isolated graph, some of whose messages to and from the worker are damaged.

#include "builder.h"
#include "exercise.h"
#include "fixtures.h"
#include "helpers_in_process.h"
#include "targets.h"

namespace npu::fuzz {

void run_worker(std::string_view script) {
  constexpr size_t kPartSize = 16;
  constexpr size_t kMostDamage = 4;
  Dice dice = Dice::scripted_by(script.substr(0, 2));
  const uint64_t choice = dice.below(256);
  Dice caller(dice.below(256));

  // The parts that follow those two bytes each damage one message.
  HelperScript helper_script;
  for (size_t at = 2; at < script.size() && at < kMostDamage * kPartSize; at += kPartSize) {
    helper_script.damage.push_back(
        {static_cast<uint8_t>(script[at]) % 12, script.substr(at + 1, kPartSize - 1)});
  }
  const HelpersInProcess helpers(helper_script);
  OptionList options = load_options();
  options.add("isolated", "true");
  options.add("grace_ms", "50");
  options.add("load_timeout_ms", "500");
  Dice source(choice);
  if (source.one_in(3)) return build_and_exercise(source, options);
  load_and_exercise(pick_fixture(source), options, caller);
}

}  // namespace npu::fuzz
