import numpy as np

from fastbp.kernels.network import Network
from fastbp.kernels.tree_layout import TreeLayout

class Upward(TreeLayout):
    deadline: float
    def __init__(self, network: Network, sizes: np.ndarray, order: np.ndarray) -> None: ...
