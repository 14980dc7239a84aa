"""Small models, and answers for them that no filter or sampler computed."""

import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from arviz_stats.base import array_stats
from scipy import special, stats

import latentzoo as lz

MAX_Z_SCORE = 4.5  # Monte Carlo errors allowed: a false alarm in 150,000 for a normal error


@lz.model
def volatility():
    mu = numpyro.sample("mu", dist.Normal(0, 10))
    phi = numpyro.sample("phi", dist.Beta(20, 1.5))
    sigma = numpyro.sample("sigma", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=dist.Normal(mu, sigma / jnp.sqrt(1 - phi**2)),
        transition=lambda h, step: dist.Normal(mu + phi * (h - mu), sigma),
        observe=lambda h, step: {"returns": dist.Normal(0, jnp.exp(h / 2))},
    )


@lz.model
def noisy_ar():
    phi = numpyro.sample("phi", dist.Uniform(-1, 1))
    shock = numpyro.sample("shock", dist.HalfNormal(1))
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=lz.Stationary(),
        transition=lambda x, step: dist.Normal(phi * x, shock),
        observe=lambda x, step: {"y": dist.Normal(x, noise)},
    )


@lz.model
def local_level():
    noise = numpyro.sample("noise", dist.HalfNormal(1))
    shock = numpyro.sample("shock", dist.HalfNormal(1))
    return lz.StateSpace(
        initial=lz.Diffuse(),
        transition=lambda x, step: dist.Normal(x, jnp.sqrt(shock)),
        observe=lambda x, step: {"y": dist.Normal(x, jnp.sqrt(noise))},
    )


VOLATILITY = {"mu": -0.5, "phi": 0.95, "sigma": 0.25}
AR = {"phi": 0.8, "shock": 0.6, "noise": 0.5}


def build_model(initial, transition, observe):
    return lz.model(lambda: lz.StateSpace(initial=initial, transition=transition, observe=observe))


class DenseGaussian:
    """A linear Gaussian model as one joint normal distribution of all states and observations."""

    def __init__(self, initial_mean, initial_covariance, slope, intercepts, noise, design, errors, y):
        row_count = len(y)
        dimension = len(initial_mean)
        means = [initial_mean]
        for row in range(1, row_count):
            means.append(slope @ means[-1] + intercepts[row])
        responses = np.zeros((row_count, row_count, dimension, dimension))
        for row, shock_row in zip(*np.tril_indices(row_count), strict=True):
            responses[row, shock_row] = np.linalg.matrix_power(slope, row - shock_row)
        responses = responses.transpose(0, 2, 1, 3).reshape(row_count * dimension, -1)
        shock_covariance = np.kron(np.eye(row_count), noise)
        shock_covariance[:dimension, :dimension] = initial_covariance
        self.y = y
        self._dimension = dimension
        self._state_mean = np.concatenate(means)
        self._state_covariance = responses @ shock_covariance @ responses.T
        self._design = np.kron(np.eye(row_count), design)
        self._mean = self._design @ self._state_mean
        self._covariance = self._design @ self._state_covariance @ self._design.T
        self._covariance += np.kron(np.eye(row_count), errors)

    def _mask_observed(self, row_count):
        return (~np.isnan(self.y) & (np.arange(len(self.y)) < row_count)[:, None]).ravel()

    def compute_loglik(self, mask=None):
        mask = self._mask_observed(len(self.y)) if mask is None else mask
        if not mask.any():
            return 0.0
        covariance = self._covariance[np.ix_(mask, mask)]
        return stats.multivariate_normal(self._mean[mask], covariance).logpdf(self.y.ravel()[mask])

    def compute_score(self, row, columns):
        """Return the log predictive density of some columns of a row, given the earlier rows."""
        past_mask = self._mask_observed(row)
        row_mask = np.zeros(self.y.shape, bool)
        row_mask[row, columns] = ~np.isnan(self.y[row, columns])
        if not row_mask.any():
            return np.nan
        return self.compute_loglik(past_mask | row_mask.ravel()) - self.compute_loglik(past_mask)

    def compute_moments(self, kind):
        """Return the means and the standard deviations of the states, each of shape (row, dimension)."""
        moments = []
        for row in range(len(self.y)):
            mask = self._mask_observed({"predicted": row, "filtered": row + 1, "smoothed": len(self.y)}[kind])
            cross_covariance = self._state_covariance @ self._design[mask].T
            gain = cross_covariance @ np.linalg.inv(self._covariance[np.ix_(mask, mask)])
            mean = self._state_mean + gain @ (self.y.ravel() - self._mean)[mask]
            sd = np.sqrt(np.diag(self._state_covariance - gain @ cross_covariance.T))
            span = slice(row * self._dimension, (row + 1) * self._dimension)
            moments.append((mean[span], sd[span]))
        return np.array(moments).transpose(1, 0, 2)


def select_statistic(states, statistic):
    return states.xs(statistic, axis=1, level=1).to_numpy()


def assert_within_monte_carlo(estimates, exact, max_error=0.05):
    """Replicates (first axis) must center on `exact`, and their mean's standard error must be small.

    The tolerance is Student's quantile for a false alarm rate of 0.001 over all elements together.
    It is proportional to the standard error, so without `max_error` a noisy estimator would always pass.
    """
    estimates = np.asarray(estimates)
    mean = estimates.mean(axis=0)
    is_defined = ~np.isnan(exact)
    np.testing.assert_array_equal(np.isfinite(mean), is_defined)
    standard_error = np.where(is_defined, estimates.std(axis=0, ddof=1) / np.sqrt(len(estimates)), 0.0)
    np.testing.assert_array_less(standard_error, max_error)
    quantile = stats.t(len(estimates) - 1).isf(0.0005 / np.size(exact))
    deviation = np.where(is_defined, np.abs(mean - exact), 0.0)
    np.testing.assert_array_less(deviation, quantile * standard_error + 1e-9)


skewed = noisy_ar.fix(phi=0.8)  # on a few dozen rows, the two scales have a skewed, curved posterior


class ExactPosterior:
    """The posterior of `skewed` by quadrature over a dense Gaussian likelihood."""

    def __init__(self, y):
        self.y = np.asarray(y)
        lags = np.abs(np.subtract.outer(np.arange(len(y)), np.arange(len(y))))
        self._unit_covariance = 0.8**lags / (1 - 0.8**2)  # of the states, for shocks of variance one
        spacing = 0.015
        midpoints = np.arange(spacing / 2, 4.5, spacing)
        self.shock, self.noise = (axis.ravel() for axis in np.meshgrid(midpoints, midpoints))
        self._eigenvalues, self._eigenvectors = np.linalg.eigh(self._unit_covariance)
        self._variances = self.shock[:, None] ** 2 * self._eigenvalues + self.noise[:, None] ** 2
        log_masses = stats.norm.logpdf(self.y @ self._eigenvectors, scale=self._variances**0.5).sum(axis=1)
        log_masses += (
            stats.halfnorm.logpdf(self.shock) + stats.halfnorm.logpdf(self.noise) + 2 * np.log(spacing)
        )
        self.log_evidence = special.logsumexp(log_masses)
        self.weights = np.exp(log_masses - self.log_evidence)

    def expect(self, function):
        """Return the posterior mean of `function(shock, noise)`, as `scipy.stats` names it."""
        return self.weights @ function(self.shock, self.noise)

    def last_state(self):
        """Return the mean and variance of the last state, at each point of the parameters' grid."""
        cross_covariance = self.shock[:, None] ** 2 * self._eigenvalues * self._eigenvectors[-1]
        mean = (cross_covariance / self._variances) @ (self.y @ self._eigenvectors)
        prior_variance = self.shock**2 * self._unit_covariance[0, 0]
        return mean, prior_variance - (cross_covariance**2 / self._variances).sum(axis=1)


def assert_draws_match(fit, exact):
    """Means, second moments and a tail probability must be within `MAX_Z_SCORE` times the true sd / √ESS."""
    shock_draws, noise_draws = np.moveaxis(fit.estimation.draws, -1, 0)
    for function in (
        lambda shock, noise: shock,
        lambda shock, noise: noise,
        lambda shock, noise: shock * noise,
        lambda shock, noise: noise**2,
        lambda shock, noise: 1.0 * (noise < 0.3),
    ):
        values = function(shock_draws, noise_draws)
        mean = exact.expect(function)
        variance = exact.weights @ function(exact.shock, exact.noise) ** 2 - mean**2
        standard_error = (variance / array_stats.ess(values, method="mean")) ** 0.5
        assert abs(values.mean() - mean) < MAX_Z_SCORE * standard_error
