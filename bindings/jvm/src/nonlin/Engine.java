package nonlin;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.util.Objects;

/** The engine's settings. Each class loader that loads the jar has an engine of its own. */
public final class Engine {
  /** Spark's TaskContext.get, or null where there is no Spark. */
  private static final MethodHandle CURRENT_SPARK_TASK = findSpark();

  private Engine() {}

  public static String version() {
    return Native.version();
  }

  /**
   * A fact about the engine, or null for an unknown key: "isa", the instruction set in use; "isas",
   * those that were built; "cuda", which the jar never has.
   */
  public static String info(String key) {
    return Native.info(Objects.requireNonNull(key, "key"));
  }

  /** Caps the instruction set at "portable", "avx2", "avx512" or "neon"; null lifts the cap. */
  public static void setIsa(String cap) {
    Native.setIsa(cap);
  }

  /** The most threads that a call from this thread uses by default: 1 inside a Spark task. */
  public static int numThreads() {
    return inSparkTask() ? 1 : Native.numThreads();
  }

  /** Sets the default outside Spark tasks. 0 restores NONLIN_NUM_THREADS, else the usable cores. */
  public static void setNumThreads(int count) {
    Native.setNumThreads(count);
  }

  /** Spark already runs a task on each core. */
  static boolean inSparkTask() {
    try {
      return CURRENT_SPARK_TASK != null && (Object) CURRENT_SPARK_TASK.invokeExact() != null;
    } catch (RuntimeException | Error error) {
      throw error;
    } catch (Throwable error) {
      throw new IllegalStateException(error);
    }
  }

  private static MethodHandle findSpark() {
    try {
      Class<?> task = Class.forName("org.apache.spark.TaskContext");
      return MethodHandles.publicLookup()
          .findStatic(task, "get", MethodType.methodType(task))
          .asType(MethodType.methodType(Object.class));
    } catch (ReflectiveOperationException | LinkageError absent) {
      return null;
    }
  }
}
