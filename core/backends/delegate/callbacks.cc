// The functions of a TfLiteContext. They are called from C, so no exception leaves them.

#include <array>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <exception>

#include "backends/delegate/host.h"

namespace npu::delegate {
namespace {

using tfl::Status;

[[noreturn]] void refuse_call(const char* name) {
  fail(ErrorKind::kUnsupported, "it called ", name, ", which this host does not provide");
}

[[gnu::format(printf, 2, 3)]] void report_error(tfl::Context* /*context*/, const char* format,
                                                ...) {
  std::array<char, 512> text{};
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text.data(), text.size(), format, arguments);
  va_end(arguments);
  note_complaint(text.data());
}

}  // namespace

Host& Callbacks::host_of(const tfl::Context* context) {
  return *reinterpret_cast<const Host::Context*>(context)->host;
}

template <class Action>
Status Callbacks::answer(const tfl::Context* context, const Action& action) noexcept {
  Host& host = host_of(context);
  try {
    action(host);
    return Status::kOk;
  } catch (const Error& error) {
    note_complaint(error.detail());
  } catch (const std::exception& exception) {
    note_complaint(exception.what());
  }
  host.has_refused_ = true;
  return Status::kError;
}

void Callbacks::install(tfl::Context& shown) {
  install_for_nodes(shown);
  install_for_memory(shown);
  shown.report_error = report_error;
  shown.get_external_context = [](tfl::Context* context, int32_t slot) {
    const bool is_slot = slot >= 0 && slot < tfl::kExternalContexts;
    return is_slot ? host_of(context).external_contexts_[slot] : nullptr;
  };
  shown.set_external_context = [](tfl::Context* context, int32_t slot, void* external) {
    const bool is_slot = slot >= 0 && slot < tfl::kExternalContexts;
    if (is_slot) host_of(context).external_contexts_[slot] = external;
  };
  shown.get_metadata = [](const tfl::Context* context, const char* name, const char** data,
                          size_t* bytes) {
    // Delegates ask for entries that most models lack, so a miss is no complaint.
    for (const auto& [key, contents] : host_of(context).network_.metadata) {
      if (key != name) continue;
      *data = contents->data<char>();
      *bytes = contents->size();
      return Status::kOk;
    }
    return Status::kError;
  };
  shown.get_eval_tensor = [](const tfl::Context* context, int) -> void* {
    answer(context, [](Host&) { refuse_call("GetEvalTensor"); });
    return nullptr;
  };
  shown.acquire_subgraph = [](tfl::Context* context, int, tfl::Context**) {
    return answer(context, [](Host&) { refuse_call("AcquireSubgraphContext"); });
  };
  shown.release_subgraph = [](tfl::Context* context, int) {
    return answer(context, [](Host&) { refuse_call("ReleaseSubgraphContext"); });
  };
}

void Callbacks::install_for_nodes(tfl::Context& shown) {
  shown.get_execution_plan = [](tfl::Context* context, tfl::IntArray** plan) {
    return answer(context, [&](Host& host) {
      std::vector<int32_t> nodes;
      for (const Piece& piece : host.plan_) nodes.push_back(piece.node);
      *plan = host.keep(nodes);
    });
  };
  shown.get_node = [](tfl::Context* context, int index, tfl::Node** node,
                      tfl::Registration** registration) {
    return answer(context, [&](Host& host) {
      auto& nodes = host.nodes_;
      if (index < 0 || index >= std::ssize(nodes)) {
        fail(ErrorKind::kDevice, "there is no node ", index, " among ", nodes.size());
      }
      *node = &nodes[index].shown;
      *registration = &nodes[index].registration;
    });
  };
  shown.replace_nodes = [](tfl::Context* context, tfl::Registration given,
                           const tfl::IntArray* claimed, tfl::Delegate* delegate) {
    tfl::Registration kernel{};
    std::memcpy(&kernel, &given, tfl::kTrustedRegistrationBytes);
    return answer(context, [&](Host& host) { host.replace(kernel, *claimed, delegate); });
  };
  shown.preview_partitions = [](tfl::Context* context, const tfl::IntArray* claimed,
                                tfl::DelegateParams** partitions, int* count) {
    return answer(context, [&](Host& host) {
      std::vector<tfl::DelegateParams>& preview = host.previews_.emplace_back();
      for (const Piece& piece : host.cut(*claimed)) {
        if (piece.node == Piece::kNew) preview.push_back(host.describe(piece.operations, nullptr));
      }
      *partitions = preview.data();
      *count = static_cast<int>(preview.size());
    });
  };
}

void Callbacks::install_for_memory(tfl::Context& shown) {
  shown.get_tensor = [](const tfl::Context* context, int index) {
    tfl::Tensor* tensor = nullptr;
    answer(context, [&](Host& host) { tensor = &host.tensors_.at(index); });
    return tensor;
  };
  shown.add_tensors = [](tfl::Context* context, int count, int* first) {
    return answer(context, [&](Host& host) {
      TensorTable& tensors = host.tensors_;
      const int32_t index = tensors.add(count);
      if (first != nullptr) *first = index;
      context->tensors_size = tensors.all().size();
    });
  };
  shown.resize_tensor = [](tfl::Context* context, tfl::Tensor* tensor, tfl::IntArray* dims) {
    return answer(context,
                  [&](Host& host) { host.tensors_.resize(*tensor, OwnedArray<int32_t>(dims)); });
  };
  shown.resize_tensor_explicit = [](tfl::Context* context, tfl::Tensor* tensor, int rank,
                                    const int* dims) {
    return answer(context, [&](Host& host) {
      if (rank < 0) fail(ErrorKind::kDevice, "a tensor cannot have rank ", rank);
      host.tensors_.resize(*tensor, make_array(std::span(dims, rank)));
    });
  };
  shown.allocate_for_eval = [](tfl::Context* context, size_t bytes, void** memory) {
    return answer(context, [&](Host& host) { *memory = host.tensors_.allocate(bytes); });
  };
  shown.allocate_persistent = [](tfl::Context* context, size_t bytes) {
    void* memory = nullptr;
    answer(context, [&](Host& host) { memory = host.tensors_.allocate(bytes); });
    return memory;
  };
  shown.request_scratch = [](tfl::Context* context, size_t bytes, int* index) {
    return answer(context, [&](Host& host) {
      host.scratch_.push_back(host.tensors_.allocate(bytes));
      *index = static_cast<int>(host.scratch_.size() - 1);
    });
  };
  shown.get_scratch = [](tfl::Context* context, int index) {
    const std::vector<void*>& scratch = host_of(context).scratch_;
    return index >= 0 && index < std::ssize(scratch) ? scratch[index] : nullptr;
  };
}

}  // namespace npu::delegate
