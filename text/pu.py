"""Learning from positive and unlabeled (PU) examples that come in periods (Kato 2020).

A ReLU network minimizes the PU risk of `risks.py`. Its first layers can be shared between periods, with
a separate head for each. In real time, each period continues from the network of the previous one.
"""

from collections.abc import Iterator, Sequence
from enum import IntEnum
from numbers import Real
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted, validate_data

from latentzoo._base import limits
from latentzoo._base.errors import DataError, InferenceError, get_choice, require_count

from . import pu_network as network
from .periods import encode_periods
from .pu_network import Batch, Hyperparameters, Layers, TrainState
from .risks import LOSSES, RISK_FLOORS, require_prior


class Architecture(NamedTuple):
    """Which layers all periods have in common."""

    shares_layers: bool
    shares_head: bool


class _RandomStream(IntEnum):
    INITIAL_WEIGHTS = 0
    BATCHES = 1
    SCHEDULE = 2


ARCHITECTURES = {
    "multi-task": Architecture(shares_layers=True, shares_head=False),
    "pooled": Architecture(shares_layers=True, shares_head=True),
    "separate": Architecture(shares_layers=False, shares_head=False),
}
_TRAINING_COPIES = 4  # of the weights: themselves, their gradient and Adam's two moments


class PUClassifier(ClassifierMixin, BaseEstimator):
    """A neural binary classifier, trained on positive and unlabeled rows only.

    In `y`, 1 marks a known positive and 0 an unlabeled row. The unlabeled rows must be a sample
    of the whole population, positives included.

    Args:
        prior: The share of positives among the unlabeled rows.
        architecture: `"multi-task"` is shared layers with a head for each period, `"pooled"` is one
            network for all periods, and `"separate"` is a network for each.
        real_time: Train on the periods in order, and score each with the network as of that period.
            With False, as in Kato (2020), later periods inform earlier ones.
        risk: `"non-negative"` or `"unbiased"`.
        loss: `"logistic"` or `"sigmoid"`.
        shared: The widths of the shared hidden layers.
        head: The widths of the head's hidden layers.
        epochs: Passes over each period's rows. In real time, as many earlier rows are replayed.
        batch_size: Rows in each gradient step.
        learning_rate: AdamW's learning rate.
        weight_decay: AdamW's weight decay.
        random_state: Seed of the initial weights and of the batches.

    Attributes:
        periods_: The periods, earliest first.
        networks_: For each period, its layers' weights and biases.
    """

    def __init__(
        self,
        prior: float,
        *,
        architecture: str = "multi-task",
        real_time: bool = True,
        risk: str = "non-negative",
        loss: str = "logistic",
        shared: Sequence[int] = (32, 32, 32),
        head: Sequence[int] = (32,),
        epochs: int = 10,
        batch_size: int = 512,
        learning_rate: float = 0.003,
        weight_decay: float = 0.02,
        random_state: int = 0,
    ) -> None:
        self.prior = prior
        self.architecture = architecture
        self.real_time = real_time
        self.risk = risk
        self.loss = loss
        self.shared = shared
        self.head = head
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.random_state = random_state

    def check_options(self) -> None:
        """Validate the options before the data are prepared. `fit` also calls this.

        Raises:
            DataError: An option is unknown or out of range.
        """
        require_prior(self.prior)
        get_choice("architecture", self.architecture, ARCHITECTURES)
        get_choice("risk", self.risk, RISK_FLOORS)
        get_choice("loss", self.loss, LOSSES)
        require_count("the number of shared layers", len(self.shared), 1, 100)
        for width in (*self.shared, *self.head):
            require_count("a layer's width", width, 1, 10_000)
        require_count("epochs", self.epochs, 1, 10_000)
        require_count("batch_size", self.batch_size, 2, 100_000)
        require_count("random_state", self.random_state, 0, 2**62)
        if not (isinstance(self.learning_rate, Real) and 0 < self.learning_rate < np.inf):
            raise DataError(f"learning_rate must be finite and above zero, got {self.learning_rate!r}")
        if not (isinstance(self.weight_decay, Real) and 0 <= self.weight_decay < np.inf):
            raise DataError(f"weight_decay must be finite and at least zero, got {self.weight_decay!r}")

    def fit(self, X: Any, y: ArrayLike, periods: ArrayLike | None = None) -> Self:
        """Train a network for each period.

        Args:
            X: Features of shape (rows, features). A sparse matrix stays sparse.
            y: Shape (rows,): 1 for a known positive, 0 for an unlabeled row.
            periods: Labels of shape (rows,). By default all rows belong to one period.

        Returns:
            The fitted classifier.

        Raises:
            DataError: An option or label is invalid, or a period lacks positive or unlabeled rows.
            InferenceError: Training diverged.
        """
        self.check_options()
        x, y = validate_data(self, X, y, accept_sparse="csr", dtype=np.float32)
        if not np.isin(y, (0, 1)).all():
            raise DataError("y must be 1 for a known positive and 0 for an unlabelled row")
        x = sparse.csr_array(x)
        is_labeled = np.asarray(y) == 1
        self.classes_ = np.array([0, 1])
        period_indices, self.periods_ = encode_periods(periods, len(is_labeled))
        widths = np.array([x.shape[1], *self.shared, *self.head])
        copy_count = len(self.periods_) if self.real_time or self.architecture == "separate" else 1
        limits.require_within(
            int(widths[:-1] @ widths[1:]) * (copy_count + _TRAINING_COPIES),
            limits.MAX_STORED_VALUES,
            "weights",
        )

        period_batches = []
        for period_index, name in enumerate(self.periods_):
            rows = np.flatnonzero(period_indices == period_index)
            if is_labeled[rows].all() or not is_labeled[rows].any():
                subject = "y" if periods is None else f"period {name}"
                missing_class = "unlabelled" if is_labeled[rows[0]] else "positive"
                raise DataError(f"{subject} has no {missing_class} rows")
            rng = self._create_rng(_RandomStream.BATCHES, period_index)
            period_batches.append(network.build_batches(x[rows], is_labeled[rows], self.batch_size, rng))
        self.networks_ = list(self._train_networks(period_batches))
        if not all(np.isfinite(array).all() for array in jax.tree.leaves(self.networks_[-1])):
            raise InferenceError("training diverged; lower learning_rate, or scale the features down")
        return self

    def _create_rng(self, *stream: int) -> np.random.Generator:
        """Each period has its own streams, so that adding later periods changes nothing before them."""
        return np.random.default_rng([self.random_state, *stream])

    def _iterate_batches(
        self, period_batches: list[list[Batch]], periods: range, replayed_periods: range
    ) -> Iterator[tuple[int, Batch]]:
        """Yield each epoch's batches of `periods`, shuffled with as many from `replayed_periods`."""
        rng = self._create_rng(_RandomStream.SCHEDULE, periods.start)
        current = [(period, batch) for period in periods for batch in period_batches[period]]
        replayed = [(period, batch) for period in replayed_periods for batch in period_batches[period]]
        for _ in range(self.epochs):
            epoch = current + [replayed[index] for index in rng.permutation(len(replayed))[: len(current)]]
            yield from (epoch[index] for index in rng.permutation(len(epoch)))

    def _train_networks(self, period_batches: list[list[Batch]]) -> Iterator[Layers]:
        """Yield the network of each period, earliest first."""
        architecture = ARCHITECTURES[self.architecture]
        values = (self.prior, RISK_FLOORS[self.risk], self.learning_rate, self.weight_decay)
        hyperparameters = jax.device_put(Hyperparameters(*map(np.float32, values)))  # type: ignore[arg-type]
        rng = self._create_rng(_RandomStream.INITIAL_WEIGHTS)
        initial_shared, initial_head = network.initialize_states(
            self.n_features_in_, self.shared, self.head, hyperparameters, rng
        )
        all_periods = range(len(period_batches))
        if self.real_time or not architecture.shares_layers:
            stages = [range(period, period + 1) for period in all_periods]
        else:
            stages = [all_periods]
        head_indices = [0 if architecture.shares_head else period for period in all_periods]
        heads: dict[int, TrainState] = {}
        for periods in stages:
            is_warm_start = architecture.shares_layers and periods.start > 0
            if not is_warm_start:
                shared = network.copy_state(initial_shared)
            for period in periods:
                source = heads[head_indices[period - 1]] if is_warm_start else initial_head
                heads[head_indices[period]] = network.copy_state(source)
            replayed_periods = range(periods.start if is_warm_start else 0)
            for period, batch in self._iterate_batches(period_batches, periods, replayed_periods):
                index = head_indices[period]
                shared, heads[index] = network.update_states(
                    shared, heads[index], batch, hyperparameters, self.loss
                )
            shared_layers = jax.tree.map(np.array, shared.layers)
            for period in periods:
                yield shared_layers + jax.tree.map(np.array, heads[head_indices[period]].layers)

    def decision_function(self, X: Any, periods: ArrayLike | None = None) -> np.ndarray:
        """Compute scores, which are higher for positives.

        Args:
            X: Features of shape (rows, features).
            periods: Labels of shape (rows,). A period that was not in the fit uses the latest before it.

        Returns:
            Scores of shape (rows,).

        Raises:
            DataError: `periods` is needed and missing, or one is before the first period of the fit.
        """
        check_is_fitted(self, "networks_")
        x = validate_data(self, X, accept_sparse="csr", dtype=np.float32, reset=False)
        period_indices, labels = encode_periods(periods, x.shape[0])
        if len(self.periods_) == 1 or (self.architecture == "pooled" and not self.real_time):
            network_indices = np.zeros(len(labels), int)
        elif periods is None:
            raise DataError("each period has its own network, so give periods= as in the fit")
        else:
            network_indices = self.periods_.searchsorted(labels, side="right") - 1
            if network_indices[0] < 0:
                raise DataError(f"period {labels[0]} is before the first of the fit, {self.periods_[0]}")
        scores = np.empty(x.shape[0])
        for period_index, network_index in enumerate(network_indices):
            layers = self.networks_[network_index]
            rows = np.flatnonzero(period_indices == period_index)
            scores[rows] = network.compute_scores(x[rows] @ layers[0][0], layers)
        return scores

    def predict(self, X: Any, periods: ArrayLike | None = None) -> np.ndarray:
        """Predict the classes. Unlike the order of the scores, they are sensitive to `prior`.

        Args:
            X: Features of shape (rows, features).
            periods: As for `decision_function`.

        Returns:
            Shape (rows,): 1 for a positive and 0 for a negative.
        """
        return (self.decision_function(X, periods) > 0).astype(int)

    def score(self, X: Any, y: ArrayLike, periods: ArrayLike | None = None) -> float:
        """Compute the AUC of known positives against unlabeled rows.

        Args:
            X: Features of shape (rows, features).
            y: Shape (rows,): 1 for a known positive, 0 for an unlabeled row.
            periods: As for `decision_function`.

        Returns:
            An estimate of π/2 + (1 − π) times the true AUC, for the class prior π.
        """
        return float(roc_auc_score(y, self.decision_function(X, periods)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.classifier_tags.multi_class = False
        return tags
