import numpy as np

def to_words(bits: np.ndarray) -> np.ndarray: ...
def to_bits(words: np.ndarray, frames: int) -> np.ndarray: ...
def peel(
    indptr: np.ndarray,
    indices: np.ndarray,
    column_indptr: np.ndarray,
    column_checks: np.ndarray,
    known: int,
) -> tuple[np.ndarray, np.ndarray]: ...
def substitute(
    indptr: np.ndarray,
    indices: np.ndarray,
    steps: np.ndarray,
    leftover: np.ndarray,
    words: np.ndarray,
) -> np.ndarray: ...
def multiply(matrix: np.ndarray, words: np.ndarray) -> np.ndarray: ...
def eliminate(transform: np.ndarray, block: np.ndarray, rank: int) -> list[int]: ...
