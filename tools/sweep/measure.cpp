#include "sweep/measure.h"

#include <atomic>
#include <future>
#include <mutex>

namespace proof {

Call derivative_call(const Variant& variant, int order, const Tensor& x) {
  Call call = order == 0 ? Call::of(variant, {}, {x})
                         : Call::of(variant, {NONLIN_BACKWARD, order},
                                    {Tensor::full(x.dtype, x.shape, 1), x});
  call.num_threads = 1;
  return call;
}

void in_parallel(int threads, int64_t count, const std::function<void(int64_t)>& task) {
  std::atomic<int64_t> next = 0;
  std::vector<std::future<void>> workers(threads);
  for (auto& worker : workers) {
    worker = std::async(std::launch::async, [&] {
      for (int64_t i = next++; i < count; i = next++) task(i);
      mpfr_free_cache();
    });
  }
  for (auto& worker : workers) worker.get();
}

std::vector<Worst> measure_sample(const Variant& variant, const Oracle& oracle,
                                  const std::vector<double>& inputs, int threads) {
  const Tensor x = Tensor::of(oracle.dtype(), inputs);
  std::vector<std::vector<double>> results;
  for (int order = 0; order <= kMaxOrder; ++order) {
    const Call call = derivative_call(variant, order, x);
    run(call);
    results.push_back(call.outputs[0].values());
  }

  std::vector<Worst> worst(results.size());
  std::mutex mutex;
  in_parallel(threads, std::ssize(inputs), [&](int64_t i) {
    const Jet jet = oracle.evaluate(inputs[i]);
    const std::scoped_lock lock(mutex);
    for (size_t order = 0; order < worst.size(); ++order) {
      worst[order].merge(judge(inputs[i], results[order][i], jet[order], x.dtype));
    }
  });
  return worst;
}

}  // namespace proof
