// The C calls in any order, on handles that are null or live, and with wrong arguments. It keeps
// only the rules that no library could check: a pointer is as large as is said, and nothing is used
// after its release. No option here names a file, a device or a library.

#include <algorithm>
#include <array>
#include <utility>

#include "base/text.h"
#include "builder.h"
#include "fixtures.h"
#include "generator_calls.h"
#include "stateless_calls.h"
#include "targets.h"

namespace npu::fuzz {
namespace {

template <class T, void (*kRelease)(T*)>
class Handles {
 public:
  Handles() = default;
  Handles(const Handles&) = delete;
  Handles& operator=(const Handles&) = delete;
  ~Handles() {
    for (T* handle : handles_) kRelease(handle);
  }

  T* any(Dice& dice) { return slot(dice); }
  // Releases one, and gives its place for a call to fill.
  T** vacate(Dice& dice) {
    T*& handle = slot(dice);
    kRelease(std::exchange(handle, nullptr));
    return &handle;
  }

 private:
  T*& slot(Dice& dice) { return handles_[dice.one_in(8) ? 1 : 0]; }

  std::array<T*, 2> handles_{};
};

void finish_and_release(npu_job* job) {
  npu_job_cancel(job);
  npu_job_wait(job, NPU_NO_TIMEOUT, nullptr);
  npu_job_release(job);
}

class Caller {
 public:
  explicit Caller(Dice& dice) : dice_(dice) {}

  void call_all() {
    load();
    create_job();
    for (int count = 0; count < 48 && !dice_.is_spent(); ++count) {
      const auto call = dice_.one_of({&Caller::create_context, &Caller::load, &Caller::ask_graph,
                                      &Caller::create_job, &Caller::feed, &Caller::feed,
                                      &Caller::feed, &Caller::run, &Caller::run, &Caller::steer_job,
                                      &Caller::steer_job, &Caller::read_outline, &Caller::build,
                                      &Caller::edit_document, &Caller::release});
      (this->*call)();
    }
  }

 private:
  size_t index() { return dice_.one_in(16) ? dice_.integer() : dice_.below(2); }
  npu_context* context() { return dice_.one_in(4) ? contexts_.any(dice_) : pick_context(dice_); }

  // A struct as an older or a newer caller would have it, in a block of exactly its size.
  template <class T>
  T* result() {
    const size_t size = dice_.one_in(8) ? dice_.between(8, sizeof(T) + 16) : sizeof(T);
    auto* memory = static_cast<T*>(static_cast<void*>(blocks_.emplace_back(size).data()));
    *static_cast<size_t*>(static_cast<void*>(memory)) = size;
    return dice_.one_in(32) ? nullptr : memory;
  }

  std::string name() {
    npu_graph* graph = graphs_.any(dice_);
    auto port = NPU_INIT(npu_descriptor);
    const auto describe = dice_.one_in(2) ? npu_graph_output : npu_graph_input;
    return succeeded(describe(graph, index(), &port)) ? port.name : "x";
  }

  std::string named_shape() {
    std::string text = name() + "=";
    for (const int64_t size : dice_.shape()) text += cat(text.ends_with('=') ? "" : ",", size);
    return text;
  }

  OptionList graph_options() {
    OptionList options;
    options.add("memory_limit", cat(dice_.one_in(8) ? dice_.below(1 << 16) : 16 << 20));
    if (!dice_.one_in(2)) return options;
    while (dice_.one_in(3)) options.add("outputs", name());
    while (dice_.one_in(3)) options.add("shapes", named_shape());
    while (dice_.one_in(3)) options.add("state", name() + "=" + name());
    if (dice_.one_in(4)) options.add("isolated", "true");
    if (dice_.one_in(8)) {
      std::string value = "1";
      dice_.change_bytes(value);
      options.add(dice_.one_of({"signature", "shapes", "state", "dt", "reset", "grace_ms", ""}),
                  value);
    }
    return options;
  }

  void create_context() {
    OptionList options;
    options.add("threads", cat(dice_.between(0, 3)));
    if (dice_.one_in(2)) options.add("queue", cat(dice_.integer()));
    succeeded(npu_context_create(options.data(), options.size(), contexts_.vacate(dice_)));
    succeeded(npu_context_describe(contexts_.any(dice_), result<npu_context_info>()));
  }

  void load() {
    const std::string_view model = pick_fixture(dice_);
    const OptionList options = graph_options();
    succeeded(npu_graph_load_memory(context(), model.data(), model.size(), options.data(),
                                    options.size(), graphs_.vacate(dice_)));
  }

  void ask_graph() {
    npu_graph* graph = graphs_.any(dice_);
    size_t found = 0;
    succeeded(npu_graph_describe(graph, result<npu_graph_info>()));
    succeeded(npu_graph_placement(graph, index(), result<npu_placement>()));
    succeeded(npu_graph_input(graph, index(), result<npu_descriptor>()));
    succeeded(npu_graph_find_input(graph, name().c_str(), &found));
    succeeded(npu_graph_find_output(graph, name().c_str(), &found));
    succeeded(npu_graph_check_input_count(graph, index()));
    const size_t indices[] = {index(), index()};
    succeeded(npu_graph_check_input_indices(graph, indices, dice_.one_in(2) ? 1 : 2));
    succeeded(npu_graph_memory(graph, result<npu_memory>()));
    if (dice_.one_in(2)) succeeded(npu_graph_trim(graph));
    OptionList options;
    if (dice_.one_in(2)) options.add("shapes", named_shape());
    npu_report* steps = nullptr;
    succeeded(npu_graph_plan(graph, options.data(), options.size(), &steps));
    succeeded(npu_report_step(steps, index(), result<npu_step>()));
    read_and_release(steps);
  }

  void create_job() { succeeded(npu_job_create(graphs_.any(dice_), jobs_.vacate(dice_))); }

  void feed() {
    const size_t input = index();
    auto port = NPU_INIT(npu_descriptor);
    succeeded(npu_graph_input(graphs_.any(dice_), input, &port));
    std::vector<int64_t> shape = settle_shape(port, dice_.dimension(), dice_);
    if (dice_.one_in(16)) dice_.change_list(shape);
    const npu_type type = dice_.one_in(8) ? static_cast<npu_type>(dice_.below(24)) : port.type;
    const Sample& sample =
        samples_.emplace_back(dice_.one_in(4) ? port.real_type : type, shape, dice_);
    npu_tensor tensor = sample.tensor();
    if (dice_.one_in(4)) tensor.type = NPU_TYPE_UNSPECIFIED, tensor.rank = 0;
    if (dice_.one_in(16)) tensor.size /= 2;
    if (dice_.one_in(32)) tensor.data = nullptr;
    const bool binds = dice_.one_in(2);
    succeeded((binds ? npu_job_bind_input : npu_job_set_input)(jobs_.any(dice_), input, &tensor));
    if (!binds) samples_.pop_back();
  }

  void run() {
    npu_job* job = jobs_.any(dice_);
    const int64_t timeout = dice_.one_of<int64_t>({1'000'000, 1'000'000, 0, 1, 50'000});
    if (dice_.one_in(2)) {
      const npu_job_callback read_error = [](npu_job* done, npu_status, void*) {
        read_text(npu_job_error(done));
      };
      succeeded(npu_job_submit(job, timeout, dice_.below(3), dice_.one_in(2) ? read_error : nullptr,
                               nullptr));
      if (dice_.one_in(2)) return;
      succeeded(npu_job_wait(job, dice_.one_in(4) ? 0 : NPU_NO_TIMEOUT, nullptr));
    } else {
      succeeded(npu_job_run(job, timeout));
    }
    auto output = NPU_INIT(npu_tensor);
    if (succeeded(npu_job_get_output(job, index(), &output))) read_bytes(output.data, output.size);
  }

  void steer_job() {
    npu_job* job = jobs_.any(dice_);
    if (dice_.one_in(4)) succeeded(npu_job_cancel(job));
    if (dice_.one_in(4)) succeeded(npu_job_reset(job));
    if (dice_.one_in(8)) succeeded(npu_job_rewind(job, dice_.integer()));
    auto state = NPU_INIT(npu_tensor);
    if (dice_.one_in(4) && succeeded(npu_job_get_state(job, index(), &state))) {
      read_bytes(state.data, state.size);
      const npu_tensor* const states[] = {&state, &state};
      succeeded(npu_job_set_state(job, states, dice_.below(3)));
    }
    if (dice_.one_in(2)) {
      succeeded(npu_job_set_option(job, dice_.one_of({"quantize", "profile", "profile", ""}),
                                   dice_.one_of({"true", "true", "false", "1"})));
    }
    if (dice_.one_in(2)) {
      // At times misaligned.
      const size_t offset = dice_.one_in(8) ? 1 : 0;
      std::vector<char>& block = blocks_.emplace_back(offset + dice_.below(128));
      succeeded(npu_job_bind_output(job, index(), block.data() + offset, block.size() - offset));
    }
    npu_report* steps = nullptr;
    if (succeeded(npu_job_profile(job, &steps))) read_and_release(steps);
    succeeded(npu_job_get_output(job, index(), result<npu_tensor>()));
  }

  void read_outline() {
    const std::string_view model = pick_fixture(dice_);
    const OptionList options = graph_options();
    npu_outline* outline = nullptr;
    succeeded(npu_outline_read_memory(context(), model.data(), model.size(), options.data(),
                                      options.size(), &outline));
    succeeded(npu_outline_describe(outline, result<npu_outline_info>()));
    succeeded(npu_outline_input(outline, index(), result<npu_descriptor>()));
    succeeded(npu_outline_output(outline, index(), result<npu_descriptor>()));
    succeeded(npu_outline_operator(outline, index(), result<npu_operator>()));
    npu_outline_release(outline);
  }

  void build() {
    if (dice_.one_in(4) || built_.empty()) succeeded(npu_builder_create(builders_.vacate(dice_)));
    npu_builder* builder = builders_.any(dice_);
    add_operator(builder, built_, dice_);
    if (!dice_.one_in(2)) return;
    const OptionList options = graph_options();
    succeeded(npu_builder_build(builder, context(), built_.data(), built_.size(), options.data(),
                                options.size(), graphs_.vacate(dice_)));
  }

  void edit_document() {
    if (documents_.any(dice_) == nullptr) succeeded(npu_nir_create(documents_.vacate(dice_)));
    npu_nir* document = documents_.any(dice_);
    const char* group = dice_.one_of({"", "", "node", "node/nodes", "node/nodes/a", "/", "node//"});
    const char* member = dice_.one_of({"node", "nodes", "a", "edges", "type", "shape", "a/b", ""});
    const Sample array(static_cast<npu_type>(dice_.below(24)), dice_.shape(), dice_);
    const npu_tensor tensor = array.tensor();
    const int64_t count = storable_elements(array.shape);
    const std::vector<const char*> strings(std::max<int64_t>(count, 0),
                                           dice_.one_of({"NIRGraph", "Input", "a"}));
    if (dice_.one_in(2)) succeeded(npu_nir_set_group(document, group, member));
    if (dice_.one_in(4)) succeeded(npu_nir_set_array(document, group, member, &tensor));
    if (dice_.one_in(4) && count >= 0) {
      succeeded(
          npu_nir_set_strings(document, group, member, strings.data(), tensor.shape, tensor.rank));
    }
    if (dice_.one_in(8)) succeeded(npu_nir_remove(document, group, member));
    const std::string path = cat(group, *group == 0 ? "" : "/", member);
    const char* text = nullptr;
    int32_t is_equal = 0;
    succeeded(npu_nir_get(document, path.c_str(), result<npu_nir_entry>()));
    if (succeeded(npu_nir_text(document, path.c_str(), index(), &text))) read_text(text);
    succeeded(npu_nir_equal(document, documents_.any(dice_), &is_equal));
    if (dice_.one_in(8)) {
      succeeded(npu_nir_build(document, context(), nullptr, 0, graphs_.vacate(dice_)));
    }
  }

  void release() {
    if (dice_.one_in(2)) contexts_.vacate(dice_);
    if (dice_.one_in(2)) graphs_.vacate(dice_);
    if (dice_.one_in(4)) jobs_.vacate(dice_);
    if (dice_.one_in(4)) builders_.vacate(dice_);
  }

  Dice& dice_;
  // These outlive the jobs that they are bound to.
  std::list<Sample> samples_;
  std::list<std::vector<char>> blocks_;
  Handles<npu_job, finish_and_release> jobs_;
  Handles<npu_graph, npu_graph_release> graphs_;
  Handles<npu_context, npu_context_release> contexts_;
  Handles<npu_builder, npu_builder_release> builders_;
  Handles<npu_nir, npu_nir_release> documents_;
  std::vector<uint32_t> built_;
};

}  // namespace

void run_calls(std::string_view script) {
  Dice dice = Dice::scripted_by(script);
  // These need nothing of the others, and are far quicker alone.
  if (dice.one_in(2)) {
    return dice.one_of(
        {call_prepare, call_decoder, call_compute_unit, call_conversion, call_generator})(dice);
  }
  Caller(dice).call_all();
}

}  // namespace npu::fuzz
