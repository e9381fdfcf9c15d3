import numpy as np
import pytest
from matplotlib.figure import Figure

import fastbp
from fastbp import Ising, Pairwise, Potts, plot


@pytest.fixture
def ax():
    return Figure().subplots()


def test_a_lattice_shows_its_means_or_one_states_probabilities(rng, ax):
    beliefs = fastbp.bp(Pairwise.grid((3, 4, 5), rng.normal(size=(3, 4, 5, 4)), Potts(0.3)))
    assert plot.marginals(beliefs, ax) is plot.marginals(beliefs, ax, state=2) is ax
    np.testing.assert_array_equal(ax.images[0].get_array(), beliefs.mean[1])
    np.testing.assert_array_equal(ax.images[1].get_array(), beliefs.marginals[1, ..., 2])
    assert [image.get_clim() for image in ax.images] == [(0, 3), (0, 1)]
    with pytest.raises(ValueError, match="state must be one of"):
        plot.marginals(beliefs, ax, state=4)
    with pytest.raises(ValueError, match="a batch"):
        plot.marginals(fastbp.bp(Ising.grid((2, 2), 0.1, beta=[1, 2])), ax)


def test_convergence_draws_the_history(ax):
    model = Ising.grid((6, 6), 0.3, h=0.1)
    beliefs = fastbp.bp(model)
    np.testing.assert_array_equal(
        plot.convergence(beliefs, ax).lines[0].get_ydata(), beliefs.history
    )
    with pytest.raises(ValueError, match="without iterating"):
        plot.convergence(fastbp.exact(model), ax)


def test_a_factor_graph_keeps_names_as_text_and_neighbours_near(ax):
    model = fastbp.FactorGraph()
    for name in ("$a^$", "b", "c", "alone"):
        model.add_variable(name, 2)
    model.add_factors([["$a^$", "b"], ["b", "c"]], np.ones((2, 2)))
    plot.factor_graph(model, ax).figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts] == model.variables
    a, b, c, _ = np.array([text.get_position() for text in ax.texts])
    assert np.linalg.norm(a - c) > 1.5 * np.linalg.norm(a - b)
    with pytest.raises(ValueError, match="past the limit of 300"):
        plot.factor_graph(Ising.grid((4096, 4096), 0.1), ax)


def test_an_error_curve_bounds_the_levels_without_errors(ax):
    curve = fastbp.codes.simulate(fastbp.codes.wifi(648, "1/2"), [0, 9], max_frames=64, rng=0)
    plot.error_curve(curve, ax, label="Wi-Fi")
    np.testing.assert_array_equal(ax.containers[0].lines[0].get_ydata(), curve.fer[:1])
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), [[9, curve.fer_interval[1, 1]]])


def test_named_states_are_drawn_as_bars(ax):
    net = fastbp.BayesNet()
    net.add_node("$rain^$", ["no", "yes", "hail"], [], [0.7, 0.29, 0.01])
    plot.marginals(fastbp.exact(net), ax).figure.draw_without_rendering()
    np.testing.assert_allclose([bar.get_x() for bar in ax.patches], [0, 0.7, 0.99])
    assert [text.get_text() for text in ax.texts] == ["no", "yes"]


@pytest.mark.parametrize("wrong", [None, "text", np.ones(3), Ising.grid((2,), 1)])
@pytest.mark.parametrize("draw", [plot.marginals, plot.convergence, plot.error_curve])
def test_what_is_not_a_result_is_refused_by_name(draw, wrong, ax):
    with pytest.raises(TypeError, match=f"must be a fastbp.*, not {type(wrong).__name__}"):
        draw(wrong, ax)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 2, 2, 2)])
def test_sites_needs_one_to_three_axes(shape, ax):
    with pytest.raises(ValueError, match="one to three axes"):
        plot.sites(np.ones(shape), "mean", (0, 1), ax)
