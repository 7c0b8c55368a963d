import java.util.Arrays;
import java.util.List;
import java.util.Random;
import java.util.function.BiConsumer;
import nonlin.Approximate;
import nonlin.Engine;
import nonlin.Nonlin;

/** nonlin against plain loops: java -cp build/dev/nonlin.jar tools/JvmBenchmark.java [ELEMENTS] */
public final class JvmBenchmark {
  private static final int ROUNDS = 15;
  private static final long WARM_UP_NANOS = 400_000_000;
  private static final long ROUND_NANOS = 20_000_000;

  private interface Kernel extends BiConsumer<float[], float[]> {}

  private record Case(String op, String loop, Kernel plain, Kernel ours) {}

  private static final List<Case> CASES =
      List.of(new Case("elu", "Math.exp", JvmBenchmark::elu, Nonlin::elu),
          new Case("gelu", "A five-term erf with Math.exp", JvmBenchmark::gelu, Nonlin::gelu),
          new Case("gelu, tanh form", "x / (1 + Math.exp(-2u))", JvmBenchmark::geluTanh,
              (x, y) -> Nonlin.gelu(x, y, Approximate.TANH)),
          new Case("softshrink", "Branches", JvmBenchmark::shrinkByBranches, Nonlin::softshrink),
          new Case("softshrink", "Math.min and Math.max", JvmBenchmark::shrinkByClamp,
              Nonlin::softshrink));

  public static void main(String[] args) {
    float[] x = new float[args.length > 0 ? Integer.parseInt(args[0]) : 128 * 1024];
    float[] y = new float[x.length];
    var random = new Random(0);
    for (int i = 0; i < x.length; ++i) {
      x[i] = (float) random.nextGaussian();
    }
    Engine.setNumThreads(1);
    System.out.printf("%d floats, one thread, %s, Java %s; medians in microseconds%n%n", x.length,
        Engine.info("isa"), Runtime.version());
    System.out.println("| Op | The plain loop | Loop | nonlin | Gain |\n|---|---|---|---|---|");
    for (Case each : CASES) {
      checkAgreement(each, x);
      time(each.plain, x, y, WARM_UP_NANOS);
      time(each.ours, x, y, WARM_UP_NANOS);
      double[] plain = new double[ROUNDS];
      double[] ours = new double[ROUNDS];
      for (int round = 0; round < ROUNDS; ++round) {
        plain[round] = time(each.plain, x, y, ROUND_NANOS);
        ours[round] = time(each.ours, x, y, ROUND_NANOS);
      }
      System.out.printf("| %s | %s | %.2f | %.2f | %.1f |%n", each.op, each.loop, median(plain),
          median(ours), median(plain) / median(ours));
    }
  }

  private static void elu(float[] x, float[] y) {
    for (int i = 0; i < x.length; ++i) {
      y[i] = x[i] > 0 ? x[i] : (float) (Math.exp(x[i]) - 1);
    }
  }

  /** Java has no erf: this is Abramowitz and Stegun's 7.1.26. */
  private static void gelu(float[] x, float[] y) {
    for (int i = 0; i < x.length; ++i) {
      double z = Math.abs(x[i]) * Math.sqrt(0.5);
      double t = 1 / (1 + 0.3275911 * z);
      double series = 0.254829592
          + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429)));
      double erf = 1 - t * series * Math.exp(-z * z);
      y[i] = (float) (0.5 * (x[i] + Math.abs(x[i]) * erf));
    }
  }

  private static void geluTanh(float[] x, float[] y) {
    for (int i = 0; i < x.length; ++i) {
      double u = Math.sqrt(2 / Math.PI) * (x[i] + 0.044715 * x[i] * x[i] * x[i]);
      y[i] = (float) (x[i] / (1 + Math.exp(-2 * u)));
    }
  }

  private static void shrinkByBranches(float[] x, float[] y) {
    for (int i = 0; i < x.length; ++i) {
      y[i] = x[i] > 0.5f ? x[i] - 0.5f : x[i] < -0.5f ? x[i] + 0.5f : 0;
    }
  }

  /** The JIT compiler can vectorize this form. */
  private static void shrinkByClamp(float[] x, float[] y) {
    for (int i = 0; i < x.length; ++i) {
      y[i] = x[i] - Math.max(-0.5f, Math.min(0.5f, x[i]));
    }
  }

  private static void checkAgreement(Case each, float[] x) {
    float[] plain = new float[x.length];
    float[] ours = new float[x.length];
    each.plain.accept(x, plain);
    each.ours.accept(x, ours);
    for (int i = 0; i < x.length; ++i) {
      if (!(Math.abs(plain[i] - ours[i]) < 1e-5)) {
        throw new AssertionError(each.op + "(" + x[i] + "): " + plain[i] + " and " + ours[i]);
      }
    }
  }

  /** Microseconds a call. */
  private static double time(Kernel kernel, float[] x, float[] y, long nanos) {
    long start = System.nanoTime();
    long calls = 0;
    long elapsed;
    do {
      kernel.accept(x, y);
      ++calls;
    } while ((elapsed = System.nanoTime() - start) < nanos);
    return elapsed / 1e3 / calls;
  }

  private static double median(double[] values) {
    return Arrays.stream(values).sorted().toArray()[values.length / 2];
  }
}
