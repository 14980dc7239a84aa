# /// script
# requires-python = "==3.13.*"
# dependencies = ["gensim>=4.4"]
# ///
"""Times gensim's LDA, in a separate environment because it has no build for Python 3.14."""

import json
import sys
import time

from gensim.matutils import Sparse2Corpus
from gensim.models import LdaModel
from scipy import sparse

counts = sparse.load_npz(sys.argv[1])
options = json.loads(sys.argv[2])
documents = list(Sparse2Corpus(counts, documents_columns=False))
words = dict(enumerate(range(counts.shape[1])))
start_time = time.perf_counter()
model = LdaModel(documents, id2word=words, eval_every=None, **options)
print(json.dumps([1000 * (time.perf_counter() - start_time), model.get_topics().tolist()]))
