package nonlin.spark;

import nonlin.Op;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.SparkSessionExtensions;
import org.apache.spark.sql.catalyst.FunctionIdentifier;
import scala.Tuple3;
import scala.runtime.AbstractFunction1;
import scala.runtime.BoxedUnit;

/**
 * Gives Spark SQL a function for each op, such as nonlin_elu. Name this class in
 * spark.sql.extensions, or call {@link #register} on a session that is running.
 */
public final class NonlinExtensions extends AbstractFunction1<SparkSessionExtensions, BoxedUnit> {
  public NonlinExtensions() {}

  public static void register(SparkSession spark) {
    for (Op op : Op.all()) {
      var function = new SqlFunction(op);
      spark.sessionState().functionRegistry().createOrReplaceTempFunction(
          function.name(), function, "java_udf");
    }
  }

  @Override
  public BoxedUnit apply(SparkSessionExtensions extensions) {
    for (Op op : Op.all()) {
      var function = new SqlFunction(op);
      extensions.injectFunction(
          new Tuple3<>(new FunctionIdentifier(function.name()), function.info(), function));
    }
    return BoxedUnit.UNIT;
  }
}
