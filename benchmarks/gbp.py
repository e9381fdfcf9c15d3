"""`gbp`'s accuracy against `exact` and published answers, and its cost against `bp`."""

import tracemalloc
from functools import partial

import numpy as np
from report import duration, ratio, table
from timing import best_time, timed
from workloads import public_models, spin_glass

import fastbp

SIZES = (2**8, 2**12, 2**16)


def ferromagnet(J, spread, shape, seed):
    return fastbp.Ising.grid(shape, J, np.random.default_rng(seed).normal(0, spread, shape))


def error(beliefs, truth):
    return np.abs(beliefs.marginals - truth.marginals).mean()


@table("Couplings", "`bp`", "Plaquettes", "Gain", "3 × 3")
def lattices(peers):
    for name, make in {
        "U(±0.5)": partial(spin_glass, strength=0.5),
        "0.34": partial(ferromagnet, 0.34, 0.1),
        "0.5": partial(ferromagnet, 0.5, 0.5),
        "U(±1)": partial(spin_glass, strength=1),
        "U(±2)": partial(spin_glass, strength=2),
    }.items():
        rows = []
        for seed in range(10):
            model = make((14, 14), seed=seed)
            runs = fastbp.bp(model), fastbp.gbp(model), fastbp.gbp(model, size=512)
            assert all(beliefs.converged for beliefs in runs[1:])
            truth = fastbp.exact(model)
            errors = [error(beliefs, truth) for beliefs in runs]
            rows.append([*errors, errors[0] / errors[1]])
        bp, plaquettes, boxes, gain = np.median(rows, axis=0)
        yield name, f"{bp:.1e}", f"{plaquettes:.1e}", ratio(gain), f"{boxes:.1e}"


@table("J ~ U(±1)", "Method", "Time", "Mean error", "Error of log Z")
def glasses(peers):
    """Each on a new model, so that choosing the regions is timed."""
    for shape, budget in (((16, 200), {"size": 512}), ((4, 4, 32), {"seconds": 0.02})):
        truth, start = (method(spin_glass(shape, 1)) for method in (fastbp.exact, fastbp.bp))
        for method, options in ((fastbp.bp, {}), (fastbp.gbp, {}), (fastbp.gbp, budget)):
            init = start if method is fastbp.gbp else None
            seconds, beliefs = timed(partial(method, spin_glass(shape, 1), init=init, **options))
            call = f"`{method.__name__}({', '.join(f'{k}={v}' for k, v in options.items())})`"
            gaps = error(beliefs, truth), beliefs.log_z - truth.log_z
            yield " × ".join(map(str, shape)), call, duration(seconds), *(f"{g:.2g}" for g in gaps)


@table("Model", "`bp`", *(f"`size={size}`" for size in SIZES), needs=["data"])
def public(peers):
    hard = ("Grids_15", "Grids_17", "linkage_11", "linkage_23", "DBN_11", "DBN_13")
    methods = [fastbp.bp, *(partial(fastbp.gbp, size=n, tol=1e-4, seconds=2) for n in SIZES)]
    for case in public_models(peers.data / "uai"):
        if case.name in hard:
            runs = (method(case.model, evidence=case.evidence) for method in methods)
            cells = (
                f"{case.marginal_errors(run).mean():.2g}, {case.log10_z_error(run):.2g}"
                + "†" * (not run.converged)
                for run in runs
            )
            yield case.name, *cells


@table("512², J ~ U(±0.5), to convergence", "Time", "Peak bytes a site")
def cost(peers):
    model = spin_glass((512, 512), 0.5)
    for method in (fastbp.bp, fastbp.gbp):
        seconds = best_time(lambda method=method: method(model).mean, 1)
        tracemalloc.start()
        beliefs = method(model)
        _ = beliefs.mean, beliefs.log_z, beliefs.energy
        peak = tracemalloc.get_traced_memory()[1] / 512**2
        tracemalloc.stop()
        yield f"`{method.__name__}`", duration(seconds), f"{peak:.0f}"
