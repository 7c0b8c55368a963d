import nonlin.{Nonlin, Tensor}
import nonlin.nn.{PReLU, SoftShrink}

object FromScala extends App {
  val x = Tensor.of(Array(-2f, 0.25f, 1f, 3f), 2, 2)
  println(new SoftShrink(0.5).updateOutput(x).toFloatArray.mkString(" "))
  println(new PReLU(2).evaluate().backward(x, x).get(0, 0))
  println(Nonlin.leakyRelu(Array(-2.0), new Array[Double](1), 0.5).head)
}
