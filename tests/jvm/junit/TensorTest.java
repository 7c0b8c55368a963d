import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.math.BigInteger;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.FloatBuffer;
import java.util.Arrays;
import java.util.Random;
import nonlin.DType;
import nonlin.Nonlin;
import nonlin.Tensor;
import org.junit.jupiter.api.Test;

class TensorTest {
  private static ByteBuffer direct(int bytes) {
    return ByteBuffer.allocateDirect(bytes).order(ByteOrder.nativeOrder());
  }

  @Test
  void aStridedCallTouchesOnlyItsView() {
    float[] x = {-1, 2, -3, 4, -5, 6, 7};
    float[] y = {9, 9, 9, 9, 9, 9, 9};
    int[] shape = {3};
    Nonlin.leakyRelu(Tensor.of(x).strided(4, shape, new int[] {-2}),
        Tensor.of(y).strided(1, shape, new int[] {2}), 0.5);
    assertArrayEquals(new float[] {9, -2.5f, 9, -1.5f, 9, -0.5f, 9}, y);
  }

  @Test
  void slicesAndTransposesSelectTheirElements() {
    Tensor all = Tensor.of(new double[] {0, 1, 2, 3, 4, 5, 6, 7}, 2, 4);
    Tensor part = all.sliced(-1, 1, 4, 2).transposed(0, 1);
    double[] y = new double[4];
    Nonlin.relu(part, Tensor.of(y, 2, 2));
    assertArrayEquals(new double[] {1, 5, 3, 7}, y);
    assertArrayEquals(y, part.toDoubleArray());
    assertEquals(0, all.sliced(0, 2, 2).size());
    assertThrows(IndexOutOfBoundsException.class, () -> all.sliced(1, 0, 5));
    assertThrows(IndexOutOfBoundsException.class, () -> all.get(0, 4));
    assertThrows(IndexOutOfBoundsException.class, () -> all.transposed(0, 2));
  }

  @Test
  void aViewIsAcceptedExactlyWhenItLiesInside() {
    int[] extremes = {Integer.MAX_VALUE, Integer.MIN_VALUE, -Integer.MAX_VALUE, 1 << 30, 1 << 16};
    var random = new Random(1);
    Tensor memory = Support.random(2, 40);
    int accepted = 0;
    for (int trial = 0; trial < 20_000; ++trial) {
      int[] shape = random.ints(random.nextInt(4), 1, 5).toArray();
      int[] strides = random.ints(shape.length, -9, 10).toArray();
      for (int i = 0; i < shape.length; ++i) {
        strides[i] = random.nextInt(5) == 0 ? extremes[random.nextInt(5)] : strides[i];
        shape[i] = i < 2 && random.nextInt(9) == 0 ? (1 << 16) + 1 : shape[i];
      }
      int offset = random.nextInt(9) == 0 ? extremes[random.nextInt(5)] : random.nextInt(-2, 43);
      BigInteger low = BigInteger.valueOf(offset);
      BigInteger high = low;
      for (int i = 0; i < shape.length; ++i) {
        var reach = BigInteger.valueOf(shape[i] - 1).multiply(BigInteger.valueOf(strides[i]));
        low = low.add(reach.min(BigInteger.ZERO));
        high = high.add(reach.max(BigInteger.ZERO));
      }
      if (low.signum() < 0 || high.compareTo(BigInteger.valueOf(40)) >= 0) {
        assertThrows(IndexOutOfBoundsException.class, () -> memory.strided(offset, shape, strides));
        continue;
      }
      Tensor view = memory.strided(offset, shape, strides);
      if (view.size() < 100) {
        assertArrayEquals(Arrays.stream(view.toDoubleArray()).map(x -> Math.max(x, 0)).toArray(),
            Nonlin.relu(view, Support.zerosLike(view)).toDoubleArray(), view::toString);
        ++accepted;
      }
    }
    assertTrue(accepted > 1000);
  }

  @Test
  void impossibleShapesAreRefused() {
    Tensor one = Support.floats(1);
    int most = Integer.MAX_VALUE;
    Support.assertRefused("negative", () -> one.view(0, -1, -1));
    Support.assertRefused("too large", () -> one.view(0, most, most, most));
    Support.assertRefused("rank", () -> one.view(0, new int[33]));
    Support.assertRefused("rank", () -> one.strided(0, new int[] {1}, new int[2]));
    Support.assertRefused("does not cover", () -> Tensor.of(new float[5], 2, 2));
    Support.assertRefused("too many", () -> Tensor.zeros(DType.FLOAT32, 1 << 16, 1 << 16));
    assertThrows(IndexOutOfBoundsException.class, () -> one.view(0, 1 << 16, 1 << 16));
  }

  @Test
  void aCheckedViewCannotBeChanged() {
    int[] shape = {2};
    int[] strides = {1};
    Tensor view = Support.floats(-1, 2).strided(0, shape, strides);
    shape[0] = strides[0] = view.shape()[0] = view.strides()[0] = 1 << 30;
    assertArrayEquals(new float[] {0, 2}, Nonlin.relu(view, view).toFloatArray());
  }

  @Test
  void aBufferIsSeenFromItsPositionToItsLimit() {
    FloatBuffer heap = FloatBuffer.allocate(9).position(4).slice();
    for (FloatBuffer buffer : new FloatBuffer[] {direct(20).asFloatBuffer(), heap}) {
      Tensor view = Tensor.of(buffer.put(new float[] {-1, -2, 3, -4, -5}).position(1).limit(4));
      assertEquals(1, buffer.position());
      buffer.clear();
      Nonlin.relu(view, view);
      assertEquals(FloatBuffer.wrap(new float[] {-1, 0, 3, 0, -5}), buffer);
      assertThrows(IndexOutOfBoundsException.class, () -> view.view(1, 3));
    }
  }

  @Test
  void bytesHoldEveryDtype() {
    ByteBuffer doubles = direct(16).putDouble(7).putDouble(-2).position(8);
    assertEquals(-1, halve(Tensor.of(doubles, DType.FLOAT64)));
    assertEquals(-1, doubles.getDouble(8));
    assertEquals(-1, halve(Tensor.of(direct(4).putFloat(0, -2), DType.FLOAT32)));
    for (DType dtype : new DType[] {DType.FLOAT16, DType.BFLOAT16}) {
      ByteBuffer bytes = direct(2).putShort(0, (short) 0xc000);
      assertEquals(-1, halve(Tensor.of(bytes, dtype)));
      assertEquals((short) (dtype == DType.FLOAT16 ? 0xbc00 : 0xbf80), bytes.getShort(0));
    }
    short[] edges = {1, 0x7bff, (short) 0xfc00, 0x7e00};
    assertArrayEquals(new double[] {0x1p-24, 65504, Double.NEGATIVE_INFINITY, Double.NaN},
        Tensor.of(edges, DType.FLOAT16).toDoubleArray());
  }

  private static double halve(Tensor negative) {
    return Nonlin.leakyRelu(negative, negative, 0.5).get(0);
  }

  @Test
  void aReadOnlyBufferIsOnlyAnInput() {
    Tensor fixed = Tensor.of(direct(4).putFloat(0, -2).asFloatBuffer().asReadOnlyBuffer());
    assertEquals(-1, Nonlin.leakyRelu(fixed, Support.floats(0), 0.5).get(0));
    Support.assertRefused("relu: the output y is read-only", () -> Nonlin.relu(fixed, fixed));
    assertEquals(-2, fixed.get(0));
  }

  @Test
  void unusableBuffersAreRefused() {
    ByteBuffer swapped = direct(8).order(ByteOrder.BIG_ENDIAN);
    ByteBuffer heap = ByteBuffer.allocate(8).order(ByteOrder.nativeOrder());
    Support.assertRefused("byte order", () -> Tensor.of(swapped, DType.FLOAT32));
    Support.assertRefused("byte order", () -> Tensor.of(swapped.asDoubleBuffer()));
    Support.assertRefused("direct", () -> Tensor.of(heap, DType.FLOAT32));
    Support.assertRefused("whole number", () -> Tensor.of(direct(7), DType.FLOAT32));
    Support.assertRefused("FLOAT16", () -> Tensor.of(new short[2], DType.FLOAT32));
    Tensor unaligned = Tensor.of(direct(9).position(1), DType.FLOAT32);
    Support.assertRefused("align", () -> Nonlin.relu(unaligned, unaligned));
  }
}
