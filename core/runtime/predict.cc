#include "runtime/predict.h"

#include <algorithm>
#include <utility>

#include "ir/real.h"
#include "process/thread_poll.h"
#include "runtime/job.h"
#include "vision/decode.h"
#include "vision/prepare.h"

namespace npu::runtime {
namespace {

// Hugging Face's exports of DETR take one, to say which pixels are not padding.
bool is_pixel_mask(const Port& port) {
  return port.name == "pixel_mask" && port.value.shape.rank() == 3 &&
         ir::has_real_values(port.value.type);
}

size_t find_picture(const std::vector<Port>& inputs) {
  if (std::ranges::count_if(inputs, is_pixel_mask) + 1 != std::ssize(inputs)) {
    fail(ErrorKind::kUnsupported, "the graph takes ", counted(inputs.size(), "input"),
         ", and predict gives it one picture; prepare, run and decode it yourself");
  }
  return std::ranges::find_if_not(inputs, is_pixel_mask) - inputs.begin();
}

void set_pixel_mask(Job& job, size_t index, const ir::Value& input, const ir::Shape& picture) {
  ir::Typespec spec{input.type, input.shape};
  for (int axis = 0; axis < 3; ++axis)
    spec.shape[axis] = ir::merge(spec.shape[axis], picture[axis]);
  const Buffer bytes(spec.byte_size());
  const std::vector<float> ones(spec.elements(), 1);
  ir::from_real(spec, {}, ones.data(), 0, spec.elements(), bytes.data());
  const Job::Claim runner(job);
  runner->set_input(index, {bytes.data(), bytes.size(), spec});
}

}  // namespace

vision::Prediction predict(const std::shared_ptr<Graph>& graph, const Predicting& request) {
  const std::string& known = graph->output(0).vision;
  vision::Decodable given{.settings = {request.decoding, metadata::Facts::decode(known)}};
  given.labels = request.labels;
  vision::require_head(given);
  const size_t picture = find_picture(graph->inputs());
  const Port& input = graph->input(picture);
  const vision::Preparation preparation({request.frame}, input.value,
                                        {request.preparing, metadata::Facts::decode(input.vision)});
  const ir::Typespec& spec = preparation.spec();
  const vision::Transform& transform = preparation.transform(0);
  const Buffer tensor(spec.byte_size());
  preparation.run(graph->context().isa(), graph->context().pool(), tensor.data());

  const auto job = std::make_shared<Job>(graph);
  Job::Claim(*job)->bind_input(picture, {tensor.data(), tensor.size(), spec});
  for (size_t index = 0; index < graph->inputs().size(); ++index) {
    if (index == picture) continue;
    set_pixel_mask(*job, index, graph->input(index).value,
                   {spec.shape[0], transform.y.tensor, transform.x.tensor});
  }
  job->set_poll(ask_thread_poll, nullptr);
  job->run(request.timeout_ns);

  const Job::Claim runner(*job);
  for (size_t index = 0; index < graph->outputs().size(); ++index) {
    const auto& [result, data] = runner->output(index);
    ir::Value descriptor = graph->output(index).value;
    descriptor.name = graph->output(index).name;
    given.outputs.emplace_back(descriptor, data, result.byte_size(), result);
  }
  if (spec.shape.rank() == 4 && spec.shape[0] > 1) given.settings.given.add("sample", "0");
  const std::vector<const char*> own_labels = metadata::Facts::labels_in(known);
  given.own_labels = own_labels;
  return vision::decode(std::move(given), transform);
}

}  // namespace npu::runtime
