import numpy as np

from latentzoo.inference.lda.label_switching import compute_cosine_similarities, find_recurrences


def test_find_recurrences_with_nearly_empty_topic_excludes_it():
    counts = np.zeros((2, 3, 100))  # runs, topics, words
    counts[:, 0, :10] = 50
    counts[0, 1, 10:20] = 50
    counts[1, 1, 15:25] = 50
    counts[0, 2, 30] = 1
    counts[1, 2, 31] = 1
    topics = counts + 0.5
    similarities = compute_cosine_similarities(topics, topics[0])
    assert similarities[1, 2] > 0.9
    assert find_recurrences(similarities, topics[0]).tolist() == [[True, True, False], [True, False, False]]
