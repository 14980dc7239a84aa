"""Tolerances that several stages of the optimizer share. The others are defined where they are used."""

from typing import NamedTuple

MODE_TOLERANCE = 0.5  # nats; the drop at one standard error, so a shallower valley does not separate modes
MIN_INFORMATION = 1e-4  # in units of the axes; below it a standard error exceeds 100 axes: not identified
ACCURACY_DIVISOR = 30  # tolerance / accuracy; numerical error must not decide a test against the tolerance

COARSE_ACCURACY = 1e-2  # nats; for a value that is compared with drops of about one nat
FINE_ACCURACY = 1e-4  # nats; for a value that is compared with drops of a few thousandths

TINY_DIVISOR = 1e-300  # replaces a divisor of zero, and is too small to change any other


class Stencil(NamedTuple):
    """The settings of a central difference of the gradient.

    Attributes:
        step: The offset on each side, in standard errors.
        accuracy: Of each evaluation, in nats. A smaller step amplifies errors, so it needs a smaller one.
    """

    step: float
    accuracy: float


FINE_STENCIL = Stencil(step=0.02, accuracy=1e-9)  # for reported standard errors
COARSE_STENCIL = Stencil(step=0.15, accuracy=1e-5)  # for a surrogate whose bias does not justify that cost
