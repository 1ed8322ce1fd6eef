#include "runtime/load/cix_order.h"

#include <algorithm>
#include <numeric>

namespace npu::runtime {
namespace {

bool is_named(const Port& original, const std::string& name) {
  return !name.empty() && (original.name == name || original.value.name == name);
}

// Types tell nothing, since the compiler changes them.
bool may_have_size_of(const Port& original, const Port& port) {
  const ir::Shape& shape = original.value.shape;
  if (!port.vendor.has_named_type || !shape.has_rank()) return true;
  int64_t rest = port.value.elements();
  if (shape.is_fixed()) return shape.elements() == rest;
  for (const int64_t size : shape) {
    if (size == ir::kDynamic) continue;
    if (size == 0 || rest % size != 0) return false;
    rest /= size;
  }
  return true;
}

std::string names_at(const std::vector<Port>& originals, const std::vector<size_t>& places) {
  std::vector<std::string> names;
  names.reserve(places.size());
  for (const size_t place : places) names.push_back(quote(originals[place].name));
  return join(names);
}

std::vector<size_t> first_places(size_t count) {
  std::vector<size_t> places(count);
  std::iota(places.begin(), places.end(), 0);
  return places;
}

class Matching {
 public:
  Matching(const std::vector<Port>& ports, const std::vector<Port>& originals)
      : ports_(ports),
        originals_(originals),
        free_ports_(first_places(ports.size())),
        free_originals_(free_ports_),
        order_(ports.size()) {}

  // Pairs off each port that has one candidate left, until none has.
  template <class Fits>
  void pair_by(const Fits& fits) {
    for (size_t at = 0; at < free_ports_.size();) {
      const std::vector<size_t> found = candidates(free_ports_[at], fits);
      if (found.size() != 1) {
        ++at;
        continue;
      }
      order_[found[0]] = free_ports_[at];
      std::erase(free_originals_, found[0]);
      free_ports_.erase(free_ports_.begin() + static_cast<ptrdiff_t>(at));
      at = 0;
    }
  }

  Order finish(const char* noun) {
    // A last pair whose sizes differ is refused when it is given its shape.
    pair_by([](const Port&, const Port&) { return true; });
    if (free_ports_.empty()) return order_;
    for (const size_t place : free_ports_) {
      if (!candidates(place, may_have_size_of).empty()) continue;
      fail(ErrorKind::kInvalidArgument, "in the .cix, ", ports_[place].place, " has ",
           counted(ports_[place].value.elements(), "element"),
           ", which fits none of the fallback's ", names_at(originals_, free_originals_));
    }
    fail(ErrorKind::kInvalidArgument, "neither names nor sizes tell which ", noun,
         "s of the .cix are the fallback's ", names_at(originals_, free_originals_),
         "; give the option \"", noun, "_order\", with all of ",
         names_at(originals_, first_places(originals_.size())), " in the order that the .cix has");
  }

 private:
  template <class Fits>
  std::vector<size_t> candidates(size_t port, const Fits& fits) const {
    std::vector<size_t> found = free_originals_;
    std::erase_if(found, [&](size_t place) { return !fits(originals_[place], ports_[port]); });
    return found;
  }

  const std::vector<Port>& ports_;
  const std::vector<Port>& originals_;
  std::vector<size_t> free_ports_;
  std::vector<size_t> free_originals_;
  Order order_;
};

}  // namespace

Order given_order(const std::vector<Port>& originals, const std::vector<std::string>& names,
                  const char* noun) {
  Order order;
  std::vector<size_t> unused = first_places(names.size());
  for (const Port& original : originals) {
    const auto found =
        std::ranges::find_if(unused, [&](size_t at) { return is_named(original, names[at]); });
    if (found == unused.end()) break;
    order.push_back(*found);
    unused.erase(found);
  }
  if (order.size() != originals.size() || !unused.empty()) {
    fail(ErrorKind::kInvalidArgument, "the option \"", noun,
         "_order\" takes each of the fallback's ", noun, "s once (",
         names_at(originals, first_places(originals.size())), "), got ", join(names));
  }
  return order;
}

Order match_order(const std::vector<Port>& ports, const std::vector<Port>& originals,
                  const std::vector<std::string>& names, const char* noun) {
  if (names.empty()) {
    Matching matching(ports, originals);
    matching.pair_by(
        [](const Port& original, const Port& port) { return is_named(original, port.name); });
    matching.pair_by(may_have_size_of);
    return matching.finish(noun);
  }
  Order order = given_order(originals, names, noun);
  for (size_t place = 0; place < order.size(); ++place) {
    const Port& port = ports[order[place]];
    const auto has_its_name = [&](const Port& original) { return is_named(original, port.name); };
    if (!has_its_name(originals[place]) && std::ranges::any_of(originals, has_its_name)) {
      fail(ErrorKind::kInvalidArgument, "the .cix has ", port.label(), ", and the option \"", noun,
           "_order\" says that it is ", quote(originals[place].name));
    }
  }
  return order;
}

}  // namespace npu::runtime
