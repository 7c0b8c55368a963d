import java.util.ArrayList;
import java.util.HashMap;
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

  /** Only the JDK's classes: the driver's Kryo need not see a jar that was added late. */
  private static HashMap<String, Object> part(int index, PReLU layer, PReLU shared) {
    return new HashMap<>(Map.of("executor", SparkEnv.get().executorId(), "threads",
        Engine.numThreads(), "closure", gradient(layer, index * ROWS, ROWS), "broadcast",
        gradient(shared, index * ROWS, ROWS)));
  }

  public Map<String, List<?>> run(JavaSparkContext context) {
    var layer = new PReLU(Tensor.of(new double[] {0.1, -0.2, 0.3}));
    layer.setScaleW(0.5);
    Broadcast<PReLU> shared = context.broadcast(layer);
    List<HashMap<String, Object>> parts =
        context.parallelize(IntStream.range(0, PARTITIONS).boxed().toList(), PARTITIONS)
            .map(index -> part(index, layer, shared.value()))
            .collect();
    return Map.of("executors", parts.stream().map(part -> part.get("executor")).toList(), "threads",
        parts.stream().map(part -> part.get("threads")).toList(), "closure",
        sum(parts.stream().map(part -> (double[]) part.get("closure")).toList()), "broadcast",
        sum(parts.stream().map(part -> (double[]) part.get("broadcast")).toList()), "local",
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
