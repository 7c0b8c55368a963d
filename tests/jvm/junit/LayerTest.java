import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNotEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertSame;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.lang.reflect.Constructor;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import java.util.function.Supplier;
import java.util.jar.JarFile;
import nonlin.DType;
import nonlin.Op;
import nonlin.Tensor;
import nonlin.nn.GLU;
import nonlin.nn.Layer;
import nonlin.nn.LogSumExp;
import nonlin.nn.PReLU;
import nonlin.nn.RReLU;
import nonlin.nn.SoftMax;
import nonlin.nn.SoftShrink;
import nonlin.nn.SwiGLU;
import nonlin.nn.TableLayer;
import nonlin.nn.TensorLayer;
import nonlin.nn.XIELU;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

class LayerTest {
  /** One of each class in the jar, with its defaults and, if it takes any, FLOAT64 weights. */
  static List<Layer<?>> everyLayer() throws Exception {
    List<Layer<?>> layers = new ArrayList<>();
    try (var jar = new JarFile(Support.JAR.toURI().getPath())) {
      for (var entry : jar.stream().filter(e -> e.getName().matches("nonlin/nn/.+")).toList()) {
        Class<?> type = Class.forName(entry.getName().replace(".class", "").replace('/', '.'));
        if (!Layer.class.isAssignableFrom(type) || type.getConstructors().length == 0) {
          continue;
        }
        Constructor<?> maker = Arrays.stream(type.getConstructors())
                                   .min(Comparator.comparing(LayerTest::lacksWeight)
                                            .thenComparing(Constructor::getParameterCount))
                                   .orElseThrow();
        Class<?>[] kinds = maker.getParameterTypes();
        Object[] arguments = new Object[kinds.length];
        Arrays.setAll(arguments, i -> kinds[i] == Tensor.class ? Support.random(5 + i, 4) : 0.75);
        layers.add((Layer<?>) maker.newInstance(arguments));
      }
    }
    return layers;
  }

  private static boolean lacksWeight(Constructor<?> maker) {
    return !List.of(maker.getParameterTypes()).contains(Tensor.class);
  }

  @Test
  void everyOpThatTakesNoLabelsHasALayer() throws Exception {
    var names = Op.all().stream().map(Op::name).filter(name -> !name.equals("log_prob"));
    assertEquals(names.sorted().toList(),
        everyLayer().stream().map(layer -> layer.op().name()).sorted().toList());
  }

  @ParameterizedTest
  @MethodSource("everyLayer")
  void gradientsAreThoseOfTheOutput(Layer<?> original) {
    Layer<?> layer = original.cloneModule().evaluate();
    Tensor x = Support.random(1, 4, 4); // The weights may lie along either dimension.
    Tensor[] pair = {x, Support.random(2, 4, 4)};
    Supplier<Tensor> forward = ()
        -> layer instanceof TableLayer table ? table.updateOutput(pair)
                                             : ((TensorLayer) layer).updateOutput(x);
    Tensor grad = Support.random(3, forward.get().shape());
    if (layer instanceof TableLayer table) {
      Tensor[] gradients = table.backward(pair, grad);
      assertSlopes(forward, grad, pair[0], gradients[0]);
      assertSlopes(forward, grad, pair[1], gradients[1]);
    } else {
      assertSlopes(forward, grad, x, ((TensorLayer) layer).backward(x, grad));
    }
    Layer.Parameters learned = layer.parameters();
    for (int i = 0; i < learned.weights().size(); ++i) {
      assertSlopes(forward, grad, learned.weights().get(i), learned.gradients().get(i));
    }
  }

  private static void assertSlopes(Supplier<Tensor> forward, Tensor grad, Tensor of, Tensor found) {
    double[] values = (double[]) of.array();
    double[] weights = grad.toDoubleArray();
    double step = 1e-6;
    for (int i = 0; i < values.length; ++i) {
      double value = values[i];
      double slope = 0;
      for (int sign : new int[] {-1, 1}) {
        values[i] = value + sign * step;
        double[] y = forward.get().toDoubleArray();
        for (int j = 0; j < y.length; ++j) {
          slope += sign * weights[j] * y[j] / (2 * step);
        }
      }
      values[i] = value;
      assertEquals(slope, found.toDoubleArray()[i], 1e-6, "element " + i);
    }
  }

  @Test
  void resultsAreReusedAndResized() {
    var layer = new SoftShrink(0.5);
    Tensor first = layer.updateOutput(Support.floats(-2, 0.25f, 1));
    assertArrayEquals(new float[] {-1.5f, 0, 0.5f}, first.toFloatArray());
    assertSame(first, layer.updateOutput(Support.floats(1, 2, 3)));
    Tensor smaller = layer.updateOutput(Support.floats(4));
    assertSame(first.array(), smaller.array());
    assertArrayEquals(new float[] {3.5f}, smaller.toFloatArray());
    assertSame(first.array(), layer.updateOutput(Support.floats(1, 2, 3)).array());
    assertArrayEquals(
        new int[] {2, 3}, layer.updateOutput(Support.ones(DType.FLOAT32, 2, 3)).shape());
    Tensor x = Support.random(1, 5);
    assertEquals(DType.FLOAT64, layer.updateOutput(x).dtype());
    assertSame(layer.updateGradInput(x, x), layer.updateGradInput(x, x));
    assertNull(layer.clearState().output());
  }

  @Test
  void aLayerTakesItsOwnOutputAndKeepsItThroughARefusal() {
    var layer = new GLU();
    Tensor once = layer.forward(Support.floats(8, 0, 0, 0));
    Tensor twice = layer.forward(once);
    assertArrayEquals(new float[] {4, 0}, once.toFloatArray());
    Support.assertRefused("glu", () -> layer.forward(Support.floats(1, 2, 3)));
    assertSame(twice, layer.output());
    assertArrayEquals(new float[] {2}, twice.toFloatArray());
  }

  @Test
  void onlyAccGradParametersAndBackwardAccumulate() {
    var layer = new PReLU(2);
    Tensor x = Tensor.of(new float[] {-1, -2, 3, -4}, 2, 2);
    Tensor grad = Support.ones(DType.FLOAT32, 2, 2);
    Tensor sum = layer.parameters().gradients().get(0);
    assertArrayEquals(
        new float[] {0.25f, 0.25f, 1, 0.25f}, layer.updateGradInput(x, grad).toFloatArray());
    assertArrayEquals(new float[] {0, 0}, sum.toFloatArray());
    layer.accGradParameters(x, grad);
    layer.accGradParameters(x, grad, 0.5);
    layer.setScaleW(2).backward(x, grad);
    layer.setScaleW(0).backward(x, grad);
    assertArrayEquals(new float[] {-3.5f, -21}, sum.toFloatArray());
    layer.updateParameters(0.5);
    assertArrayEquals(new float[] {2, 10.75f}, layer.weight().toFloatArray());
    layer.zeroGradParameters();
    assertArrayEquals(new float[] {0, 0}, sum.toFloatArray());
  }

  @Test
  void sixteenBitDataGoesWithAFloatWeight() {
    Tensor x = Tensor.of(new short[] {(short) 0xc000}, DType.BFLOAT16);
    var layer = new PReLU();
    assertEquals(-0.5, layer.forward(x).get(0));
    assertEquals(DType.BFLOAT16, layer.backward(x, x).dtype());
    assertEquals(4, layer.gradWeight().get(0));
  }

  @Test
  void aLayerLearnsEachOfItsWeights() {
    var layer = new XIELU(Support.floats(2), Support.floats(0.5f, 3));
    Tensor x = Tensor.of(new float[] {-1, 3, 2, -2}, 2, 2);
    layer.accGradParameters(x, Tensor.of(new float[] {1, 2, 3, 4}, 2, 2));
    layer.updateParameters(0.5);
    assertArrayEquals(new float[] {2 - 15}, layer.weight().toFloatArray());
    assertArrayEquals(new double[] {0.5 - Math.exp(-1) / 2, 3 - 2 * (Math.exp(-2) + 1)},
        layer.parameters().weights().get(1).toDoubleArray(), 1e-6);
    layer.zeroGradParameters();
    assertArrayEquals(new float[2], layer.parameters().gradients().get(1).toFloatArray());
  }

  @Test
  void aReductionGivesAFloatPerRowOfSixteenBitData() {
    Tensor x = Tensor.of(new short[] {0x4000, 0x4000}, DType.BFLOAT16); // 2 and 2
    var layer = new LogSumExp();
    Tensor y = layer.forward(x);
    assertEquals(2 + Math.log(2), y.get(), 1e-6);
    y.set(6);
    Tensor gradient = layer.backward(x, y);
    assertEquals(DType.BFLOAT16, gradient.dtype());
    assertArrayEquals(new float[] {3, 3}, gradient.toFloatArray());
    assertArrayEquals(new float[] {2, 2}, layer.forward(x.view(0, 2, 1)).toFloatArray());
  }

  @Test
  void rreluDrawsInTrainingAndTakesTheMeanInEvaluation() {
    var layer = new RReLU(0.25, 0.75).setSeed(7);
    Tensor x = Support.floats(-1).strided(0, new int[] {1000}, new int[1]);
    double[] y = layer.forward(x).toDoubleArray();
    var drawn = Arrays.stream(y).summaryStatistics();
    assertEquals(-0.5, drawn.getAverage(), 0.02);
    assertTrue(drawn.getMin() >= -0.75 && drawn.getMin() < -0.74 && drawn.getMax() <= -0.25);
    assertArrayEquals(y, layer.backward(x, x).toDoubleArray());
    assertNotEquals(y[0], layer.forward(x).get(0));
    assertArrayEquals(y, layer.setSeed(7).forward(x).toDoubleArray());
    assertEquals(-0.5, layer.evaluate().forward(x).get(0));
  }

  @Test
  void misuseIsNamed() {
    Tensor x = Support.floats(1);
    Support.assertRefused("lambd", () -> new SoftShrink(-1));
    Support.assertRefused("nOutputPlane", () -> new PReLU(-1));
    Support.assertRefused("lower", () -> new RReLU(1, 0));
    Support.assertRefused("weight", () -> new PReLU(3).forward(Support.floats(1, 2)));
    Support.assertRefused("2 tensors", () -> new SwiGLU().forward(new Tensor[] {x}));
    assertThrows(IllegalStateException.class, () -> new SoftMax().backward(x, x));
    assertThrows(IllegalStateException.class, () -> new RReLU().backward(x, x));
  }
}
