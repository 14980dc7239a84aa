"""Maximum likelihood and maximum a posteriori estimation of a state-space model's parameters.

Terms used throughout the package:

- `u`: the parameters as an unconstrained vector, shape (dimension,). A bound of a parameter's support is
  at minus or plus infinity in `u`.
- objective: the log-likelihood plus any log-prior, in nats. It is maximized.
- accuracy: the numerical error, in nats, that a caller allows in one value of the objective.
- surrogate: a differentiable function that equals or approximates the objective.
- information: minus the Hessian of the objective. The covariance is its inverse.
- axes: a matrix whose columns span `u` and are about one standard error long.
"""
