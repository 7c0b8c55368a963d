#pragma once

#include <jni.h>

#include "nonlin/nonlin.h"

namespace nonlin::jvm {

/// Leaves a pending exception of a class such as "java/lang/OutOfMemoryError".
inline void throw_java(JNIEnv* env, const char* type, const char* message) {
  if (jclass found = env->FindClass(type)) env->ThrowNew(found, message);
}

inline void throw_unless_ok(JNIEnv* env, nonlin_status status) {
  if (status == NONLIN_OK) return;
  const bool memory = status == NONLIN_ERROR_MEMORY;
  throw_java(env, memory ? "java/lang/OutOfMemoryError" : "java/lang/IllegalArgumentException",
             nonlin_last_error());
}

}  // namespace nonlin::jvm
