#include "resource.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

namespace nif {
namespace {

class Reaper {
 public:
  // Never destroyed: its thread lasts until the VM exits.
  static Reaper& instance() {
    static auto* const reaper = new Reaper;
    return *reaper;
  }

  void post(void (*release)(void*), void* handle) {
    {
      const std::lock_guard lock(mutex_);
      pending_.push_back({release, handle});
    }
    posted_.notify_one();
  }

 private:
  struct Release {
    void (*release)(void*);
    void* handle;
  };

  Reaper() { std::thread(&Reaper::serve, this).detach(); }

  [[noreturn]] void serve() {
    for (;;) {
      std::unique_lock lock(mutex_);
      posted_.wait(lock, [this] { return !pending_.empty(); });
      const Release next = pending_.front();
      pending_.pop_front();
      lock.unlock();
      next.release(next.handle);
    }
  }

  std::mutex mutex_;
  std::condition_variable posted_;
  std::deque<Release> pending_;
};

// Recompiling purges the module, after which the VM gives it a new resource type. The older types
// stay in this list, so that their handles go on working.
struct KnownType {
  ErlNifResourceType* type;
  const KnownType* older;
};
std::atomic<const KnownType*> known_types{nullptr};

Resource*& content(void* slot) { return *static_cast<Resource**>(slot); }

void* allocate_slot(ErlNifResourceType* type, Resource* resource) {
  void* slot = enif_alloc_resource(type, sizeof(void*));
  content(slot) = resource;
  return slot;
}

void remember(ErlNifResourceType* type) {
  const KnownType* newest = known_types.load();
  if (newest != nullptr && newest->type == type) return;

  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  for (const KnownType* known = known_types; known != nullptr; known = known->older) {
    if (known->type == type) return;
  }
  // One resource is never released. That keeps the type valid, and this library mapped for the
  // reaper and for callbacks that outlive a purge.
  allocate_slot(type, nullptr);
  known_types = new KnownType{type, known_types};
}

}  // namespace

Term Resource::adopt(ErlNifEnv* env, std::unique_ptr<Resource> resource) {
  auto* type = static_cast<ErlNifResourceType*>(enif_priv_data(env));
  remember(type);
  void* slot = allocate_slot(type, resource.release());
  content(slot)->slot_ = slot;
  const Term term{enif_make_resource(env, slot)};
  enif_release_resource(slot);
  return term;
}

Resource* Resource::find(ErlNifEnv* env, Term term) {
  for (const KnownType* known = known_types; known != nullptr; known = known->older) {
    void* slot = nullptr;
    if (enif_get_resource(env, term.raw, known->type, &slot) != 0) return content(slot);
  }
  return nullptr;
}

ErlNifResourceType* Resource::open_type(ErlNifEnv* env) {
  ErlNifResourceTypeInit callbacks{};
  callbacks.dtor = [](ErlNifEnv*, void* slot) { delete content(slot); };
  callbacks.down = [](ErlNifEnv*, void* slot, ErlNifPid*, ErlNifMonitor* monitor) {
    content(slot)->process_down(*monitor);
  };
  // Named after this copy of the library: another release's objects are not ours to take over.
  const std::string name = "npu_" + std::to_string(reinterpret_cast<uintptr_t>(&known_types));
  ErlNifResourceType* type =
      enif_open_resource_type_x(env, name.c_str(), &callbacks, ERL_NIF_RT_TAKEOVER, nullptr);
  if (type != nullptr) return type;
  return enif_open_resource_type_x(env, name.c_str(), &callbacks, ERL_NIF_RT_CREATE, nullptr);
}

void release_off_scheduler(void (*release)(void*), void* handle) noexcept {
  if (enif_thread_type() != ERL_NIF_THR_NORMAL_SCHEDULER) return release(handle);
  try {
    Reaper::instance().post(release, handle);
  } catch (const std::exception&) {
    release(handle);  // a pause is better than a leak
  }
}

Failure closed_error(const char* name) {
  return {NPU_INVALID_ARGUMENT, std::string("the ") + name + " is closed"};
}

void resource_close(ErlNifEnv* /*env*/, Resource* resource) { resource->close(); }

}  // namespace nif
