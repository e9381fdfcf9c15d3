"""Belief propagation and mean field at the hardware's speed."""

from fastbp import codes, reference
from fastbp.errors import ConvergenceWarning, FormatError, ImpossibleEvidenceError
from fastbp.inference.beliefs import Beliefs
from fastbp.inference.bp import bp
from fastbp.inference.mean_field import free_energy, mean_field
from fastbp.models.ising import Ising

__version__ = "0.1.0"

__all__ = [
    "Beliefs",
    "ConvergenceWarning",
    "FormatError",
    "ImpossibleEvidenceError",
    "Ising",
    "bp",
    "codes",
    "free_energy",
    "mean_field",
    "reference",
]
