#include "producer.h"

#include <unordered_map>
#include <utility>

namespace nonlin::python {
namespace {

const dlpack::ExchangeApi* exchange_api_of(nb::handle type) {
  constexpr const char* kCapsuleName = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName) == 0) return nullptr;
  const auto* api =
      static_cast<const dlpack::ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), kCapsuleName));
  while (api != nullptr && api->version.major != dlpack::kMajorVersion) api = api->older;
  return api;
}

Producer describe(nb::handle object) {
  Producer producer;
  producer.host = call_python(hosts_function("host_of"), object);
  producer.exchange = exchange_api_of(object.type());
  producer.has_dlpack = nb::cast<bool>(producer.host.attr("has_dlpack"));
  producer.is_mutable = nb::cast<bool>(producer.host.attr("is_mutable"));
  if (nb::hasattr(producer.host, "requires_grad")) {
    producer.requires_grad = producer.host.attr("requires_grad");
    producer.is_grad_enabled = producer.host.attr("is_grad_enabled");
    producer.is_neg = producer.host.attr("is_neg");
    producer.mark_written = producer.host.attr("mark_written");
  }
  return producer;
}

}  // namespace

const Producer& producer_of(nb::handle object) {
  // Guarded by the GIL. Never destroyed, as static destructors run after the interpreter is gone.
  static auto& cache = *new std::unordered_map<PyObject*, Producer>;
  const nb::handle type = object.type();
  if (const auto known = cache.find(type.ptr()); known != cache.end()) return known->second;
  Producer producer = describe(object);
  type.inc_ref();  // Else another type could take its address.
  return cache.emplace(type.ptr(), std::move(producer)).first->second;
}

nb::object hosts_function(const char* name) {
  return nb::module_::import_("nonlin._hosts").attr(name);
}

}  // namespace nonlin::python
