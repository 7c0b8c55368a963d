package nonlin.nn;

import java.io.IOException;
import java.io.InvalidObjectException;
import java.io.ObjectInputStream;
import java.io.ObjectOutputStream;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import nonlin.DType;
import nonlin.Op;
import nonlin.Pass;
import nonlin.Tensor;

/**
 * What a layer keeps when it is serialized, and its stored form. The fields are plain, so that
 * serializers which copy fields, as Kryo does, need no help.
 */
final class LayerState {
  /** Raise it with any change to `write`, and keep reading every earlier one. */
  private static final int FORMAT = 1;

  final String op;
  final double[] params;
  /** Each a float[] or a double[], or null for an op with no weight. */
  private final Object weight;
  private final Object gradWeight;
  double scaleW = 1;
  boolean training = true;
  int numThreads;

  private LayerState(String op, double[] params, Object weight, Object gradWeight) {
    Op.named(op).checkParams(params);
    this.op = op;
    this.params = params;
    this.weight = weight;
    this.gradWeight = gradWeight;
  }

  /** With a copy of the weight; a 16-bit one is widened, lest small updates be rounded away. */
  static LayerState of(String op, Tensor weight, double[] params) {
    if (!isWeighted(Op.named(op))) {
      return new LayerState(op, params, null, null);
    }
    if (weight == null || weight.rank() > 1) {
      throw new IllegalArgumentException(op + ": the weight must have rank 0 or 1, not " + weight);
    }
    int length = (int) weight.size();
    return weight.dtype() == DType.FLOAT64
        ? new LayerState(op, params, weight.toDoubleArray(), new double[length])
        : new LayerState(op, params, weight.toFloatArray(), new float[length]);
  }

  Tensor weight() {
    return view(weight);
  }

  Tensor gradWeight() {
    return view(gradWeight);
  }

  /** Parameters and choices go by name, so that a later release may add to them. */
  void write(ObjectOutputStream out) throws IOException {
    out.writeInt(FORMAT);
    out.writeUTF(op);
    out.writeInt(params.length);
    for (int i = 0; i < params.length; ++i) {
      Op.Param param = Op.named(op).params().get(i);
      boolean choice = param.kind() == Op.Kind.CHOICE;
      out.writeUTF(param.name());
      out.writeUTF(choice ? param.choices().get((int) params[i]) : Double.toHexString(params[i]));
    }
    out.writeDouble(scaleW);
    out.writeBoolean(training);
    out.writeInt(numThreads);
    out.writeObject(weight);
    out.writeObject(gradWeight);
  }

  static LayerState read(ObjectInputStream in) throws IOException, ClassNotFoundException {
    int format = in.readInt();
    if (format != FORMAT) {
      throw new InvalidObjectException(
          "the layer has format " + format + ", and this nonlin reads up to " + FORMAT);
    }
    try {
      Op op = Op.named(in.readUTF());
      double[] params = readParams(in, op);
      double scaleW = in.readDouble();
      boolean training = in.readBoolean();
      int numThreads = in.readInt();
      var state = new LayerState(op.name(), params, in.readObject(), in.readObject());
      state.checkWeights();
      state.scaleW = scaleW;
      state.training = training;
      state.numThreads = numThreads;
      return state;
    } catch (IllegalArgumentException cause) {
      var error = new InvalidObjectException("the stored layer is unusable: " + cause.getMessage());
      error.initCause(cause);
      throw error;
    }
  }

  private static double[] readParams(ObjectInputStream in, Op op) throws IOException {
    Map<String, String> stored = new HashMap<>();
    for (int left = in.readInt(); left > 0; --left) {
      stored.put(in.readUTF(), in.readUTF());
    }
    List<Op.Param> params = op.params();
    double[] values = new double[params.size()];
    for (int i = 0; i < values.length; ++i) {
      Op.Param param = params.get(i);
      String text = stored.remove(param.name());
      if (text == null) {
        values[i] = param.required() ? Double.NaN : param.defaultValue();
      } else {
        boolean choice = param.kind() == Op.Kind.CHOICE;
        values[i] = choice ? param.choices().indexOf(text) : Double.parseDouble(text);
      }
    }
    if (!stored.isEmpty()) {
      throw new IllegalArgumentException(op + " has no parameters " + stored.keySet());
    }
    return values;
  }

  private void checkWeights() {
    Tensor values = weight();
    Tensor gradient = gradWeight();
    boolean sound = isWeighted(Op.named(op))
        ? values != null && gradient != null && weight != gradWeight
            && values.dtype() == gradient.dtype() && values.size() == gradient.size()
        : weight == null && gradWeight == null;
    if (!sound) {
      throw new IllegalArgumentException(op + ": the weight and its gradient do not fit the op");
    }
  }

  private static boolean isWeighted(Op op) {
    return op.signature(Pass.FORWARD).inputs().stream().anyMatch(x -> x.role() == Op.Role.WEIGHT);
  }

  private static Tensor view(Object array) {
    if (array instanceof float[] floats) {
      return Tensor.of(floats);
    }
    return array instanceof double[] doubles ? Tensor.of(doubles) : null;
  }
}
