"""The order of updates. Each function makes one iteration, and gives its residual."""

from __future__ import annotations

from fastbp.reference.rules import Rule


def parallel(rule: Rule, damping: float) -> float:
    proposals = {i: rule.propose(i, damping) for i in rule.state}
    rule.state = {i: output for i, (output, _) in proposals.items()}
    return max((change for _, change in proposals.values()), default=0.0)


def sequential(rule: Rule, damping: float) -> float:
    """Colour by colour, where each site has the lowest colour that no earlier neighbour has."""
    colours: dict[int, int] = {}
    for i, neighbours in rule.system.J.items():
        taken = {colours.get(j) for j in neighbours}
        colours[i] = min(set(range(len(taken) + 1)) - taken)
    return _in_order(rule, sorted(colours, key=colours.__getitem__), damping)


def residual(rule: Rule, damping: float) -> float:
    """As many updates as there are sites, each of the site that would change most."""
    changes = {i: rule.propose(i, damping)[1] for i in rule.state}
    largest = max(changes.values(), default=0.0)
    for _ in changes:
        i = max(changes, key=changes.__getitem__)
        _in_order(rule, [i], damping)
        for j in (i, *rule.system.J[i]):
            changes[j] = rule.propose(j, damping)[1]
    return largest


def tree(rule: Rule, damping: float) -> float:
    """From the leaves to the roots and back, which is exact on a forest."""
    outwards = [i for component in rule.system.components() for i in component]
    _in_order(rule, outwards[::-1] + outwards, 0.0)
    return 0.0


def _in_order(rule: Rule, sites: list[int], damping: float) -> float:
    largest = 0.0
    for i in sites:
        rule.state[i], change = rule.propose(i, damping)
        largest = max(largest, change)
    return largest


SCHEDULES = {"parallel": parallel, "sequential": sequential, "residual": residual, "tree": tree}
