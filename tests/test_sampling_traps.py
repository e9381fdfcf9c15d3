"""Models on which chains agree with one another, and are all wrong."""

import numpy as np
import pytest

import fastbp
from fastbp import ConvergenceWarning, Ising, Pairwise, Potts, annealed_log_z
from fastbp.sampling import markov


@pytest.fixture
def jumping_potts():
    """Its ordered phase has nearly all the weight: 20 states have a log weight of 0."""
    return Pairwise(np.transpose(np.triu_indices(60, 1)), np.zeros((60, 20)), Potts(0.115))


def test_chains_that_all_miss_the_ordered_phase_do_not_pass_as_mixed(jumping_potts, monkeypatch):
    monkeypatch.setattr(markov, "WARM_UP_WORK", 1e8)
    with pytest.warns(ConvergenceWarning):
        draws = fastbp.sample(jumping_potts, 64, 0, method="gibbs", thin=1)
    assert not draws.converged


def test_annealing_knows_when_it_is_below_a_proven_bound(jumping_potts):
    with pytest.warns(ConvergenceWarning, match="missed a phase"):
        assert not annealed_log_z(jumping_potts, 0, chains=8, steps=1500).converged


def test_a_few_annealed_chains_can_fail_their_check():
    with pytest.warns(ConvergenceWarning):
        assert not annealed_log_z(Ising.grid((8, 8), 0.8), 0, chains=5, steps=5).converged


def test_a_wide_constraint_outweighs_the_priors_against_it():
    net = fastbp.BayesNet()
    for cause in range(8):
        net.add_node(cause, 2, [], [0.9, 0.1])
    net.add_node("all", 2, range(8), fastbp.factors.And())
    estimate = annealed_log_z(net, 0, evidence={"all": 1}, steps=8000)
    assert estimate.log_z == pytest.approx(8 * np.log(0.1), abs=4 * estimate.error + 0.01)


def test_chains_keep_their_evidence_when_they_follow_a_model():
    model = Ising.grid((4, 4), 0.1)
    chains = fastbp.sampling.Chains(model, 32, 0, evidence={(0, 0): 1})
    chains.follow(model.replace(beta=0.9))
    assert (chains.draw(5)[:, 0, 0] == 1).all()
    chains.follow(model, {})
    assert (chains.draw(5)[:, 0, 0] == -1).any()


@pytest.mark.parametrize("penalty", [900, 1.6e4, 1e30])
def test_many_spins_held_by_penalties_leave_log_z_its_digits(penalty, rng):
    unary = np.where(rng.random((3000, 1)) < 0.5, [0.1, -penalty], [-penalty, 0.3])
    model = Pairwise.grid((3000,), unary, Potts(0.37))
    assert annealed_log_z(model, 0).log_z == pytest.approx(fastbp.exact(model).log_z, abs=1e-3)


def test_a_vast_field_does_not_round_away_the_exchanges():
    model = Ising.grid((2, 2), 0.7, [[1e30, -0.5], [0.2, -0.4]])
    draws = fastbp.sample(model, 20_000, 0, method="tempering")
    expected = fastbp.exact(model.replace(h=[[np.inf, -0.5], [0.2, -0.4]])).mean
    np.testing.assert_allclose(draws.mean, expected, atol=0.04)


@pytest.mark.parametrize("J", [0.4, 0.9])
def test_diffusion_does_not_keep_the_bias_of_bp(J):
    model = Ising.grid((4, 4), J, 0.05, periodic=True)
    draws = fastbp.sample(model, 1500, 0, method="diffusion")
    assert (np.abs(draws.mean - fastbp.exact(model).mean) < 4 * draws.mean_error).all()
