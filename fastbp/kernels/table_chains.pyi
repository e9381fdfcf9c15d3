import numpy as np

from fastbp.kernels.network import Network
from fastbp.kernels.replicas import Replicas

class TableSweep:
    def __init__(
        self,
        network: Network,
        unary: np.ndarray,
        powers: np.ndarray,
        caps: np.ndarray,
        penalty: float,
        cost: int,
    ) -> None: ...

class TableReplicas(Replicas):
    def __init__(self, plan: TableSweep, chains: int, ladder: np.ndarray, seed: int) -> None: ...
    def follow(self, plan: TableSweep) -> None: ...
