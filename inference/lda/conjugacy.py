"""Proves that a program has the Dirichlet-categorical structure of LDA, and extracts its priors.

The proof is symbolic: sites are identified by distribution and shape, the categorical probabilities are
compared with LDA's as lowered programs, and the concentrations are checked by dependence analysis.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import numpyro.distributions as dist
import pandas as pd
from jax import Array

from latentzoo._base import limits
from latentzoo._base.errors import ModelError, NotApplicableError, format_choices
from latentzoo.inference.model.dependence import ANY, CONSTANT, LINEAR, analyze_dependence, has_only_terms
from latentzoo.inference.model.model import TopicModel
from latentzoo.inference.model.program import ProgramTrace

from .priors import DirichletPrior, TopicPriors

type SiteValues = dict[str, Any]

# Plate sizes for tracing. Any sizes would do, because the members of a plate are exchangeable.
_DOCUMENT_COUNT = 2
_TOKEN_COUNT = 3


class _SiteNames(NamedTuple):
    topics: str
    shares: str
    assignment: str
    word: str


def prove_conjugacy(model: TopicModel, vocabulary: pd.Series) -> TopicPriors:
    """Verify the model's structure, and cache the result on the model.

    Args:
        model: The topic model.
        vocabulary: The number of occurrences of each word, indexed by word.

    Returns:
        The model's priors over this vocabulary.

    Raises:
        NotApplicableError: If the program does not have the structure of LDA.
        ModelError: If a pseudocount is invalid, or an unknown parameter was fixed or given a prior.
        DataError: If topics times words exceeds the size limit.
    """
    if prove_conjugacy in model.cache:
        cached_vocabulary, cached_priors = model.cache[prove_conjugacy]
        if cached_vocabulary.equals(vocabulary):
            return cached_priors
    priors = _extract_priors(model, vocabulary)
    model.cache[prove_conjugacy] = vocabulary, priors
    return priors


def _extract_priors(model: TopicModel, vocabulary: pd.Series) -> TopicPriors:
    traces: list[ProgramTrace] = []

    def trace_free_sites() -> SiteValues:
        trace = _trace_program(model, vocabulary, {})
        traces.append(trace)
        return {name: trace.values[name] for name in trace.priors}

    shapes = jax.eval_shape(trace_free_sites)
    sites = _identify_sites(model, traces[0], len(vocabulary))
    parameter_names = [name for name in shapes if name not in sites]

    def trace_distributions(values: SiteValues) -> dict[str, Any]:
        return _trace_program(model, vocabulary, values).priors

    def compute_actual_probabilities(values: SiteValues) -> tuple[Array, Array]:
        distributions = trace_distributions(values)
        assignment_distribution = _unwrap_distribution(distributions[sites.assignment])
        word_distribution = _unwrap_distribution(distributions[sites.word])
        return assignment_distribution.probs, word_distribution.probs

    def compute_expected_probabilities(values: SiteValues) -> tuple[Array, Array]:
        return values[sites.shares], values[sites.topics][values[sites.assignment]]

    actual_program = _lower_function(compute_actual_probabilities, shapes)
    if actual_program != _lower_function(compute_expected_probabilities, shapes):
        raise _build_unsupported_error(
            model, "a token's topic must come from its document's shares, and its word from that topic"
        )

    def trace_hyperpriors(values: SiteValues) -> dict[str, Any]:
        distributions = trace_distributions(values)
        return {name: distributions[name] for name in parameter_names}

    input_terms = [np.full(shapes[name].shape, ANY) for name in sorted(shapes)]
    output_terms = analyze_dependence(jax.make_jaxpr(trace_hyperpriors)(shapes), input_terms)
    if not all(has_only_terms(terms, CONSTANT) for terms in output_terms):
        raise _build_unsupported_error(model, "one parameter's prior may not depend on another")
    hyperpriors = jax.jit(trace_hyperpriors)(
        {name: np.ones(shape.shape, shape.dtype) for name, shape in shapes.items()}
    )

    def extract_prior(site: str) -> DirichletPrior:
        def compute_concentration(values: SiteValues) -> Array:
            return _unwrap_distribution(trace_distributions(values)[site]).concentration

        return _linearize_concentration(
            model, site, compute_concentration, shapes, hyperpriors, is_topic_word=site == sites.topics
        )

    document_topic = extract_prior(sites.shares)
    topic_word = extract_prior(sites.topics)
    used_names = [prior.parameter_name for prior in (document_topic, topic_word) if prior.parameter_name]
    if sorted(parameter_names) != sorted(used_names):
        raise _build_unsupported_error(
            model,
            "each parameter must set the concentration of exactly one Dirichlet; "
            f"the parameters are {parameter_names}, and the concentrations use {used_names}",
        )
    topic_count = document_topic.offset.shape[1]
    default_names = [f"topic{index + 1}" for index in range(len(model.names), topic_count)]
    return TopicPriors(document_topic, _group_words(topic_word, topic_count), [*model.names, *default_names])


def _unwrap_distribution(distribution: dist.Distribution) -> Any:
    while isinstance(distribution, dist.ExpandedDistribution):
        distribution = distribution.base_dist
    return distribution


def _trace_program(model: TopicModel, vocabulary: pd.Series, values: SiteValues) -> ProgramTrace:
    def get_value(name: str, distribution: dist.Distribution) -> Array:
        return values.get(name, jnp.ones(distribution.shape(), int if distribution.is_discrete else float))

    arguments = {"vocabulary": vocabulary, "documents": _DOCUMENT_COUNT, "tokens": _TOKEN_COUNT}
    return ProgramTrace(model, arguments, get_value)


def _build_unsupported_error(model: TopicModel, reason: str) -> NotApplicableError:
    return NotApplicableError(f"no method can fit {model.name}: {reason}")


def _find_sites(trace: ProgramTrace, distribution_type: type) -> list[str]:
    return [
        name
        for name, distribution in trace.priors.items()
        if isinstance(_unwrap_distribution(distribution), distribution_type)
    ]


def _identify_sites(model: TopicModel, trace: ProgramTrace, word_count: int) -> _SiteNames:
    unknown_names = (model.fixed.keys() | model.priors.keys()) - trace.values.keys()
    if unknown_names:
        name = min(unknown_names)
        raise ModelError(f"{model.name} has no parameter {name!r}; {format_choices(name, trace.values)}")
    dirichlet_sites = _find_sites(trace, dist.Dirichlet)
    categorical_sites = _find_sites(trace, dist.CategoricalProbs)
    if len(dirichlet_sites) == len(categorical_sites) == 2:
        token_shape = (_TOKEN_COUNT, _DOCUMENT_COUNT)
        for topics_site, shares_site in (dirichlet_sites, dirichlet_sites[::-1]):
            sites = _SiteNames(topics_site, shares_site, *categorical_sites)
            shapes = [trace.priors[name].shape() for name in sites]
            topic_count = trace.priors[shares_site].shape()[-1]
            expected = [(topic_count, word_count), (_DOCUMENT_COUNT, topic_count), token_shape, token_shape]
            if shapes == expected:
                limits.require_within(topic_count * word_count, limits.MAX_TOPIC_WORDS, "topics times words")
                return sites
    raise _build_unsupported_error(
        model,
        "it must sample a Dirichlet over the vocabulary for each topic, a Dirichlet over topics for each "
        "of `documents`, and a categorical topic and word for each of `tokens`",
    )


def _lower_function(function: Callable[[SiteValues], Any], shapes: SiteValues) -> str:
    """Return the StableHLO text of `function`, after dead-code elimination."""
    # The text includes the function's name, so every function is lowered under the same one.
    return jax.jit(lambda values: function(values)).lower(shapes).as_text()


def _linearize_concentration(
    model: TopicModel,
    site: str,
    compute_concentration: Callable[[SiteValues], Array],
    shapes: SiteValues,
    hyperpriors: dict[str, Any],
    *,
    is_topic_word: bool,
) -> DirichletPrior:
    """Express the concentration of the Dirichlet `site` as `offset + slope * parameter`."""
    jaxpr = jax.make_jaxpr(compute_concentration)(shapes)

    def is_linear_in(candidate: str | None) -> bool:
        input_terms = [
            np.full(shapes[name].shape, LINEAR if name == candidate else ANY) for name in sorted(shapes)
        ]
        return has_only_terms(analyze_dependence(jaxpr, input_terms)[0], CONSTANT | LINEAR)

    for parameter_name in (None, *hyperpriors):
        if is_linear_in(parameter_name):
            break
    else:
        raise _build_unsupported_error(
            model, f"the concentration of {site!r} must be constant, or linear in one parameter"
        )
    compiled = jax.jit(compute_concentration)

    def evaluate_concentration(parameter: Any) -> np.ndarray:
        values = {
            name: np.broadcast_to(parameter if name == parameter_name else 1, shape.shape).astype(shape.dtype)
            for name, shape in shapes.items()
        }
        return np.atleast_2d(compiled(values))

    offset = evaluate_concentration(0.0)
    slope = evaluate_concentration(1.0) - offset
    hyperprior = None
    if parameter_name:
        parameter_shape = shapes[parameter_name].shape
        # Distinct values reveal a concentration that mixes the parameter's elements.
        probe = np.pi ** np.linspace(0, 1, offset.shape[1])
        if parameter_shape and (
            is_topic_word
            or parameter_shape != probe.shape
            or not np.allclose(evaluate_concentration(probe), offset + slope * probe)
        ):
            raise _build_unsupported_error(
                model,
                f"{parameter_name!r}, of shape {parameter_shape}, must be one number or, "
                "for a document's shares, one for each topic",
            )
        hyperprior = hyperpriors[parameter_name]
        if hyperprior.support not in (dist.constraints.positive, dist.constraints.nonnegative):
            raise _build_unsupported_error(
                model,
                f"the prior of {parameter_name!r} must cover all positive numbers, "
                f"but its support is {hyperprior.support}",
            )
    if not ((offset >= 0) & (slope >= 0) & (offset + slope > 0)).all():
        raise ModelError(
            f"{model.name}: the prior counts of {site!r} must be positive, but their constant term has "
            f"the minimum {offset.min():g} and their slope {slope.min():g}"
        )
    if len(offset) > 1 and not is_topic_word:
        raise ModelError(f"{model.name}: the prior counts of {site!r} must be the same for every document")
    return DirichletPrior(offset, slope, np.zeros(1, np.uint32), parameter_name, hyperprior)


def _group_words(prior: DirichletPrior, topic_count: int) -> DirichletPrior:
    """Transpose to (word groups, topics). Words with the smallest prior share a row, which stays in cache."""
    default_word = int((prior.offset + prior.slope).sum(axis=0).argmin())
    has_other_offset = prior.offset != prior.offset[:, [default_word]]
    has_other_slope = prior.slope != prior.slope[:, [default_word]]
    has_separate_row = (has_other_offset | has_other_slope).any(axis=0)
    row_words = np.r_[default_word, np.flatnonzero(has_separate_row)]
    shape = (len(row_words), topic_count)
    return prior._replace(
        offset=np.broadcast_to(prior.offset.T[row_words], shape),
        slope=np.broadcast_to(prior.slope.T[row_words], shape),
        word_groups=np.where(has_separate_row, has_separate_row.cumsum(), 0).astype(np.uint32),
    )
