"""BP and mean field on one factor graph, as sums over every assignment of each factor."""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import cached_property

from fastbp.reference.spins import entropy, log_sum_exp

Assignment = tuple[int, ...]
NEVER = -math.inf
# Values this close count as equal, so that rounding does not choose between them.
TIE = 1e-9


@dataclass
class Graph:
    """The log weight  Σ_i unary[i][x_i] + Σ_f tables[f][x on scopes[f]]."""

    unary: list[list[float]]
    scopes: list[list[int]]
    tables: list[dict[Assignment, float]]

    @cached_property
    def slots(self) -> list[list[tuple[int, int]]]:
        """Per variable: each of its factors, and its place in that factor's scope."""
        slots: list[list[tuple[int, int]]] = [[] for _ in self.unary]
        for f, scope in enumerate(self.scopes):
            for k, i in enumerate(scope):
                slots[i].append((f, k))
        return slots


class ImpossibleError(Exception):
    """No assignment has any weight."""


class Propagation:
    """`messages[f][k][x]` is the log of what factor f tells its k-th variable of state x."""

    def __init__(self, graph: Graph, relative: bool, floor: float) -> None:
        self.graph, self.relative, self.floor = graph, relative, floor
        self.messages = [[normalised([0.0] * len(graph.unary[i])) for i in s] for s in graph.scopes]
        self.units = range(len(graph.scopes))

    def neighbours(self, f: int) -> set[int]:
        return {g for i in self.graph.scopes[f] for g, _ in self.graph.slots[i]}

    def product(self, i: int, without: int | None = None) -> list[float]:
        incoming = [self.messages[f][k] for f, k in self.graph.slots[i] if f != without]
        return [math.fsum(terms) for terms in zip(self.graph.unary[i], *incoming, strict=True)]

    def cavities(self, f: int) -> list[list[float]]:
        """A state that the factor has ruled out stays out."""
        return [
            [NEVER if m == NEVER else c for c, m in zip(self.product(i, f), message, strict=True)]
            for i, message in zip(self.graph.scopes[f], self.messages[f], strict=True)
        ]

    def answers(self, f: int, cavities: list[list[float]]) -> list[list[float]]:
        """The messages that a factor sends when it hears these."""
        terms: list[list[list[float]]] = [[[] for _ in cavity] for cavity in cavities]
        for x, log_weight in self.graph.tables[f].items():
            heard = [cavity[state] for cavity, state in zip(cavities, x, strict=True)]
            for k, state in enumerate(x):
                terms[k][state].append(log_weight + sum(heard[:k] + heard[k + 1 :]))
        sums = (normalised([log_sum_exp(*each) for each in message]) for message in terms)
        return [[max(m, self.floor) if m > NEVER else m for m in message] for message in sums]

    def propose(self, f: int, damping: float) -> tuple[list[list[float]], float]:
        """Factor f's next messages, and how much they would change undamped."""
        both = list(zip(self.messages[f], self.answers(f, self.cavities(f)), strict=True))
        change = max(
            self._change(*entry)
            for i, (old, new) in zip(self.graph.scopes[f], both, strict=True)
            for entry in zip(old, new, self.marginal(i), strict=True)
        )
        return [[_mix(a, b, damping) for a, b in zip(*pair, strict=True)] for pair in both], change

    def accept(self, f: int, messages: list[list[float]]) -> None:
        self.messages[f] = messages

    def marginal(self, i: int) -> list[float]:
        return [math.exp(log) for log in normalised(self.product(i))]

    def factor_weights(self, f: int) -> list[float]:
        cavities = self.cavities(f)
        return [
            log_weight + sum(cavity[state] for cavity, state in zip(cavities, x, strict=True))
            for x, log_weight in self.graph.tables[f].items()
        ]

    def factor_marginal(self, f: int) -> list[float]:
        return [math.exp(log) for log in normalised(self.factor_weights(f))]

    def variable_term(self, i: int) -> float:
        """Bethe's log Z is the sum of these and of the factors' terms."""
        return (1 - len(self.graph.slots[i])) * log_sum_exp(*self.product(i))

    def factor_term(self, f: int) -> float:
        return log_sum_exp(*self.factor_weights(f))

    def _change(self, old: float, new: float, belief: float) -> float:
        if not self.relative:
            return abs(math.exp(new) - math.exp(old))
        if NEVER < new < old and max(math.exp(old), belief) < 1e-30:
            return 0.0  # it may fall for ever, and no longer matters
        return float(old > NEVER) if new == NEVER else abs(new - old) / max(1, abs(new))


class ProductFit:
    """`marginals[i]` is variable i's factor of the product distribution."""

    def __init__(self, graph: Graph, marginals: list[list[float]]) -> None:
        self.graph, self.marginals, self.units = graph, marginals, range(len(marginals))
        # In a parallel sweep this is a copy that takes each proposal at once, and zeros go by it.
        self.latest = marginals

    def neighbours(self, i: int) -> set[int]:
        return {i, *(j for f, _ in self.graph.slots[i] for j in self.graph.scopes[f])}

    def propose(self, i: int, damping: float) -> tuple[list[float], float]:
        """Only states that cannot meet a zero get weight, or else the one least likely to."""
        means = list(self.graph.unary[i])
        risks = [[NEVER] if mean > NEVER else [math.inf] for mean in means]
        for f, k in self.graph.slots[i]:
            table = self.graph.tables[f]
            peak = max(table.values())
            for x, log_weight in table.items():
                if log_weight > NEVER:
                    means[x[k]] += math.exp(self._log_chance(f, x, k)) * (log_weight - peak)
                elif means[x[k]] > NEVER:
                    risks[x[k]].append(self._log_chance(f, x, k, self.latest))
        risk = [each[0] if len(each) == 1 else log_sum_exp(*each) for each in risks]
        means = [m if r <= min(risk) + TIE else NEVER for m, r in zip(means, risk, strict=True)]
        new = [math.exp(log) for log in normalised(means)]
        if min(risk) > NEVER:
            best = next(x for x, mean in enumerate(means) if mean >= max(means) - TIE)
            held = (x for x, p in enumerate(self.marginals[i]) if p == 1 and means[x] > NEVER)
            best = next(held, best)
            new = [float(x == best) for x in range(len(means))]
        both = list(zip(self.marginals[i], new, strict=True))
        mixed = [b and damping * a + (1 - damping) * b for a, b in both]
        proposal = [p / sum(mixed) for p in mixed]
        if self.latest is not self.marginals:
            self.latest[i] = proposal
        return proposal, max(abs(b - a) for a, b in both)

    def accept(self, i: int, marginal: list[float]) -> None:
        self.marginals[i] = marginal

    def marginal(self, i: int) -> list[float]:
        return self.marginals[i]

    def factor_marginal(self, f: int) -> list[float]:
        return [math.exp(self._log_chance(f, x)) for x in self.graph.tables[f]]

    def variable_term(self, i: int) -> float:
        return entropy(self.marginals[i]) + mean(self.marginals[i], self.graph.unary[i])

    def factor_term(self, f: int) -> float:
        table = self.graph.tables[f]
        if any(log == NEVER and self._log_chance(f, x) > NEVER for x, log in table.items()):
            return NEVER
        return mean(self.factor_marginal(f), list(table.values()))

    def _log_chance(
        self,
        f: int,
        x: Assignment,
        without: int | None = None,
        under: list[list[float]] | None = None,
    ) -> float:
        scope, marginals = self.graph.scopes[f], under or self.marginals
        chances = (marginals[scope[k]][state] for k, state in enumerate(x) if k != without)
        return sum(math.log(p) if p else NEVER for p in chances)


def assignments(counts: tuple[int, ...]) -> list[Assignment]:
    return list(itertools.product(*map(range, counts)))


def normalised(logs: list[float]) -> list[float]:
    total = log_sum_exp(*logs)
    if total == NEVER:
        raise ImpossibleError
    return [log - total for log in logs]


def mean(probabilities: list[float], values: list[float]) -> float:
    return math.fsum(p * value for p, value in zip(probabilities, values, strict=True) if p)


def _mix(old: float, new: float, damping: float) -> float:
    """A zero is proven, so damping does not hold it back."""
    if not damping or new == NEVER:
        return new
    return log_sum_exp(math.log(damping) + old, math.log1p(-damping) + new)
