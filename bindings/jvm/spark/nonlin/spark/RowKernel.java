package nonlin.spark;

import java.io.Serializable;
import java.util.BitSet;
import java.util.List;
import nonlin.Op;
import nonlin.Options;
import nonlin.Pass;
import nonlin.Tensor;
import org.apache.spark.ml.linalg.DenseVector;
import org.apache.spark.ml.linalg.SparseVector;
import org.apache.spark.ml.linalg.Vector;
import org.apache.spark.ml.linalg.VectorUDT;
import org.apache.spark.sql.catalyst.util.ArrayData;

/**
 * Runs an op on one row, in Spark's internal types. It is public only for Spark's generated code,
 * and a record so that the optimizer sees when two calls are the same.
 */
public record RowKernel(String op, List<Double> params, List<Boolean> holdsFloats, boolean inFloats)
    implements Serializable {
  /** The vectors of spark.mllib are stored just as those of spark.ml. */
  private static final VectorUDT VECTORS = new VectorUDT();

  public Object apply(Object x) {
    if (!(x instanceof ArrayData) && Op.named(op).family() == Op.Family.POINTWISE
        && VECTORS.deserialize(x) instanceof SparseVector sparse && keepsZeros()) {
      double[] values = (double[]) run(Cell.of(new DenseVector(sparse.values()))).values().array();
      return VECTORS.serialize(new SparseVector(sparse.size(), sparse.indices(), values));
    }
    return like(x, run(read(x, 0)));
  }

  public Object apply(Object x, Object other) {
    return like(x, run(read(x, 0), read(other, 1)));
  }

  @Override
  public String toString() {
    return "nonlin_" + op + (params.isEmpty() ? "" : params);
  }

  private boolean keepsZeros() {
    return run(Cell.of(new DenseVector(new double[1]))).values().get(0) == 0;
  }

  private Cell read(Object value, int input) {
    return value instanceof ArrayData array ? Cell.of(array, holdsFloats.get(input))
                                            : Cell.of(VECTORS.deserialize(value));
  }

  private Object like(Object x, Cell result) {
    if (x instanceof ArrayData) {
      return result.toArrayData();
    }
    if (!result.nulls().isEmpty()) {
      throw new IllegalArgumentException(
          op + ": an array has a null element, which the resulting ML vector cannot hold");
    }
    Vector vector = new DenseVector((double[]) result.values().array());
    return VECTORS.serialize(vector);
  }

  private Cell run(Cell... inputs) {
    Op schema = Op.named(op);
    Cell x = inputs[0];
    if (schema.family() == Op.Family.ROW && !x.nulls().isEmpty()) {
      return run(x.compacted()).spread(x.nulls()); // As SQL's aggregates do, leave nulls out.
    }
    Op.Signature forward = schema.signature(Pass.FORWARD);
    Tensor[] tensors = new Tensor[inputs.length + 1];
    for (int i = 0; i < inputs.length; ++i) {
      tensors[i] = inputs[i].as(inFloats);
    }
    boolean halves = forward.outputs().get(0).role() == Op.Role.HALF;
    int length = halves ? x.length() / 2 : x.length();
    Tensor y = Tensor.zeros(tensors[0].dtype(), length);
    tensors[inputs.length] = y;
    var nulls = new BitSet();
    if (x.length() == 0 && schema.family() != Op.Family.GATED) {
      return new Cell(y, nulls); // Whatever the weight's length.
    }
    double[] values = params.stream().mapToDouble(Double::doubleValue).toArray();
    schema.run(Pass.FORWARD, values, Options.DEFAULT, tensors);

    // An input is as long as the result, twice as long, or a lone weight.
    for (Cell input : inputs) {
      if (input.length() == 1 && input.nulls().get(0)) {
        nulls.set(0, length);
      } else if (!input.nulls().isEmpty()) {
        input.nulls().stream().forEach(i -> nulls.set(i % length));
      }
    }
    return new Cell(y, nulls);
  }
}
