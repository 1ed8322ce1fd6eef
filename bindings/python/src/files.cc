// Lets Python see, or stand in for, the files that a load reads.
#include <cerrno>
#include <exception>
#include <map>

#include "support.h"

namespace npu::python {
namespace {

// This thread's npu_file_reader while it lives. The library must be called without the GIL.
class FileReader {
 public:
  explicit FileReader(py::object reader) : reader_(std::move(reader)) { install(this); }
  FileReader(const FileReader&) = delete;
  FileReader& operator=(const FileReader&) = delete;
  ~FileReader() { install(outer_); }

  void rethrow() const {
    if (raised_) std::rethrow_exception(raised_);
  }

 private:
  struct Answer {
    py::object owner;
    std::string_view contents;
    int32_t error = 0;
  };

  static void install(FileReader* reader) {
    innermost_ = reader;
    npu_thread_set_file_reader(reader == nullptr ? nullptr : read, reader);
  }

  // Each tensor may name the same file, and each wait for the GIL may take 5 ms.
  static int32_t read(const char* path, const void** out_data, size_t* out_size, void* user_data) {
    auto& self = *static_cast<FileReader*>(user_data);
    const auto [entry, is_new] = self.answers_.try_emplace(path);
    Answer& answer = entry->second;
    if (is_new) {
      retake_gil(self.thread_);
      self.ask(path, answer);
      PyEval_SaveThread();
    }
    *out_data = answer.contents.data();
    *out_size = answer.contents.size();
    return answer.error;
  }

  void ask(const char* path, Answer& answer) {
    try {
      answer.owner = reader_(py::bytes(path));
      if (py::isinstance<py::int_>(answer.owner)) {
        answer.error = answer.owner.cast<int32_t>();
      } else if (!answer.owner.is_none()) {
        answer.contents = py::bytes(answer.owner);
      }
    } catch (const std::exception&) {
      raised_ = std::current_exception();
      answer.error = ECANCELED;
    }
  }

  // A signal handler may itself load a model.
  static inline thread_local FileReader* innermost_ = nullptr;

  FileReader* outer_ = innermost_;
  PyThreadState* thread_ = PyThreadState_Get();
  py::object reader_;
  std::map<std::string, Answer> answers_;
  std::exception_ptr raised_;
};

// What the reader raises takes the place of the load's own error.
py::object with_file_reader(const py::object& reader, const py::object& load) {
  FileReader installed(reader);  // NOLINT(misc-const-correctness): the library's calls change it.
  try {
    return load();
  } catch (const py::error_already_set&) {
    installed.rethrow();
    throw;
  }
}

}  // namespace

void define_files(py::module_& module) { module.def("with_file_reader", with_file_reader); }

}  // namespace npu::python
