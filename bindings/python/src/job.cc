#include <atomic>
#include <cerrno>
#include <cmath>

#include "graph.h"
#include "reports.h"
#include "signals.h"
#include "tensors.h"

namespace npu::python {
namespace {

bool wants_reals(py::handle quantize) {
  return argument<bool>("quantize", "True or False", quantize);
}

// Library threads never take the GIL, so they cannot deadlock with Python or trip over its
// shutdown. They report the end of a run by writing its ticket to a pipe.
struct Notice {
  static void send(npu_job* /*job*/, npu_status /*status*/, void* user_data) {
    const std::unique_ptr<Notice> notice(static_cast<Notice*>(user_data));
    while (write(notice->pipe, &notice->ticket, sizeof notice->ticket) < 0 && errno == EINTR) {
    }
  }

  int pipe;
  uint64_t ticket;
};

// A dict's values in the graph's order, or None unless its keys name each input once.
py::object in_order(const Graph& graph, const py::dict& inputs) {
  if (inputs.size() != graph.inputs.size()) return py::none();
  py::tuple values(inputs.size());
  for (const auto& [name, value] : inputs) {
    py::detail::make_caster<std::string> key;
    if (!PyUnicode_Check(name.ptr()) || !key.load(name, false)) return py::none();
    const size_t index = graph.find_input(key);
    if (PyTuple_GET_ITEM(values.ptr(), index) != nullptr) return py::none();
    values[index] = value;
  }
  return values;
}

// The graph's inputs as the library can read them in place, or nothing if any needs encoding.
std::optional<std::vector<Borrowed>> borrow_all(const Graph& graph, py::handle given,
                                                bool quantize) {
  auto inputs = py::reinterpret_borrow<py::object>(given);
  if (PyDict_CheckExact(inputs.ptr())) inputs = in_order(graph, inputs);
  if (!PyList_Check(inputs.ptr()) && !PyTuple_Check(inputs.ptr())) return std::nullopt;
  const size_t count = graph.inputs.size();
  if (static_cast<size_t>(PySequence_Fast_GET_SIZE(inputs.ptr())) != count) return std::nullopt;
  std::vector<Borrowed> result;
  result.reserve(count);
  for (size_t i = 0; i < count; ++i) {
    const npu_descriptor& input = graph.inputs[i];
    auto borrowed = Borrowed::from(PySequence_Fast_GET_ITEM(inputs.ptr(), i),
                                   quantize ? input.real_type : input.type);
    if (!borrowed) return std::nullopt;
    result.push_back(std::move(*borrowed));
  }
  return result;
}

class Job {
 public:
  explicit Job(std::shared_ptr<Graph> graph) : graph_(std::move(graph)) {
    npu_job* job = nullptr;
    check(npu_job_create(graph_->handle.get(), &job));
    handle_.reset(job);
  }

  [[nodiscard]] npu_job* get() const { return handle_.get(); }
  [[nodiscard]] const Graph& graph() const { return *graph_; }

  void set_quantize(bool quantize) {
    if (quantize == quantize_) return;
    check(npu_job_set_option(get(), "quantize", quantize ? "true" : "false"));
    quantize_ = quantize;
  }

  void set_input(size_t index, const Borrowed& input) {
    const npu_tensor tensor = input.tensor();
    const auto call = [&] { return npu_job_set_input(get(), index, &tensor); };
    check(tensor.size < kLongCopy ? call() : without_gil(call));
    if (index < bound_inputs_.size()) bound_inputs_[index].reset();
  }

  // False, with nothing changed, if the inputs have to be encoded first.
  bool set_inputs(py::handle inputs) {
    const auto borrowed = borrow_all(*graph_, inputs, quantize_);
    if (!borrowed) return false;
    for (size_t i = 0; i < borrowed->size(); ++i) set_input(i, (*borrowed)[i]);
    return true;
  }

  void bind_input(size_t index, Borrowed input) {
    bound_inputs_.resize(graph_->inputs.size());
    const npu_tensor tensor = input.tensor();
    check(npu_job_bind_input(get(), index, &tensor));
    bound_inputs_[index] = std::move(input);
  }

  void bind_output(size_t index, std::optional<py::array> buffer) {
    bound_outputs_.resize(graph_->info.output_count);
    if (buffer) require_plain(*buffer);
    check(npu_job_bind_output(get(), index, buffer ? buffer->mutable_data() : nullptr,
                              buffer ? static_cast<size_t>(buffer->nbytes()) : 0));
    bound_outputs_[index] = buffer ? py::object(*buffer) : py::object();
  }

  py::list run(int64_t timeout_ns) {
    // It repeats a cancel that came while the inputs were being set, before there was a run to
    // stop.
    SignalWatch watch{&cancelled};
    check(npu_job_set_poll(get(), SignalWatch::poll, &watch));
    watch.finish(without_gil([&] { return npu_job_run(get(), timeout_ns); }));
    return outputs();
  }

  void submit(int64_t timeout_ns, Notice notice) {
    auto owned = std::make_unique<Notice>(notice);
    check(npu_job_submit(get(), timeout_ns, 0, Notice::send, owned.get()));
    std::ignore = owned.release();
  }

  py::list finish() {
    // The run has almost always settled, and the GIL is slow to win back.
    int32_t is_settled = 0;
    npu_status status = npu_job_wait(get(), 0, &is_settled);
    if (is_settled == 0)
      status = without_gil([&] { return npu_job_wait(get(), NPU_NO_TIMEOUT, nullptr); });
    if (status != NPU_OK) throw Failure(status, npu_job_error(get()));
    return outputs();
  }

  py::object output(size_t index) {
    auto tensor = NPU_INIT(npu_tensor);
    check(npu_job_get_output(get(), index, &tensor));
    return to_python(tensor, index < bound_outputs_.size() ? bound_outputs_[index] : py::handle());
  }

  py::list outputs() {
    py::list result(graph_->info.output_count);
    for (size_t i = 0; i < graph_->info.output_count; ++i) result[i] = output(i);
    return result;
  }

  bool busy = false;
  std::atomic<bool> cancelled = false;

 private:
  std::shared_ptr<Graph> graph_;
  std::vector<std::optional<Borrowed>> bound_inputs_;
  std::vector<py::object> bound_outputs_;
  Owned<npu_job, npu_job_release> handle_;
  bool quantize_ = false;
};

using JobHandle = Closable<Job>;

JobHandle create_job(const Closable<Graph>& graph, bool profile) {
  auto job = std::make_shared<Job>(graph.open());
  if (profile) check(npu_job_set_option(job->get(), "profile", "true"));
  return {std::move(job), "job"};
}

void put_input(const JobHandle& self, size_t index, const Encoded& input, bool quantize,
               bool borrow) {
  const Exclusive job(self);
  job->set_quantize(quantize);
  borrow ? job->bind_input(index, Borrowed(input)) : job->set_input(index, Borrowed(input));
}

void bind_output(const JobHandle& self, size_t index, std::optional<py::array> buffer,
                 bool quantize) {
  const Exclusive job(self);
  job->set_quantize(quantize);
  job->bind_output(index, std::move(buffer));
}

py::object run_job(const JobHandle& self, py::handle inputs, py::handle timeout,
                   py::handle quantize) {
  const int64_t timeout_ns = nanoseconds(timeout);
  const Exclusive job(self);
  job->cancelled = false;
  job->set_quantize(wants_reals(quantize));
  if (!inputs.is_none() && !job->set_inputs(inputs)) return py::none();
  return job->run(timeout_ns);
}

bool set_inputs(const JobHandle& self, py::handle inputs, py::handle quantize) {
  const Exclusive job(self);
  job->set_quantize(wants_reals(quantize));
  return job->set_inputs(inputs);
}

void submit(const JobHandle& self, py::handle timeout, int pipe, uint64_t ticket) {
  Exclusive(self)->submit(nanoseconds(timeout), {pipe, ticket});
}

size_t find_output(const JobHandle& self, const std::string& name) {
  size_t index = 0;
  check(npu_graph_find_output(self.open()->graph().handle.get(), c_string(name), &index));
  return index;
}

py::object get_state(const JobHandle& self, size_t index) {
  const Exclusive job(self);
  auto tensor = NPU_INIT(npu_tensor);
  check(npu_job_get_state(job->get(), index, &tensor));
  return to_python(tensor);
}

void set_state(const JobHandle& self, const std::vector<Encoded>& values) {
  const std::vector<Borrowed> borrowed(values.begin(), values.end());
  std::vector<npu_tensor> tensors(borrowed.size());
  std::vector<const npu_tensor*> pointers;
  for (size_t index = 0; index < borrowed.size(); ++index)
    pointers.push_back(&(tensors[index] = borrowed[index].tensor()));
  check(npu_job_set_state(Exclusive(self)->get(), pointers.data(), pointers.size()));
}

void rewind_job(const JobHandle& self, int64_t length) {
  check(npu_job_rewind(Exclusive(self)->get(), length));
}

py::dict profile(const JobHandle& self) {
  npu_report* report = nullptr;
  check(npu_job_profile(Exclusive(self)->get(), &report));
  return report_fields(Report(report));
}

void cancel(const JobHandle& self) {
  if (self.closed()) return;
  const auto job = self.open();
  job->cancelled = true;
  check(npu_job_cancel(job->get()));
}

py::object run_once(const Closable<Graph>& self, py::handle inputs, py::handle timeout,
                    py::handle in_reals) {
  const int64_t timeout_ns = nanoseconds(timeout);
  const bool quantize = wants_reals(in_reals);
  const auto graph = self.open();
  const auto borrowed = borrow_all(*graph, inputs, quantize);
  if (!borrowed) return py::none();
  Job job(graph);
  job.set_quantize(quantize);
  for (size_t i = 0; i < borrowed->size(); ++i) {
    const npu_tensor tensor = (*borrowed)[i].tensor();
    check(npu_job_bind_input(job.get(), i, &tensor));
  }
  for (const auto& [index, output] : graph->large_outputs) {
    if (!quantize) job.bind_output(index, array_for(output));
  }
  return job.run(timeout_ns);
}

// pybind11's dispatch is slow beside a tiny run, so this call goes round it.
PyObject* run_graph(PyObject* /*module*/, PyObject* const* arguments, Py_ssize_t count) {
  try {
    if (count != 4) throw py::type_error("run_graph takes 4 arguments");
    const auto& graph = argument<const Closable<Graph>&>("graph", "a graph", arguments[0]);
    return run_once(graph, arguments[1], arguments[2], arguments[3]).release().ptr();
  } catch (const std::exception&) {
    // Thrown again inside a function of pybind11's, which turns it into a Python error.
    const py::cpp_function rethrow(
        [error = std::current_exception()] { std::rethrow_exception(error); });
    return PyObject_CallNoArgs(rethrow.ptr());
  }
}

PyMethodDef direct_calls[] = {
    {"run_graph", reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(run_graph)),
     METH_FASTCALL, nullptr},
    {}};

}  // namespace

void define_job(py::module_& module) {
  if (PyModule_AddFunctions(module.ptr(), direct_calls) != 0) throw py::error_already_set();
  module.def("create_job", create_job);
  define_ports(define_closable<Job>(module, "Job"))
      .def("find_output", find_output)
      .def("put_input", put_input)
      .def("set_inputs", set_inputs)
      .def("bind_output", bind_output)
      .def("run", run_job)
      .def("submit", submit)
      .def("finish", [](const JobHandle& self) { return Exclusive(self)->finish(); })
      .def("output", [](const JobHandle& self, size_t i) { return Exclusive(self)->output(i); })
      .def("reset", [](const JobHandle& self) { check(npu_job_reset(Exclusive(self)->get())); })
      .def("get_state", get_state)
      .def("set_state", set_state)
      .def("rewind", rewind_job)
      .def("profile", profile)
      .def("cancel", cancel);
}

}  // namespace npu::python
