"""Finds the layers that must stay in float."""

import heapq
from collections.abc import Callable, Sequence

from .judge import Verdict
from .quantizer import Layer

_FIRST_GROUPS = 6
_MOST_TRIALS = 100
# Past this share of the work, the result would hardly be a quantized model.
_MOST_FLOAT_WORK = 0.3


def find_float_layers(
    layers: Sequence[Layer],
    judge_quantized: Callable[[Sequence[Layer]], Verdict],
    is_enough: Callable[[Verdict], bool],
) -> list[Layer]:
    """Quantizes runs of layers by themselves, and halves the most harmful run until it is one
    layer or has no weights. That stays in float, and so on until the rest agree well enough.
    """
    best = judge_quantized(layers)
    if is_enough(best):
        return []
    total = sum(each.work for each in layers)
    between = [each for each in layers if not each.work]
    if between and sum(each.work for each in layers if each.op == "MatMul") > total / 2:
        # A transformer has outliers in every block's sums, which are too many to find one by one.
        products = [each for each in layers if each.work]
        found = {*between, *find_float_layers(products, judge_quantized, is_enough)}
        return [each for each in layers if each in found]
    runs: list[tuple[float, int, int]] = []
    trials = 0

    def try_run(start: int, end: int) -> None:
        nonlocal trials
        trials += 1
        heapq.heappush(runs, (-judge_quantized(layers[start:end]).damage, start, end))

    step = -(-len(layers) // _FIRST_GROUPS)
    for start in range(0, len(layers), step):
        try_run(start, min(start + step, len(layers)))
    floats: set[Layer] = set()
    chosen: set[Layer] = set()
    allowance = _MOST_FLOAT_WORK * total
    while runs and trials < _MOST_TRIALS:
        _, start, end = heapq.heappop(runs)
        weighted = [index for index in range(start, end) if layers[index].work]
        if weighted and end - start > 1:
            # What follows a run's last weights is cheap to leave, and is often a detector's head.
            has_tail = end == len(layers) and weighted[-1] + 1 < end
            middle = weighted[-1] + 1 if has_tail else (start + end) // 2
            try_run(start, middle)
            try_run(middle, end)
            continue
        if (work := layers[start].work) > allowance:
            continue
        allowance -= work
        floats |= set(layers[start:end])
        verdict = judge_quantized([each for each in layers if each not in floats])
        trials += 1
        if is_enough(verdict) or verdict.damage < 0.95 * best.damage:
            best, chosen = verdict, set(floats)
        if is_enough(verdict):
            break
    return [each for each in layers if each in chosen]
