package nonlin.nn;

import java.lang.reflect.Array;
import java.util.Arrays;
import nonlin.DType;
import nonlin.Tensor;

/** The reuse of a layer's results, whose arrays only grow. */
final class ResultBuffer {
  private ResultBuffer() {}

  /** A row-major tensor over the array of `previous`, unless that is unfit or is being read. */
  static Tensor resize(Tensor previous, DType dtype, int[] shape, Tensor... beingRead) {
    if (previous == null || previous.dtype() != dtype) {
      return Tensor.zeros(dtype, shape);
    }
    for (Tensor input : beingRead) {
      if (input != null && input.array() == previous.array()) {
        return Tensor.zeros(dtype, shape);
      }
    }
    if (Arrays.equals(previous.shape(), shape)) {
      return previous;
    }
    long size = Arrays.stream(shape).asLongStream().reduce(1, (a, b) -> a * b);
    return size <= Array.getLength(previous.array()) ? previous.view(0, shape)
                                                     : Tensor.zeros(dtype, shape);
  }
}
