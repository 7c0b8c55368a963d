package nonlin;

import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.EnumMap;
import java.util.Iterator;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Supplier;

/** An op as the engine describes it, for code that is generic. {@link Nonlin} has typed calls. */
public final class Op {
  // These list the values of the C ABI's enums, in order.
  public enum Family { POINTWISE, WEIGHTED, GATED, ROW }

  public enum Kind { REAL, DIM, CHOICE }

  public enum Role { DATA, HALF, WEIGHT, ELEMENT_WEIGHT }

  /** A parameter. The value of a choice is its index. */
  public record Param(String name, String doc, Kind kind, boolean required, double defaultValue,
      List<String> choices) {}

  /** A tensor of a pass. It has the shape and dtype of the input at the index `like`. */
  public record Argument(String name, Role role, boolean optional, int like) {}

  /** The tensors of a pass. Its `order` may be 1 to maxOrder. */
  public record Signature(List<Argument> inputs, List<Argument> outputs, int maxOrder) {}

  private static final Map<String, Op> BY_NAME = readAll();

  private final int index;
  private final String name;
  private final String doc;
  private final String formula;
  private final String kinks;
  private final Family family;
  private final List<Param> params;
  private final Map<Pass, Signature> passes = new EnumMap<>(Pass.class);

  private Op(int index, Fields fields) {
    this.index = index;
    name = fields.text();
    doc = fields.text();
    formula = fields.text();
    kinks = fields.text();
    family = Family.values()[fields.number()];
    params = fields.list(fields::param);
    for (Pass pass : Pass.values()) {
      if (fields.flag()) {
        passes.put(pass, fields.signature());
      }
    }
  }

  public static List<Op> all() {
    return List.copyOf(BY_NAME.values());
  }

  /** The op of a name such as "leaky_relu". */
  public static Op named(String name) {
    Op op = BY_NAME.get(name);
    if (op == null) {
      throw new IllegalArgumentException("there is no op " + name + " among " + BY_NAME.keySet());
    }
    return op;
  }

  public String name() {
    return name;
  }

  public String doc() {
    return doc;
  }

  public String formula() {
    return formula;
  }

  /** What holds where the op is not smooth; empty if it is everywhere. */
  public String kinks() {
    return kinks;
  }

  public Family family() {
    return family;
  }

  public List<Param> params() {
    return params;
  }

  public boolean has(Pass pass) {
    return passes.containsKey(pass);
  }

  public Signature signature(Pass pass) {
    if (!has(pass)) {
      throw new IllegalArgumentException(name + " has no pass " + pass);
    }
    return passes.get(pass);
  }

  /**
   * Runs a pass. A refused call throws, and has written nothing.
   *
   * @param params in the order of {@link #params}; those left off the end take their defaults
   * @param tensors the inputs and then the outputs; an optional one may be null
   */
  public void run(Pass pass, double[] params, Options options, Tensor... tensors) {
    Objects.requireNonNull(params, "params");
    Signature signature = signature(pass);
    int numInputs = signature.inputs.size();
    int count = numInputs + signature.outputs.size();
    if (tensors.length != count) {
      throw new IllegalArgumentException(
          name + ": " + pass + " takes " + count + " tensors, not " + tensors.length);
    }
    Tensor[] given = tensors.clone(); // Memory and layout must come from the same tensor.
    Object[] memory = new Object[count];
    int length = 0;
    for (int i = 0; i < count; ++i) {
      if (given[i] == null) {
        continue;
      }
      if (i >= numInputs && given[i].isReadOnly()) {
        throw new IllegalArgumentException(
            name + ": the output " + signature.outputs.get(i - numInputs).name + " is read-only");
      }
      memory[i] = given[i].memory();
      length += given[i].recordLength();
    }
    long[] records = new long[length];
    int at = 0;
    for (Tensor tensor : given) {
      at = tensor == null ? at : tensor.describe(records, at);
    }
    int threads = options.numThreads == 0 && Engine.inSparkTask() ? 1 : options.numThreads;
    Native.run(index, pass.ordinal(), numInputs, memory, records, params, options.order,
        options.accumulate, options.scale, threads);
  }

  /** Throws if these parameters are wrong whatever the tensors. */
  public void checkParams(double... values) {
    double[] probe = values.clone();
    for (int i = 0; i < Math.min(probe.length, params.size()); ++i) {
      probe[i] = params.get(i).kind == Kind.DIM ? -1 : probe[i];
    }
    List<Argument> inputs = signature(Pass.FORWARD).inputs;
    Tensor[] tensors = new Tensor[inputs.size() + 1];
    Arrays.setAll(tensors, i -> {
      boolean weight = i < inputs.size() && inputs.get(i).role == Role.WEIGHT;
      return Tensor.zeros(DType.FLOAT64, weight ? 1 : 0);
    });
    run(Pass.FORWARD, probe, Options.DEFAULT, tensors);
  }

  @Override
  public String toString() {
    return name;
  }

  private static Map<String, Op> readAll() {
    Map<String, Op> ops = new LinkedHashMap<>();
    for (byte[] schema; (schema = Native.describe(ops.size())) != null;) {
      Op op = new Op(ops.size(), new Fields(schema));
      ops.put(op.name, op);
    }
    return ops;
  }

  /** Reads what native/process.cpp writes. */
  private static final class Fields {
    private final Iterator<String> rest;

    Fields(byte[] schema) {
      rest = List.of(new String(schema, StandardCharsets.UTF_8).split("\0")).iterator();
    }

    String text() {
      return rest.next();
    }

    int number() {
      return Integer.parseInt(text());
    }

    boolean flag() {
      return number() != 0;
    }

    <T> List<T> list(Supplier<T> item) {
      List<T> items = new ArrayList<>();
      for (int left = number(); left > 0; --left) {
        items.add(item.get());
      }
      return List.copyOf(items);
    }

    Param param() {
      return new Param(text(), text(), Kind.values()[number()], flag(),
          Double.longBitsToDouble(Long.parseLong(text())), list(this::text));
    }

    Signature signature() {
      return new Signature(list(this::argument), list(this::argument), number());
    }

    Argument argument() {
      return new Argument(text(), Role.values()[number()], flag(), number());
    }
  }
}
