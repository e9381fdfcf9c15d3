"""Sampling, learning and denoising on wrong, odd and huge input, shared and interrupted."""

import copy
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import fastbp
from fastbp import Ising, Pairwise, Potts, annealed_log_z, fit, log_likelihood, sample
from fastbp.sampling import Chains

SPINS = Ising.grid((4, 4), 0.3, 0.1)
POTTS = Pairwise.grid((4, 4), [0, 0.2, 0.1], Potts(0.5))


def counted():
    model = fastbp.FactorGraph()
    model.add_factor(model.add_variables(8, 2), fastbp.factors.Cardinality(np.arange(1.0, 10)))
    return model


ROWS = sample(SPINS, 30, 0).states
CALLS = {
    "sample": partial(sample, model=POTTS, size=3, method="gibbs"),
    "anneal": partial(annealed_log_z, model=SPINS),
    "chains": partial(Chains, model=SPINS),
    "draw": lambda sweeps: Chains(SPINS).draw(sweeps),
    "score": partial(log_likelihood, model=SPINS, data=ROWS),
    "fit": partial(fit, model=SPINS, data=ROWS),
}
ARGUMENTS = {
    "sample": "model size chains burn_in thin method averages keep dtype threads",
    "anneal": "model chains steps threads",
    "chains": "model count method threads",
    "draw": "sweeps",
    "score": "model data method",
    "fit": "model data method weights l1 l2 tol pseudocount learning_rate optimizer tie fixed",
}


@pytest.mark.parametrize(
    ("call", "name"), [(call, name) for call in CALLS for name in ARGUMENTS[call].split()]
)
def test_a_wrong_argument_is_named(call, name):
    for value in (1j, np.nan, -1, 10**400, [1j, 2], np.ones((2, 3), complex)):
        with pytest.raises((TypeError, ValueError), match=name):
            CALLS[call](**{name: value})


@pytest.mark.parametrize("kind", [">f8", "i1", "f4", object])
def test_data_may_be_strided_read_only_and_of_any_type(kind):
    rows = np.asfortranarray(np.repeat(ROWS, 2, axis=0).astype(kind))[::2]
    rows.setflags(write=False)
    assert_array_equal(log_likelihood(SPINS, rows), log_likelihood(SPINS, ROWS))
    assert_array_equal(fit(SPINS, rows).J, fit(SPINS, ROWS).J)


def test_what_cannot_fit_in_memory_is_refused_at_once(capped):
    printed = capped("""
        spins = fastbp.Ising.grid((3,), 0.3)
        potts = fastbp.Pairwise.grid((99, 99), [0] * 3, np.eye(3))
        rows = np.broadcast_to(1.0, (10**10, 3))
        for call in (
            lambda: fastbp.sample(spins, 10**9),
            lambda: fastbp.sample(potts, 1, method="gibbs", chains=10**6),
            lambda: fastbp.sampling.Chains(potts, 10**6),
            lambda: fastbp.annealed_log_z(potts, chains=10**6),
            lambda: fastbp.annealed_log_z(spins, steps=10**9),
            lambda: fastbp.log_likelihood(spins, rows),
            lambda: fastbp.fit(spins, rows),
            lambda: fastbp.fit(fastbp.Ising(np.zeros((6000, 6000), "f4")), np.ones((2, 6000))),
        ):
            try:
                call()
            except MemoryError as error:
                print(error)
    """)
    assert printed.count("needs about") == 8


@pytest.mark.parametrize("threads", [1, 2])
def test_interrupted_chains_go_on(threads):
    chains = Chains(POTTS, 64, 0, threads=threads)
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        chains.draw(10**12)
    assert chains.draw().shape == (64, 4, 4)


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


@pytest.mark.parametrize(
    ("name", "kind", "white"),
    [("a.png", "u2", 65535), ("a.pgm", "u2", 65535), ("a.tif", ">u2", 65535), ("a.tif", "f4", 1e7)],
)
def test_denoising_keeps_a_deep_pictures_digits(run, rng, name, kind, white):
    ramp = white * np.tile(np.linspace(0.4, 0.41, 40), (40, 1))
    Image.fromarray(rng.normal(ramp, 3e-4 * white).astype(kind)).save(name)
    run(f"denoise {name} --levels 64 -o clean{name}")
    with Image.open(f"clean{name}") as clean:
        assert np.sqrt(np.mean(np.square(np.asarray(clean) - ramp))) < 1.5e-4 * white
    assert run(f"denoise {name} --sigma 20 -o b.bmp").out.split()[-2:] == ["bits", "8"]


@pytest.mark.parametrize("suffix", ["png", "tif", "gif", "pgm", "bmp", "jpg"])
def test_a_cut_picture_gets_one_line(run, rng, tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(rng.integers(256, size=(40, 40), dtype=np.uint8)).save(path)
    for length in (500, 0):
        path.write_bytes(path.read_bytes()[:length])
        assert path.name in run(f"denoise {path.name} -o b.png", fails=True).err


def test_denoise_says_what_it_cannot_keep(run):
    frames = [Image.new("L", (5, 5), level) for level in (0, 255)]
    frames[0].save("a.tif", save_all=True, append_images=frames[1:])
    assert "frame 1 of 2" in run("denoise a.tif -o b.png").out
    assert "cannot hold 16" in run("denoise a.tif --bits 16 -o b.jpg", fails=True).err


def test_a_thin_grey_picture_stays_grey(run):
    Image.fromarray(np.tile(np.arange(20, 220, dtype=np.uint8), (3, 1))).save("a.png")
    assert run("denoise a.png -o b.png").out.split()[4:6] == ["levels", "64"]
