// Native objects that terms refer to, and the release of the library's handles behind them.
#pragma once

#include <concepts>
#include <memory>
#include <mutex>
#include <string>

#include "term.h"

namespace nif {

// The destructor runs on a normal scheduler, once no term refers to the object.
class Resource {
 public:
  Resource() = default;
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  // Lets go of the library's handle. Calls that are under way keep it until they end.
  virtual void close() = 0;
  virtual void process_down(const ErlNifMonitor& /*monitor*/) {}

  // Passes the object to the VM's garbage collector.
  static Term adopt(ErlNifEnv* env, std::unique_ptr<Resource> resource);
  // Null if the term is no resource of this library.
  static Resource* find(ErlNifEnv* env, Term term);
  // For the load and upgrade callbacks. The result is the module's private data; null on failure.
  static ErlNifResourceType* open_type(ErlNifEnv* env);

  static constexpr const char* kName = "handle";

 protected:
  // The VM's side of the object, for enif_keep_resource and monitors.
  [[nodiscard]] void* slot() const { return slot_; }

 private:
  void* slot_ = nullptr;
};

template <std::derived_from<Resource> T>
T* read(ErlNifEnv* env, Term term, As<T*> /*as*/) {
  auto* resource = dynamic_cast<T*>(Resource::find(env, term));
  if (resource == nullptr) throw BadTerm(env, term, std::string("a ") + T::kName);
  return resource;
}

// Releasing may unmap a large model or join threads, so a normal scheduler leaves it to a thread
// of ours. Any other thread releases at once.
void release_off_scheduler(void (*release)(void*), void* handle) noexcept;

template <auto Release, typename Handle>
std::shared_ptr<Handle> share(Handle* handle) {
  return {handle, [](Handle* last) {
            release_off_scheduler([](void* erased) { Release(static_cast<Handle*>(erased)); },
                                  last);
          }};
}

Failure closed_error(const char* name);

// A handle that any number of processes may use, and close, at once.
template <typename Handle>
class SharedHandle : public Resource {
 public:
  SharedHandle(const char* name, std::shared_ptr<Handle> handle)
      : name_(name), handle_(std::move(handle)) {}

  std::shared_ptr<Handle> get_if_open() const {
    const std::lock_guard lock(mutex_);
    return handle_;
  }
  std::shared_ptr<Handle> get() const {
    std::shared_ptr<Handle> handle = get_if_open();
    if (!handle) throw closed_error(name_);
    return handle;
  }

  void close() override {
    std::shared_ptr<Handle> last;  // released after the lock
    const std::lock_guard lock(mutex_);
    last.swap(handle_);
  }

 private:
  const char* name_;
  mutable std::mutex mutex_;
  std::shared_ptr<Handle> handle_;
};

void resource_close(ErlNifEnv* env, Resource* resource);

}  // namespace nif
