"""Wrong, odd and vast input to Ising models, and the limits of the machine."""

import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import networkx
import numpy as np
import pytest

from fastbp import Ising, bp, checks, machine, mean_field

RING = Ising.from_edges(3, [(0, 1), (1, 2), (2, 0)], 0.3, 0.1)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Ising.grid({3, 4}, 0.3), "one for each axis in order"),
        (lambda: Ising.grid((3, 3), 0.3, periodic=np.ones((2, 2))), "periodic must be"),
        (lambda: Ising.grid((3, 4), np.ones((3, 4))), r"it has shape \(3, 4\)"),
        (lambda: Ising.from_bqm({}), "dimod"),
        (lambda: Ising.from_networkx([(0, 1)]), "NetworkX graph, not list"),
        (lambda: Ising.from_networkx(networkx.Graph()), "no variables"),
        (lambda: Ising.from_networkx(networkx.path_graph(3), "wieght"), "no edge .* 'wieght'"),
        (lambda: Ising(1 - np.eye(3)).replace(J=[1, [2]]), "rectangular"),
        (lambda: RING.replace(h=[np.inf, 0, 1e200]), r"h\[2\] is 1e\+200"),
        (lambda: bp(RING, schedule=np.ones(3)), "schedule must be one of"),
        (lambda: bp(RING, progress="no"), "progress must be one of"),
    ],
)
def test_an_error_names_its_cause(call, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        call()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--checkpoint-every 5", "needs --checkpoint FILE"),
        ("--coupling J.npy", "shape (3, 5) and then (4, 4)"),
        ("--coupling 1 --coupling 2 --coupling 3", "each of the 2 directions"),
    ],
)
def test_the_command_names_what_is_missing(run, options, cause):
    np.save("J.npy", np.ones((4, 5)))
    assert cause in run(f"ising --shape 4x5 {options}", fails=True).err


def test_vast_input_is_refused_before_memory_is_taken(capped):
    printed = capped("""
        from fastbp import Ising, bp
        ring, vast = Ising.grid(3, 0.3, periodic=True), np.broadcast_to(1.0, (10**9, 3))
        pairs = np.broadcast_to([0, 1], (10**9, 2))
        for call in (
            lambda: ring.replace(h=vast),
            lambda: ring.replace(beta=vast[:, 0]),
            lambda: ring.replace(h=range(10**12)),
            lambda: ring.log_weight(vast),
            lambda: bp(ring, evidence=vast),
            lambda: bp(ring, init=vast),
            lambda: Ising.from_edges(2, pairs, 0.3),
            lambda: Ising.grid((3, 3), 0.3, offsets=pairs),
            lambda: Ising.grid((30000, 30000), 0.3).J,
            lambda: bp(Ising.grid((30000, 30000), 0.3, 0.1)),
        ):
            try:
                call()
            except (MemoryError, ValueError) as error:
                print(error)
        """)
    assert ["limit" in line for line in printed.splitlines()] == [True] * 10


@pytest.mark.parametrize("method", [bp, mean_field])
@pytest.mark.parametrize("rows", [(), (600,)])
def test_results_do_not_depend_on_the_threads_that_read_them(rng, method, rows):
    shape = (20, 21) if rows else (450, 451)
    h = rng.normal(size=(*rows, *shape)).astype(">f4")[..., ::-1]
    model = Ising.grid(shape, 0.2, h, mask=rng.random(shape) < 0.9)

    def results(threads):
        beliefs = method(model, threads=threads)
        return beliefs.log_z, beliefs.energy, *beliefs.correlations

    with ThreadPoolExecutor(3) as pool:
        first, *others = pool.map(results, (1, 2, 3))
    for other in others:
        np.testing.assert_equal(other, first)


@pytest.mark.parametrize("schedule", ["sequential", "residual"])
def test_ctrl_c_leaves_the_model_usable(rng, schedule):
    model = Ising.grid((100, 100), 0.3, rng.normal(size=(100, 100)))
    before = bp(model, schedule=schedule).log_z
    threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        bp(model, schedule=schedule, tol=0, max_iter=10**9)
    assert bp(model, schedule=schedule).log_z == before


def test_a_repr_stays_short():
    model = Ising.grid((300, 300), 0.3)
    assert all(len(repr(each)) < 100 for each in (model, model.graph, model.variables))


@pytest.mark.parametrize(
    "files",
    [
        {
            "proc/self/cgroup": "0::/pod/job\n",
            "sys/fs/cgroup/pod/job/memory.max": "max\n",
            "sys/fs/cgroup/pod/job/cpu.max": "max 100000\n",
            "sys/fs/cgroup/pod/memory.max": "536870912\n",
            "sys/fs/cgroup/pod/cpu.max": "50000 100000\n",
        },
        {
            "proc/self/cgroup": "4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n",
            "sys/fs/cgroup/memory/memory.limit_in_bytes": "536870912\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
            "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
        },
    ],
)
def test_a_containers_limits_are_seen(tmp_path, monkeypatch, files):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text, "ascii")
    monkeypatch.setattr(machine, "ROOT", tmp_path)
    for name in ("_fixed_memory", "_cpu_quota"):
        monkeypatch.setattr(machine, name, getattr(machine, name).__wrapped__)
    assert machine.cores() == 1
    with pytest.raises(MemoryError, match=r"1\.0 GiB of memory; this container has 0\.5 GiB"):
        checks.require_memory(2**30, "this")


def test_an_empty_column_of_couplings_is_not_taken_for_ones(run, tmp_path):
    (tmp_path / "edges.csv").write_text("i,j,J\n3,1,\n1,2,\n", "ascii")
    assert "J is missing" in run("ising edges.csv", fails=True).err


def test_a_mask_whose_true_is_255_as_pillow_gives_it(rng):
    mask, h = rng.random((30, 31)) < 0.8, rng.normal(size=(30, 31))
    plain, odd = (bp(Ising.grid(h.shape, 0.3, h, mask=m)) for m in (mask, _as_255(mask)))
    np.testing.assert_equal((odd.log_z, odd.correlations), (plain.log_z, plain.correlations))


def _as_255(mask):
    return (mask * np.uint8(255)).view(bool)
