import numpy as np
import pytest

from fastbp.kernels import isa


@pytest.fixture
def rng():
    return np.random.default_rng(20270103)


@pytest.fixture(params=["baseline", "avx2", "avx512"])
def instruction_set(request):
    if request.param not in isa.available():
        pytest.skip(f"this processor has no {request.param}")
    before = isa.current()
    isa.use(request.param)
    yield
    isa.use(before)
