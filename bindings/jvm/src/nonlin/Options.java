package nonlin;

/** How a call runs. Immutable: start from {@link #DEFAULT}. */
public final class Options {
  public static final Options DEFAULT = new Options(1, false, 1, 0);

  final int order;
  final boolean accumulate;
  final double scale;
  final int numThreads;

  private Options(int order, boolean accumulate, double scale, int numThreads) {
    this.order = order;
    this.accumulate = accumulate;
    this.scale = scale;
    this.numThreads = numThreads;
  }

  /** The order of the derivative that a pointwise op's backward pass multiplies by. */
  public Options order(int order) {
    return new Options(order, accumulate, scale, numThreads);
  }

  /** Whether a weight's gradient is added to its old value. */
  public Options accumulate(boolean accumulate) {
    return new Options(order, accumulate, scale, numThreads);
  }

  /** The factor of a weight's gradient. */
  public Options scale(double scale) {
    return new Options(order, accumulate, scale, numThreads);
  }

  /** The most threads to use; 0 is {@link Engine#numThreads}. */
  public Options numThreads(int numThreads) {
    return new Options(order, accumulate, scale, numThreads);
  }
}
