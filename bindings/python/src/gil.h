// Doing work without the GIL.
#pragma once

#include <Python.h>
#include <unistd.h>

namespace nonlin::python {

// The work must not throw.
template <class Work>
auto without_gil(const Work& work) {
  // An interpreter that is shutting down unwinds a daemon thread that asks for the GIL. Our frames
  // would then drop references without it, so the thread sleeps until the process ends.
  struct SleepIfUnwound {
    bool unwound = true;
    ~SleepIfUnwound() {
      while (unwound) pause();  // NOLINT(bugprone-infinite-loop)
    }
  } guard;
  PyThreadState* thread = PyEval_SaveThread();
  const auto result = work();
  PyEval_RestoreThread(thread);
  guard.unwound = false;
  return result;
}

}  // namespace nonlin::python
