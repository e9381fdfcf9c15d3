"""The spins, couplings and fields of dimod's and NetworkX's objects."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from fastbp import checks
from fastbp.models.edge_list import EdgeList


class Spins(NamedTuple):
    topology: EdgeList
    J: Any
    h: Any
    labels: tuple[Hashable, ...]
    offset: float = 0.0


def of_bqm(bqm: Any) -> Spins:
    if not hasattr(bqm, "change_vartype"):
        raise TypeError(f"bqm must be a dimod BinaryQuadraticModel, not {type(bqm).__name__}")
    labels = tuple(bqm.variables)
    spins = bqm.change_vartype("SPIN", inplace=False)
    linear, (rows, columns, quadratic), offset = spins.to_numpy_vectors(labels)
    checks.value_range(np.array(float(offset)), "bqm.offset")
    J, h = -np.asarray(quadratic, float), -np.asarray(linear, float)
    return Spins(_topology("bqm", labels, np.column_stack([rows, columns])), J, h, labels, -offset)


def of_networkx(graph: Any, J: Any, h: Any) -> Spins:
    if not (hasattr(graph, "nodes") and hasattr(graph, "edges")):
        raise TypeError(f"graph must be a NetworkX graph, not {type(graph).__name__}")
    labels = tuple(graph.nodes)
    site = {label: k for k, label in enumerate(labels)}
    topology = _topology("graph", labels, [(site[u], site[v]) for u, v in graph.edges()])
    if isinstance(J, str):
        J = _attribute(graph.edges, "edge", J, 1.0, J == "weight")
    if isinstance(h, str):
        h = _attribute(graph.nodes, "node", h, 0.0, h == "h")
    return Spins(topology, J, h, labels)


def _topology(name: str, labels: tuple[Hashable, ...], edges: Any) -> EdgeList:
    if not labels:
        raise ValueError(f"{name} has no variables")
    return EdgeList.from_user(len(labels), edges)


def _attribute(view: Any, kind: str, name: str, default: float, may_lack: bool) -> list[Any]:
    values = [item[-1] for item in view(data=name)]
    if values and not may_lack and all(value is None for value in values):
        raise ValueError(f"no {kind} of the graph has the attribute {name!r}")
    return [default if value is None else value for value in values]
