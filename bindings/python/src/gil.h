// Doing work during which the thread may give up the GIL.
#pragma once

#include <Python.h>
#include <unistd.h>

#include <exception>

namespace nonlin::python {

// An interpreter that is shutting down unwinds a daemon thread that asks for the GIL. Our frames
// would then drop references without it, so such a thread sleeps here until the process ends.
template <class Work>
auto sleeping_at_shutdown(const Work& work) {
  struct SleepIfUnwound {
    bool returned = false;
    ~SleepIfUnwound() {
      while (!returned && std::uncaught_exceptions() == 0) pause();  // NOLINT(*-infinite-loop)
    }
  } guard;
  auto result = work();
  guard.returned = true;
  return result;
}

// The work must not throw.
template <class Work>
auto without_gil(const Work& work) {
  return sleeping_at_shutdown([&] {
    PyThreadState* thread = PyEval_SaveThread();
    const auto result = work();
    PyEval_RestoreThread(thread);
    return result;
  });
}

}  // namespace nonlin::python
