"""How near each method comes to the exact marginals, and in what time."""

from functools import partial

import numpy as np
from libdai import run_libdai, with_evidence_as_factors
from matplotlib.figure import Figure
from report import PAGE, compared, duration, table
from timing import fresh_time, timed
from workloads import errors, listed, public_models, spin_glass

import fastbp

LIMITS = "tol=1e-6,maxiter=1000"
LIBDAI = {
    "mean field": f"MF[{LIMITS},damping=0,init=UNIFORM,updates=NAIVE]",
    "bp": f"BP[{LIMITS},updates=SEQFIX,logdomain=0]",
    "trw": f"TRWBP[{LIMITS},updates=SEQFIX,logdomain=0,nrtrees=1000]",
    "gbp": f"HAK[{LIMITS},doubleloop=1,clusters=LOOP,loopdepth=4,init=UNIFORM]",
}
OURS = {
    "mean field": fastbp.mean_field,
    "tap": fastbp.tap,
    "bp": fastbp.bp,
    "trw": fastbp.trw,
    "gbp": fastbp.gbp,
    "gbp, size 1024": partial(fastbp.gbp, size=1024),
}


@table("To convergence", "Method", "fastbp", "Beside", "Ratio", needs=["libdai"])
def methods(peers):
    """Also draws accuracy.png."""
    potts = np.random.default_rng(0).normal(0, 0.5, (10, 10, 3))
    models = {
        "16² spins, J ~ U(±0.5)": spin_glass((16, 16), 0.5),
        "16² spins, J ~ U(±2)": spin_glass((16, 16), 2.0),
        "10² Potts, q = 3, weight 0.8": fastbp.Pairwise.grid((10, 10), potts, fastbp.Potts(0.8)),
    }
    figure = Figure((11, 3.9), layout="constrained")
    for axes, (title, model) in zip(
        figure.subplots(1, 3, sharey=True), models.items(), strict=True
    ):
        truth = listed(fastbp.exact(model))
        for number, (name, method) in enumerate(OURS.items()):
            style, points = {"color": f"C{number}", "markersize": 8}, []
            if name != "tap" or isinstance(model, fastbp.Ising):
                seconds = fresh_time(model, lambda m, f=method: f(m, threads=1).marginals)
                points.append((seconds, errors(listed(method(model)), truth).mean()))
                axes.plot(*points[0], "o", label=name, **style)
            if name in LIBDAI:
                graph = with_evidence_as_factors(model, {})
                seconds, _, marginals = run_libdai(peers.libdai, graph, LIBDAI[name])
                points.append((seconds, errors(marginals, truth).mean()))
                axes.plot(*points[1], "s", markerfacecolor="none", **style)
                axes.plot(*zip(*points, strict=True), ":", linewidth=1, **style)
                yield title, name, *compared(points[0][0], "libDAI", seconds)
        axes.set(title=title, xscale="log", yscale="log", xlabel="Seconds")
        axes.grid(alpha=0.3)
    first = figure.axes[0]
    first.plot([], "ks", markerfacecolor="none", label="libDAI")
    first.set_ylabel("Mean error of the marginals")
    figure.legend(*first.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(PAGE.with_name("accuracy.png"), dpi=100)


@table("Model", "Time", "Largest and mean error", "BP's", "Of log₁₀ Z", "BP's", needs=["data"])
def public(peers):
    """Those on which `infer` is not exact."""
    for case in public_models(peers.data / "uai"):
        seconds, best = timed(partial(fastbp.infer, case.model, 20, evidence=case.evidence))
        if best.bound == "exact":
            assert case.marginal_errors(best).max() < 1e-6, case.name
            continue
        both = best, fastbp.bp(case.model, evidence=case.evidence)
        gaps = (f"{gap.max():.2g}, {gap.mean():.2g}" for gap in map(case.marginal_errors, both))
        log_gaps = (f"{abs(gap):.2g}" for gap in map(case.log10_z_error, both))
        yield case.name, duration(seconds), *gaps, *log_gaps


@table("Spin glass", "`exact`", "What `infer` used", "Time", "Mean error", "BP's")
def glasses(peers):
    for shape, strength in (((20, 200), 2), ((4, 4, 32), 1), ((4, 4, 32), 2)):
        model = spin_glass(shape, strength)
        allowed, truth = timed(lambda model=model: listed(fastbp.exact(model)))
        allowed = fresh_time(model, fastbp.exact) if allowed < 2 else allowed
        seconds, best = timed(partial(fastbp.infer, model, allowed / 10))
        gaps = (errors(listed(each), truth).mean() for each in (best, fastbp.bp(model)))
        name = f"{' × '.join(map(str, shape))}, J ~ U(±{strength})"
        yield name, duration(allowed), best.method, duration(seconds), *(f"{g:.2g}" for g in gaps)
