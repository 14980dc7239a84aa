"""The tf-idf keywords of groups of documents, and their co-occurrence network."""

import networkx as nx
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse

from latentzoo._base import limits
from latentzoo._base.errors import DataError, require_count

from .bag import Bag
from .tokens import get_word_indices


def tf_idf_keywords(bag: Bag, groups: pd.DataFrame, top: int = 30) -> pd.DataFrame:
    """List each group's words of highest tf-idf, among those in two or more of its documents.

    The tf-idf is the share of the group's documents that contain the word, times the log of the number
    of groups over the number of groups that use it. A word that every group uses is excluded.

    Args:
        bag: The documents' word counts.
        groups: A row for each document, whose columns identify its group; missing for no group.
        top: Maximum number of keywords for each group.

    Returns:
        A row for each group and keyword: the columns of `groups`, `word`, `documents` and `tf_idf`.

    Raises:
        DataError: `groups` has the wrong number of rows, or fewer than two groups.
    """
    require_count("top", top)
    _require_row_count(bag, "groups", len(groups))
    group_columns = list(groups.columns)
    group_rows = list(groups.groupby(group_columns).indices.values())
    if len(group_rows) < 2:
        raise DataError(f"groups must have at least two groups, got {len(group_rows)}")
    incidence = bag.holds
    counts = sparse.vstack([sparse.csr_array(incidence[rows].sum(axis=0)[None]) for rows in group_rows])
    groups_per_word = np.bincount(counts.indices, minlength=len(bag.words))
    group_indices, word_indices = counts.tocoo().coords
    first_rows = np.array([rows[0] for rows in group_rows])
    group_sizes = np.array([len(rows) for rows in group_rows])
    term_frequency = counts.data / group_sizes[group_indices]
    table = groups.iloc[first_rows[group_indices]].assign(
        word=bag.words[word_indices].astype("str"),
        documents=counts.data,
        tf_idf=term_frequency * np.log(len(group_rows) / groups_per_word[word_indices]),
    )
    table = table[(table["documents"] > 1) & (table["tf_idf"] > 0)]
    ascending = [True] * len(group_columns) + [False, True]
    table = table.sort_values([*group_columns, "tf_idf", "word"], ascending=ascending)
    return table.groupby(group_columns).head(top).reset_index(drop=True)


def cooccurrence_network(bag: Bag, words: list[str], values: ArrayLike) -> nx.Graph:
    """Build the graph of words that occur in the same documents.

    Args:
        bag: The documents' word counts.
        words: The nodes. A word that occurs in no document is omitted.
        values: A number for each document, of shape (documents,).

    Returns:
        A graph in which each node has its number of `documents` and the `mean` of their `values`, and
        each edge has the `jaccard` coefficient of its two words' sets of documents.

    Raises:
        DataError: `values` has the wrong length, or a word is not in the vocabulary.
    """
    values = np.asarray(values, float)
    words = list(dict.fromkeys(words))
    _require_row_count(bag, "values", len(values))
    limits.require_within(len(words), limits.MAX_SCREEN_WORDS, "words in a network")
    incidence = bag.holds[:, get_word_indices(bag.words, words)].astype(int)
    pair_counts = (incidence.T @ incidence).toarray()
    word_counts = pair_counts.diagonal()
    value_sums = values @ incidence
    graph = nx.Graph()
    for i in np.flatnonzero(word_counts):
        graph.add_node(words[i], documents=int(word_counts[i]), mean=float(value_sums[i] / word_counts[i]))
    for i, j in np.argwhere(np.triu(pair_counts, 1)):
        union_count = word_counts[i] + word_counts[j] - pair_counts[i, j]
        graph.add_edge(words[i], words[j], jaccard=float(pair_counts[i, j] / union_count))
    return graph


def _require_row_count(bag: Bag, name: str, row_count: int) -> None:
    if row_count != len(bag):
        raise DataError(f"{name} has {row_count:,} rows, expected one for each of {len(bag):,} documents")
