from xml.etree import ElementTree

import numpy as np
import pytest

import fastbp
from fastbp import Ising, Pairwise, Potts


def shown(beliefs):
    """The cells that a notebook shows."""
    page = ElementTree.fromstring(beliefs._repr_html_())
    return [[cell.text for cell in row] for row in page.iter("tr")][1:]


@pytest.mark.parametrize("method", [fastbp.bp, fastbp.exact, fastbp.infer, fastbp.reference.bp])
def test_names_stay_text_in_a_notebook_and_a_terminal(method):
    net = fastbp.BayesNet()
    net.add_node("<b>rain", ["no & dry", "yes"], [], [0.8, 0.2])
    net.add_node("\x1b[2J", 2, ["<b>rain"], [[1, 0], [0.5, 0.5]])
    beliefs = method(net)
    assert shown(beliefs) == [
        ["<b>rain", "no & dry: 0.8   yes: 0.2"],
        ["'\\x1b[2J'", "0: 0.9   1: 0.1"],
    ]
    assert "\x1b" not in str(beliefs.summary())


def test_a_summary_is_short_for_many_variables_states_and_problems():
    unary = np.zeros((2, 30, 40, 50))
    unary[0, ..., 44] = np.log(49)
    lines = str(fastbp.bp(Pairwise.grid((30, 40), unary, Potts(0))).summary()).splitlines()
    assert len(lines) == 13
    assert lines[2].endswith("44: 0.5   ...")
    assert lines[-1] == "and 1,190 more, for the batch's first problem"


def test_a_summary_passes_over_masked_sites_and_survives_saving(tmp_path):
    beliefs = fastbp.bp(Ising.grid((1, 2), 0.3, h=np.log(3) / 2, mask=[[False, True]]))
    fastbp.save(beliefs, tmp_path / "beliefs.npz")
    for each in (beliefs, fastbp.load(tmp_path / "beliefs.npz")):
        assert shown(each) == [["(0, 1)", "-1: 0.25   1: 0.75"]]


def test_saved_beliefs_of_a_network_show_their_states_positions(tmp_path):
    net = fastbp.BayesNet()
    net.add_node("sky", ["clear", "rain", "hail"], [], [0.7, 0.2, 0.1])
    fastbp.save(fastbp.bp(net), tmp_path / "beliefs.npz")
    assert shown(fastbp.load(tmp_path / "beliefs.npz")) == [["sky", "0: 0.7   1: 0.2   2: 0.1"]]
