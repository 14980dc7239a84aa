"""The default filter against dense quadrature, on seeded random models with simulated data.

python benchmarks/random_models.py                    # 500 models
python benchmarks/random_models.py --seeds 130:140    # one form; even tens have one dimension, odd tens two
python benchmarks/random_models.py --references DIR   # store the references, which take half of the time

It exits 1 if any result is wrong or has no reference, or if 2% or more of the models are refused.
"""

import argparse
import hashlib
import inspect
import pickle
import sys
import time
from collections import Counter
from pathlib import Path

import latentzoo as lz
from latentzoo._base.process import configure_process

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from differential import generator, quadrature
from differential.comparison import compare_with_reference
from differential.generator import build_model, draw_case
from differential.quadrature import Reference, compute_reference

MAX_REFUSED_SHARE = 0.02


def load_or_compute_reference(seed: int, directory: Path | None) -> Reference | None:
    """Store each reference in `directory`, under a digest of the code that determines it."""
    if directory is None:
        return compute_reference(draw_case(seed))
    source = "".join(inspect.getsource(module) for module in (generator, quadrature))
    path = directory / f"{hashlib.sha256(source.encode()).hexdigest()[:12]}-{seed}.pickle"
    if not path.exists():
        directory.mkdir(parents=True, exist_ok=True)
        path.write_bytes(pickle.dumps(compute_reference(draw_case(seed))))
    reference: Reference | None = pickle.loads(path.read_bytes())
    return reference


def check_case(seed: int, filter_name: str, reference_directory: Path | None) -> str:
    """Print one line, and return the outcome."""
    case = draw_case(seed)
    reference = load_or_compute_reference(seed, reference_directory)
    start = time.process_time()
    if reference is None:
        outcome, detail = "no reference", ""
    else:
        try:
            result = compare_with_reference(case, reference, filter=filter_name)
        except lz.LatentzooError as error:
            outcome, detail = "refused", str(error)[:300]
        else:
            outcome = "right" if result.are_states_right else "wrong states"
            outcome = outcome if result.is_loglik_right else "wrong likelihood"
            detail = (
                f"{result.filter} {result.loglik_gap:+.3f} ± {result.loglik_error:.3f}, "
                f"filtered {result.filtered_gap:.2f} sd, smoothed {result.smoothed_gap:.2f} sd"
            )
    seconds = time.process_time() - start
    description = f"{case.form}; {case.disturbance}; scale {case.scale:.0e}"
    print(f"{seed:3} {outcome:16} {seconds:4.1f} s  {description}: {detail}", flush=True)
    return outcome


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", default="0:500", help="seeds and ranges, as in 7,20:40")
    parser.add_argument("--dimension", type=int, choices=(1, 2))
    parser.add_argument("--filter", default="auto")
    parser.add_argument("--references", type=Path, help="a directory in which references are cached")
    arguments = parser.parse_args()
    configure_process()
    outcomes: Counter[str] = Counter()
    previous_form = None
    for item in arguments.seeds.split(","):
        first, _, end = item.partition(":")
        for seed in range(int(first), int(end or int(first) + 1)):
            form = draw_case(seed).form
            if arguments.dimension not in (None, len(form.coordinates)):
                continue
            if form != previous_form:
                build_model.cache_clear()  # frees the previous form's kernels
                previous_form = form
            outcomes[check_case(seed, arguments.filter, arguments.references)] += 1
    print(", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common()))
    wrong_count = outcomes["wrong likelihood"] + outcomes["wrong states"] + outcomes["no reference"]
    sys.exit(wrong_count > 0 or outcomes["refused"] >= MAX_REFUSED_SHARE * outcomes.total())


if __name__ == "__main__":
    main()
