import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.net.URL;
import java.util.Arrays;
import java.util.Random;
import nonlin.DType;
import nonlin.Nonlin;
import nonlin.Tensor;
import org.junit.jupiter.api.function.Executable;

final class Support {
  static final URL JAR = Nonlin.class.getProtectionDomain().getCodeSource().getLocation();

  private Support() {}

  static Tensor random(long seed, int... shape) {
    int size = Arrays.stream(shape).reduce(1, (a, b) -> a * b);
    return Tensor.of(new Random(seed).doubles(size, -3, 3).toArray(), shape);
  }

  static Tensor zerosLike(Tensor tensor) {
    return Tensor.zeros(tensor.dtype(), tensor.shape());
  }

  static Tensor floats(float... values) {
    return Tensor.of(values);
  }

  static Tensor ones(DType dtype, int... shape) {
    Tensor one = Tensor.zeros(dtype);
    one.set(1);
    return one.strided(0, shape, new int[shape.length]);
  }

  static void assertRefused(String words, Executable call) {
    String message = assertThrows(IllegalArgumentException.class, call).getMessage();
    assertTrue(message.contains(words), message);
  }

  static byte[] serialize(Object object) throws IOException {
    var bytes = new ByteArrayOutputStream();
    try (var out = new ObjectOutputStream(bytes)) {
      out.writeObject(object);
    }
    return bytes.toByteArray();
  }

  static Object deserialize(byte[] bytes) throws IOException, ClassNotFoundException {
    return new ObjectInputStream(new ByteArrayInputStream(bytes)).readObject();
  }
}
