import java.util.Arrays;
import java.util.Random;
import nonlin.DType;
import nonlin.Nonlin;
import nonlin.Tensor;
import nonlin.nn.PReLU;

/** Recovers a PReLU's slopes: java -cp build/dev/nonlin.jar examples/jvm/LearnSlopes.java */
public final class LearnSlopes {
  public static void main(String[] args) {
    int batch = 256;
    float[] slopes = {0.1f, 0.5f, -0.3f};
    float[] data = new float[batch * slopes.length];
    var random = new Random(0);
    for (int i = 0; i < data.length; ++i) {
      data[i] = (float) random.nextGaussian();
    }
    Tensor x = Tensor.of(data, batch, slopes.length);
    Tensor target = Nonlin.prelu(x, Tensor.of(slopes), Tensor.zeros(DType.FLOAT32, x.shape()));

    var layer = new PReLU(slopes.length);
    float[] wanted = target.toFloatArray();
    float[] error = new float[data.length];
    for (int step = 0; step < 100; ++step) {
      float[] y = (float[]) layer.updateOutput(x).array();
      for (int i = 0; i < error.length; ++i) {
        error[i] = (y[i] - wanted[i]) / batch;
      }
      layer.zeroGradParameters();
      layer.accGradParameters(x, Tensor.of(error, x.shape()));
      layer.updateParameters(1);
    }
    System.out.println("learned " + Arrays.toString(layer.weight().toFloatArray()));
  }
}
