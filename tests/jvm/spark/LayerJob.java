import java.io.Serializable;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.stream.IntStream;
import nonlin.Engine;
import nonlin.Tensor;
import nonlin.nn.PReLU;
import org.apache.spark.SparkEnv;
import org.apache.spark.api.java.JavaSparkContext;
import org.apache.spark.broadcast.Broadcast;

/** A PReLU's weight gradient, on the cluster and in one process, for test_spark.py to compare. */
public final class LayerJob {
  private static final int PARTITIONS = 4;
  private static final int ROWS = 500;
  private static final int CHANNELS = 3;

  private static final class Part implements Serializable {
    private static final long serialVersionUID = 1;

    final String executor = SparkEnv.get().executorId();
    final int threads = Engine.numThreads();
    final double[] inClosure;
    final double[] broadcast;

    Part(int index, PReLU layer, PReLU shared) {
      inClosure = gradient(layer, index * ROWS, ROWS);
      broadcast = gradient(shared, index * ROWS, ROWS);
    }
  }

  public Map<String, List<?>> run(JavaSparkContext context) {
    var layer = new PReLU(Tensor.of(new double[] {0.1, -0.2, 0.3}));
    layer.setScaleW(0.5);
    Broadcast<PReLU> shared = context.broadcast(layer);
    List<Part> parts =
        context.parallelize(IntStream.range(0, PARTITIONS).boxed().toList(), PARTITIONS)
            .map(index -> new Part(index, layer, shared.value()))
            .collect();
    return Map.of("executors", parts.stream().map(part -> part.executor).toList(), "threads",
        parts.stream().map(part -> part.threads).toList(), "closure",
        sum(parts.stream().map(part -> part.inClosure).toList()), "broadcast",
        sum(parts.stream().map(part -> part.broadcast).toList()), "local",
        sum(List.of(gradient(layer, 0, PARTITIONS * ROWS))));
  }

  /** Of half the squared output, so that the weight's values count too. */
  private static double[] gradient(PReLU original, int firstRow, int rows) {
    double[] data = new Random(0).doubles(PARTITIONS * ROWS * CHANNELS, -1, 1).toArray();
    Tensor x = Tensor.of(data).view(firstRow * CHANNELS, rows, CHANNELS);
    var layer = original.cloneModule();
    layer.accGradParameters(x, layer.updateOutput(x));
    return layer.gradWeight().toDoubleArray();
  }

  private static List<Double> sum(List<double[]> gradients) {
    List<Double> total = new ArrayList<>();
    IntStream.range(0, CHANNELS)
        .forEach(i -> total.add(gradients.stream().mapToDouble(part -> part[i]).sum()));
    return total;
  }
}
