import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fastbp
from fastbp import BayesNet, FactorGraph, FormatError, Pairwise, bp, mean_field
from fastbp.factors import Cardinality, Factor, Neuron, NoisyMax, NoisyOr, Or, Parity, Potts
from fastbp.models import factor_buffer


def pair():
    model = FactorGraph()
    model.add_variables(2, 2)
    model.add_factor([0, 1], [[1, 2], [3, 4]])
    return model


class Constant(Factor):
    def __init__(self, summary=0, weight=1):
        self.summary, self.weight = summary, weight

    def step(self, summary, position, state):
        return self.summary

    def finish(self, summary):
        return self.weight


class SumModuloThree(Factor):
    def step(self, summary, position, state):
        return (summary + state) % 3

    def finish(self, summary):
        return 1 + summary


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda m: m.add_variable(["a"], 2), TypeError, "name must be hashable"),
        (lambda m: m.add_variable(np.nan, 2), ValueError, "must not be NaN"),
        (lambda m: m.add_variable("a", [0, 10**400]), ValueError, "size at most"),
        (lambda m: m.add_variable("a", [2**53, 2**53 + 1]), ValueError, "all different"),
        (lambda m: m.add_variables(b"ab", 2), TypeError, "shape must be an integer"),
        (lambda m: m.add_factor({0}, [1, 1]), TypeError, "list of variables"),
        (lambda m: m.add_factor([0], [1, 1], log="no"), ValueError, "False or True"),
        (lambda m: m.add_factor([0, 1], Parity), TypeError, r"give Parity\(...\)"),
        (lambda m: m.add_factor([0, 1], Parity("even")), ValueError, "False or True"),
        (lambda m: m.add_factor([0, 1], NoisyMax(0.5)), TypeError, "table for each parent"),
        (lambda m: m.add_factor([0], Constant(summary=[1])), TypeError, "hashable summary"),
        (lambda m: m.add_factor([0], Constant(weight=[1, 2])), TypeError, "one number"),
        (lambda m: m.add_factors(None, [1, 1]), TypeError, "list of scopes"),
        (lambda m: m.table(1), IndexError, "no factor 1: the model has 1"),
        (lambda m: bp(m).factor_marginals["a"], TypeError, "goes by its number"),
        (lambda m: m.log_weight([10**30, 0]), ValueError, "its states are 0 to 1"),
        (lambda m: m.log_weight({0: -(2**63) - 1, 1: 0}), ValueError, "its states are 0 to 1"),
        (lambda m: m.log_weight([np.inf, 0]), ValueError, "the state inf"),
        (lambda m: m.log_weight([1j, 0]), TypeError, "real numbers"),
        (lambda m: bp(m, evidence={0: [[1], [1, 2]]}), ValueError, "rectangular"),
        (lambda m: fastbp.load_evidence("seen.evid", "net.bif"), TypeError, "model must be"),
        (lambda m: fastbp.save_result(bp(m), m, "out.MAR"), TypeError, "model must be"),
    ],
)
def test_a_refusal_names_its_cause_and_changes_nothing(call, error, message):
    model = pair()
    with pytest.raises(error, match=message):
        call(model)
    assert (model.shape, model.scopes) == ((2,), [(0, 1)])
    assert bp(model).log_z == pytest.approx(np.log(10))


def test_vast_input_is_refused_before_memory_is_taken(capped):
    printed = capped("""
        from fastbp.factors import *
        model = fastbp.FactorGraph()
        model.add_variables(2, 2)
        wide = model.add_variables(2, 2**20)
        lattice = fastbp.Pairwise.grid((9, 9), np.zeros(2**13), Potts(1))
        with open("vast.uai", "wb") as file:
            file.truncate(2**32)
        rows = np.broadcast_to(np.arange(2), (10**9, 2))
        for call in (
            lambda: model.add_factors(rows, np.eye(2)),
            lambda: model.add_factor(wide, np.broadcast_to(1.0, (2**20, 2**20))),
            lambda: model.add_factor(wide, Cardinality(np.arange(2**21 - 1))),
            lambda: model.log_weight(np.broadcast_to(0, (10**9, 4))),
            lambda: fastbp.bp(model, evidence=np.broadcast_to(0, (10**9, 4))),
            lambda: Neuron(np.broadcast_to(1.0, 10**10)),
            lambda: NoisyMax(rows),
            lambda: fastbp.load("vast.uai"),
            lambda: fastbp.bp(lattice, max_iter=1, tol=0).factor_marginals,
        ):
            try:
                call()
            except MemoryError as error:
                print(error)
    """)
    assert printed.count("needs about") == 9


@pytest.mark.parametrize("layout", [">f8", ">i2", "f2", "u8", np.longdouble, object])
def test_states_may_come_in_any_layout(layout):
    states = np.asfortranarray(np.array([[0, 9, 1], [1, 9, 1]], layout))[:, ::2]
    states.setflags(write=False)
    np.testing.assert_allclose(pair().log_weight(states), np.log([2, 4]))


def test_values_are_found_in_any_order(rng):
    model, values = FactorGraph(), [rng.permutation(q) / 10 - 0.2 for q in range(1, 9)]
    for site, own in enumerate(values):
        model.add_variable(site, own)
        model.add_factor([site], np.arange(len(own)) * 10.0**site, log=True)
    positions = rng.integers(np.arange(1, 9), size=(50, 8))
    states = np.column_stack([own[k] for own, k in zip(values, positions.T, strict=True)])
    for dtype in (np.float64, np.float32):
        assert (model.log_weight(states.astype(dtype)) == positions @ 10 ** np.arange(8)).all()


def test_an_interrupt_leaves_no_half_of_a_factor_or_node(monkeypatch):
    model, net, calls = pair(), BayesNet(), itertools.count()
    extend = factor_buffer._extend

    def interrupted(*arguments):
        if next(calls) >= 3:
            raise KeyboardInterrupt
        extend(*arguments)

    monkeypatch.setattr(factor_buffer, "_extend", interrupted)
    monkeypatch.setattr(factor_buffer.FactorBuffer, "add_table", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.add_factors([[0], [1]], [1, 0])
    with pytest.raises(KeyboardInterrupt):
        net.add_node("a", 3, [], [1, 0, 0])
    monkeypatch.undo()
    model.add_factor([1], [0, 1])
    net.add_node("a", 2, [], [0.5, 0.5])
    assert bp(model).log_z == pytest.approx(np.log(6))
    assert bp(net).marginals.shape == (1, 2)


def test_threads_may_grow_and_solve_one_model():
    model = pair()

    def grow(worker):
        for step in range(100):
            model.add_variable((worker, step), 3)
            model.add_factor([(worker, step), 0], np.full((3, 2), 2 / 3))
            if step % 25 == 0:
                np.testing.assert_allclose(bp(model)[0], [0.3, 0.7])

    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    try:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(grow, range(4)))
    finally:
        sys.setswitchinterval(before)
    assert bp(pickle.loads(pickle.dumps(model))).log_z == pytest.approx(np.log(10 * 2.0**400))


def test_threads_may_solve_one_lattice(rng):
    model = Pairwise.grid((60, 70), rng.normal(size=(60, 70, 3)), Potts(0.5))
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda method: method(model).marginals, [bp, mean_field] * 4))
    for k, result in enumerate(results):
        np.testing.assert_array_equal(result, results[k % 2])


def test_variables_stay_as_they_were_when_the_model_grows():
    model = pair()
    model.add_variable("a", ["x", "y"])
    before = model.variables
    model.add_variable("b", 2)
    assert ("a" in before, "b" in before, 2 in before, 1 in before) == (True, False, False, True)
    assert (list(before), model.states("a")) == ([0, 1, "a"], ["x", "y"])


def test_a_long_factor_leaves_every_schedule_and_neighbors_usable(rng):
    n, model = 60_000, FactorGraph()
    sites = model.add_variables(n + 2, 2)
    model.add_factor(rng.permutation(n), Or())
    model.add_factors(np.column_stack([sites[1:], sites[:-1]]), [[2, 1], [1, 2]])
    assert model.neighbors(n) == [n - 1, n + 1]
    assert model.neighbors(5) == [*range(5), *range(6, n)]
    assert bp(model, schedule="residual").converged


def test_mean_field_follows_the_scope_of_a_users_factor(rng):
    unary, order = rng.random((40, 2)) ** 8, rng.permutation(40)

    def solve(scope):
        model = FactorGraph()
        model.add_variables(40, 2)
        model.add_factors(scope[:, None], unary)
        model.add_factor(scope, SumModuloThree())
        return mean_field(model, max_iter=1, tol=0).marginals[scope]

    np.testing.assert_allclose(solve(order), solve(np.arange(40)))


def test_a_files_neuron_may_not_have_falling_states(tmp_path):
    net = BayesNet()
    net.add_node("y", [-1, 1], [], Neuron([], 0.5))
    fastbp.save(net, path := tmp_path / "net.npz")
    with np.load(path) as saved:
        arrays = dict(saved)
    np.savez(path, **arrays | {"header": arrays["header"].item().replace(b"[-1,1]", b"[1,-1]")})
    with pytest.raises(FormatError, match="rising order"):
        fastbp.load(path)


def test_plain_results_are_told_from_a_saved_model(tmp_path):
    np.savez(path := tmp_path / "result.npz", mean=np.zeros(3), log_z=1.0)
    with pytest.raises(FormatError, match=r"use numpy\.load"):
        fastbp.load(path)


def test_a_failed_write_names_the_users_file(tmp_path):
    with pytest.raises(FileNotFoundError) as caught:
        fastbp.save(pair(), path := tmp_path / "missing" / "model.uai")
    assert caught.value.filename == str(path)


@pytest.mark.parametrize("states", [2, 3])
def test_loaded_trw_beliefs_go_on_from_their_messages(rng, tmp_path, states):
    model = Pairwise.grid(
        (6, 7), rng.normal(size=(6, 7, states)), rng.normal(size=(states, states))
    )
    fastbp.save(fastbp.trw(model, tol=1e-9), path := tmp_path / "beliefs.npz")
    assert fastbp.trw(model, init=fastbp.load(path)).iterations == 1


@pytest.mark.parametrize(
    ("factor", "shown"),
    [
        (Potts([0.5] * 9999), "Potts(weight=<list of 9,999>)"),
        (Neuron(np.ones(99)), "Neuron(weights=<array of shape (99,)>, bias=0.0, threshold=False)"),
        (NoisyOr([0.5], 0.25), "NoisyOr(tables=[[[1.0, 0.0], [0.5, 0.5]]], leak=[0.75, 0.25])"),
        (Cardinality([1, 0]), "Cardinality(weights=[1.0, 0.0], log=False)"),
    ],
)
def test_a_factor_reads_well_at_any_size(factor, shown):
    assert repr(factor) == shown


@pytest.mark.parametrize("odd", [1, 1.0, np.uint8(1), np.array(True), 0.0, None])
def test_a_flag_is_whatever_equals_zero_or_one(odd):
    model = pair()
    model.add_factor([0, 1], Parity(odd))
    assert np.isfinite(model.log_weight([0, 1])) == bool(odd)
