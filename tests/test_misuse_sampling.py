"""Sampling, learning and denoising on wrong, odd and huge input, shared and interrupted."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastbp
from fastbp import Ising, Pairwise, Potts, annealed_log_z, sample
from fastbp.sampling import Chains

SPINS = Ising.grid((4, 4), 0.3, 0.1)
POTTS = Pairwise.grid((4, 4), [0, 0.2, 0.1], Potts(0.5))


def counted():
    model = fastbp.FactorGraph()
    model.add_factor(model.add_variables(8, 2), fastbp.factors.Cardinality(np.arange(1.0, 10)))
    return model


def test_one_draw_has_no_error_bar():
    draw = sample(SPINS, 1, 0, averages={"sum": lambda x: x.sum(axis=(1, 2))})
    assert np.isinf([*draw.mean_error.flat, *draw.marginals_error.flat, draw.errors["sum"]]).all()


@pytest.mark.parametrize("method", ["exact", "gibbs"])
def test_averages_skip_masked_sites(method):
    model = Ising.grid((2, 2), 0.3, 0.2, mask=[[True, True], [True, False]])
    functions = {
        "all": lambda x: x.mean(axis=(1, 2)),
        "rows": lambda x: x.mean(axis=2),
        "sites": lambda x: x,
        "filled": lambda x: np.nan_to_num(x).mean(axis=(1, 2)),
    }
    draws = sample(model, 500, 0, method=method, averages=functions)
    mean = np.nanmean(draws.mean)
    for name, value in zip(
        functions, [mean, np.nanmean(draws.mean, 1), draws.mean, 0.75 * mean], strict=True
    ):
        assert_allclose(draws.averages[name], value)
    with pytest.raises(ValueError, match="NaN at masked sites"):
        sample(model, 5, averages={"m": lambda x: np.asarray(x).mean(axis=(1, 2))})


@pytest.mark.parametrize("method", ["gibbs", "tempering"])
@pytest.mark.parametrize("model", [SPINS.replace(beta=[1, 2]), POTTS, counted()])
def test_pickled_chains_go_on_as_they_would_have(model, method):
    chains = Chains(model, 21, 0, method=method, evidence={model.variables[0]: 1})
    chains.draw(3)
    twins = pickle.loads(pickle.dumps(chains)), copy.deepcopy(chains)
    expected = chains.draw(4)
    for twin in twins:
        assert_array_equal(twin.draw(4), expected)
        assert repr(twin) == repr(chains)


def test_chains_can_be_shared_between_threads():
    chains = Chains(POTTS, 16, 0)

    def work(k):
        chains.follow(POTTS.replace(pairwise=Potts(0.5 if k % 2 else 1e6)))
        return chains.draw(200).max()

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(work, range(24))) == 2
    assert "sweeps=4800" in repr(chains)


def test_chains_that_refuse_a_model_stay_as_they_were():
    chains = Chains(POTTS, 4, 0, method="swendsen-wang")
    twin = copy.deepcopy(chains)
    with pytest.raises(ValueError, match="Potts factors"):
        chains.follow(POTTS.replace(pairwise=Potts(-1)))
    assert_array_equal(chains.draw(3), twin.draw(3))


def test_annealing_shows_its_progress(capsys):
    annealed_log_z(SPINS, 0, progress=True)
    assert "100/100" in capsys.readouterr().err
