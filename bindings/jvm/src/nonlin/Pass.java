package nonlin;

/** What a call computes. With "inputs" the tensors of the forward pass, and y its result: */
public enum Pass {
  /** (inputs...) to y, and any optional results. */
  FORWARD,
  /** (grad, inputs..., the optional results' gradients) to one for each input but an index. */
  BACKWARD,
  /** (grad, y) to dX. */
  BACKWARD_FROM_OUTPUT,
  /** (a cotangent for each input, grad, inputs...) to dGrad and a gradient for each input. */
  DOUBLE_BACKWARD,
  /** (gradGrad, grad, y) to dGrad and dY. */
  DOUBLE_BACKWARD_FROM_OUTPUT,
  /** (grad, inputs...) to a gradient for each input, and then y. */
  BACKWARD_AND_VALUE
}
