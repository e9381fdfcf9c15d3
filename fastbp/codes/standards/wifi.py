"""IEEE 802.11n."""

from __future__ import annotations

import numpy as np

from fastbp.codes.ldpc import LdpcCode
from fastbp.codes.standards import rows_for
from fastbp.formats.qc import expand_circulants


def wifi(n: int, rate: str | float) -> LdpcCode:
    """The 802.11n code of 648, 1296 or 1944 bits and rate 1/2, 2/3, 3/4 or 5/6.

    Examples
    --------
    >>> wifi(1944, "5/6").k
    1620
    """
    return LdpcCode(expand_circulants(np.array(rows_for("wifi", n, rate)), int(n) // 24))
