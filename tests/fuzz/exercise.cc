#include "exercise.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace npu::fuzz {
namespace {

constexpr size_t kLargestSample = 256 << 10;

npu_context* make_context(const char* isa, const char* threads) {
  const npu_option options[] = {{"isa", isa}, {"threads", threads}};
  npu_context* context = nullptr;
  if (npu_context_create(options, 2, &context) != NPU_OK) report(npu_last_error());
  return context;
}

std::vector<npu_context*> make_contexts() {
  std::vector<npu_context*> contexts;
  while (const char* isa = npu_isa_name(contexts.size())) {
    contexts.push_back(make_context(isa, "1"));
  }
  contexts.push_back(make_context(npu_isa_name(contexts.size() - 1), "3"));
  return contexts;
}

// Small numbers pass for indices and sizes, and so lead further than noise does.
void fill_with_small_numbers(std::vector<char>& data, npu_type type, size_t width, Dice& dice) {
  const int64_t most = type == NPU_TYPE_PRED ? 1 : dice.one_of({0, 1, 1, 2, 3, 5});
  const int64_t least = type == NPU_TYPE_PRED ? 0 : dice.one_of<int64_t>({0, 0, -1, most});
  for (size_t at = 0; at < data.size(); at += width) {
    const int64_t number = dice.between(least, most);
    const auto narrow = static_cast<float>(number) / 2;
    const double wide = narrow;
    const void* source = &number;
    if (type == NPU_TYPE_F32) source = &narrow;
    if (type == NPU_TYPE_F64) source = &wide;
    std::memcpy(&data[at], source, width);
  }
}

std::vector<npu_descriptor> read_ports(const npu_graph* graph, size_t count,
                                       decltype(npu_graph_input) describe) {
  std::vector<npu_descriptor> ports(count, NPU_INIT(npu_descriptor));
  for (size_t index = 0; index < count; ++index) {
    if (succeeded(describe(graph, index, &ports[index]))) read_descriptor(ports[index]);
  }
  return ports;
}

npu_graph_info read_info(const npu_graph* graph) {
  auto info = NPU_INIT(npu_graph_info);
  succeeded(npu_graph_describe(graph, &info));
  for (const char* text : {info.device, info.signature, info.fallback_reason}) read_text(text);
  for (size_t index = 0; index < info.signature_count; ++index) read_text(info.signatures[index]);
  for (size_t index = 0; index < info.placement_count; ++index) {
    auto place = NPU_INIT(npu_placement);
    succeeded(npu_graph_placement(graph, index, &place));
    for (const char* text : {place.op, place.name, place.device, place.reason}) read_text(text);
  }
  return info;
}

void read_output(npu_job* job, size_t index) {
  auto tensor = NPU_INIT(npu_tensor);
  if (!succeeded(npu_job_get_output(job, index, &tensor))) return;
  read_bytes(tensor.data, tensor.size);
  size_t size = 0;
  if (succeeded(npu_type_byte_size(tensor.type, tensor.shape, tensor.rank, &size)) &&
      size != tensor.size) {
    report("an output's size is not that of its shape");
  }
}

// False if it ran out of time.
bool run_once(npu_job* job, const std::vector<npu_descriptor>& inputs,
              const std::vector<npu_descriptor>& outputs, bool quantizes, Dice& dice) {
  const auto type_of = [&](const auto& port) { return quantizes ? port.real_type : port.type; };
  // Tensors in the arena lie side by side, where a sanitizer cannot tell them apart.
  std::list<Sample> bound;
  const int64_t usual = dice.between(1, 8);
  for (size_t index = 0; index < inputs.size(); ++index) {
    const npu_descriptor& port = inputs[index];
    const npu_tensor tensor =
        bound.emplace_back(type_of(port), settle_shape(port, usual, dice), dice).tensor();
    if (!succeeded(npu_job_bind_input(job, index, &tensor))) return true;
  }
  std::list<std::vector<char>> results;
  for (size_t index = 0; index < outputs.size(); ++index) {
    succeeded(npu_job_bind_output(job, index, nullptr, 0));
    if (quantizes || outputs[index].size > kLargestSample || dice.one_in(4)) continue;
    std::vector<char>& result = results.emplace_back(outputs[index].size);
    succeeded(npu_job_bind_output(job, index, result.data(), result.size()));
  }
  const npu_status status = npu_job_run(job, kTimeoutNs);
  if (!succeeded(status)) return status != NPU_TIMEOUT;
  for (size_t index = 0; index < outputs.size(); ++index) read_output(job, index);
  return true;
}

}  // namespace

void report(const std::string& fault) {
  std::fprintf(stderr, "FINDING: %s\n", fault.c_str());
  std::abort();
}

bool succeeded(npu_status status) {
  static const bool explains = std::getenv("NPU_FUZZ_EXPLAIN") != nullptr;
  if (status == NPU_OK) return true;
  const std::string_view message = npu_last_error();
  if (status == NPU_INTERNAL || !message.starts_with(npu_status_name(status))) {
    report(std::string(message));
  }
  if (explains) std::fprintf(stderr, "%s\n", npu_last_error());
  return false;
}

void read_bytes(const void* data, size_t size) {
  static const void* volatile found;
  if (size > 0) found = std::memchr(data, 0x5a, size);
  if (size > 0 && found != nullptr) found = memrchr(data, 0x5a, size);
}

void read_text(const char* text) { read_bytes(text, std::strlen(text) + 1); }

void read_descriptor(const npu_descriptor& descriptor) {
  read_text(descriptor.name);
  if (descriptor.type != NPU_TYPE_UNSPECIFIED && npu_type_name(descriptor.type) == nullptr) {
    report("a descriptor's type has no name");
  }
  if (descriptor.rank > 0) read_bytes(descriptor.shape, descriptor.rank * sizeof(int64_t));
  read_bytes(descriptor.axis_scales, descriptor.axis_count * sizeof(float));
  read_bytes(descriptor.axis_zero_points, descriptor.axis_count * sizeof(int32_t));
}

void read_and_release(npu_report* report) {
  auto info = NPU_INIT(npu_report_info);
  if (succeeded(npu_report_describe(report, &info))) read_text(info.text);
  for (size_t index = 0; index < info.step_count; ++index) {
    auto step = NPU_INIT(npu_step);
    succeeded(npu_report_step(report, index, &step));
    for (const char* text : {step.op, step.name, step.kind, step.kernel}) read_text(text);
    for (size_t fused = 0; fused < step.fused_count; ++fused) read_text(step.fused[fused]);
    read_bytes(step.input_offsets, step.input_count * sizeof(int64_t));
    read_bytes(step.output_offsets, step.output_count * sizeof(int64_t));
  }
  npu_report_release(report);
}

void OptionList::add(const char* key, std::string value) {
  options_.push_back({key, values_.emplace_back(std::move(value)).c_str()});
}

OptionList load_options() {
  OptionList options;
  options.add("memory_limit", std::to_string(16 << 20));
  return options;
}

npu_context* pick_context(Dice& dice) {
  static const auto& contexts = *new std::vector(make_contexts());
  const uint64_t choice = dice.below(12);
  if (choice == 11) return contexts.back();
  return contexts[choice < 3 ? contexts.size() - 2 : choice % (contexts.size() - 1)];
}

Sample::Sample(npu_type type, std::vector<int64_t> shape, Dice& dice)
    : type(type), shape(std::move(shape)) {
  size_t size = 0;
  const auto rank = static_cast<int32_t>(this->shape.size());
  if (!succeeded(npu_type_byte_size(type, this->shape.data(), rank, &size))) return;
  if (size > kLargestSample) return;
  data = std::vector<char>(size);
  Dice noise(dice.below(256));
  const size_t width = npu_type_bits(type) / 8;
  if (width == 0 || width > 8 || noise.one_in(width <= 2 ? 2 : 8)) {
    for (char& byte : data) byte = static_cast<char>(noise.below(256));
    return;
  }
  fill_with_small_numbers(data, type, width, noise);
  for (int64_t count = noise.one_of({0, 0, 1, 3}); count > 0; --count) {
    noise.change_element(data, width, type == NPU_TYPE_F32 || type == NPU_TYPE_F64);
  }
}

npu_tensor Sample::tensor() const {
  auto tensor = NPU_INIT(npu_tensor);
  tensor.data = data.data();
  tensor.size = data.size();
  tensor.type = type;
  tensor.rank = static_cast<int32_t>(shape.size());
  tensor.shape = shape.data();
  return tensor;
}

std::vector<int64_t> settle_shape(const npu_descriptor& descriptor, int64_t usual, Dice& dice) {
  std::vector<int64_t> shape(descriptor.rank < 0 ? dice.below(6) : descriptor.rank, -1);
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (descriptor.rank > 0) shape[axis] = descriptor.shape[axis];
    if (shape[axis] < 0) shape[axis] = dice.one_in(4) ? dice.dimension() : usual;
  }
  return shape;
}

void exercise_and_release(npu_graph* graph, Dice& dice) {
  const Handle<npu_graph> owned(graph, npu_graph_release);
  const npu_graph_info info = read_info(graph);
  const auto inputs = read_ports(graph, info.input_count, npu_graph_input);
  const auto outputs = read_ports(graph, info.output_count, npu_graph_output);
  npu_report* steps = nullptr;
  if (dice.one_in(4) && succeeded(npu_graph_plan(graph, nullptr, 0, &steps))) {
    read_and_release(steps);
  }

  npu_job* job = nullptr;
  if (!succeeded(npu_job_create(graph, &job))) return;
  const bool quantizes = dice.one_in(8) && succeeded(npu_job_set_option(job, "quantize", "true"));
  const bool profiles = dice.one_in(8) && succeeded(npu_job_set_option(job, "profile", "true"));
  for (int run = 0; run < 3 && run_once(job, inputs, outputs, quantizes, dice); ++run) {
    if (profiles && succeeded(npu_job_profile(job, &steps))) read_and_release(steps);
  }
  npu_job_release(job);
}

void load_and_exercise(std::string_view model, const OptionList& options, Dice& dice) {
  npu_graph* graph = nullptr;
  if (succeeded(npu_graph_load_memory(pick_context(dice), model.data(), model.size(),
                                      options.data(), options.size(), &graph))) {
    exercise_and_release(graph, dice);
  }
}

}  // namespace npu::fuzz
