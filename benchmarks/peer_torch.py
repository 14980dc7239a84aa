# /// script
# requires-python = ">=3.14"
# dependencies = ["scikit-learn", "torch"]
# ///
"""Times the multi-task PU network in PyTorch, on dense batches that are made before the clock starts."""

import copy
import json
import sys
import time
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from scipy import sparse
from sklearn.metrics import roc_auc_score
from torch import nn
from torch.nn.functional import softplus

directory = Path(sys.argv[1])
options = json.loads(sys.argv[2])
x = sparse.load_npz(directory / "x.npz").astype(np.float32)
rows = np.load(directory / "rows.npz")
labelled = rows["labelled"]
period = rows["period"]
prior = options["prior"]
rng = np.random.default_rng(0)
torch.manual_seed(0)


def build_layers(*widths):
    linear = [nn.Linear(*shape) for shape in pairwise(widths)]
    for layer in linear:
        nn.init.kaiming_normal_(layer.weight)
        nn.init.zeros_(layer.bias)
    return [module for layer in linear for module in (layer, nn.ReLU())]


shared = nn.Sequential(*build_layers(x.shape[1], *options["shared"]))
nn.init.zeros_(shared[0].weight)
nn.init.constant_(shared[0].bias, 0.1)
head = nn.Sequential(*build_layers(options["shared"][-1], *options["head"], 1)[:-1])
heads = nn.ModuleList(copy.deepcopy(head) for _ in range(period.max() + 1))
optimiser = torch.optim.AdamW(
    [*shared.parameters(), *heads.parameters()],
    options["learning_rate"],
    eps=options["eps"],
    weight_decay=options["weight_decay"],
    fused=True,
)

batches = []
for k in range(len(heads)):
    positive, unlabelled = (
        rng.permutation(np.flatnonzero((period == k) & mask)) for mask in (labelled, ~labelled)
    )
    batch_count = -(-(len(positive) + len(unlabelled)) // options["batch_size"])
    for offset in range(batch_count):
        indices = np.append(positive[offset::batch_count], unlabelled[offset::batch_count])
        batches.append((k, indices, int(labelled[indices].sum()), torch.from_numpy(x[indices].toarray())))

times = []
for _ in range(options["epochs"]):
    start = np.array([time.perf_counter(), time.process_time()])
    for k, _, positive_count, dense in (batches[j] for j in rng.permutation(len(batches))):
        logits = heads[k](shared(dense))[:, 0]
        positive_logits = logits[:positive_count]
        negative_risk = softplus(logits[positive_count:]).mean() - prior * softplus(positive_logits).mean()
        positive_risk = prior * softplus(-positive_logits).mean()
        loss = positive_risk + negative_risk if negative_risk >= 0 else -negative_risk
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
    times.append([time.perf_counter(), time.process_time()] - start)

scores = np.empty(len(labelled))
with torch.no_grad():
    for k, indices, _, dense in batches:
        scores[indices] = heads[k](shared(dense))[:, 0].numpy()
ms, cpu_ms = 1000 * np.median(times, axis=0)
print(json.dumps({"ms": ms, "cpu_ms": cpu_ms, "value": roc_auc_score(labelled, scores)}))
