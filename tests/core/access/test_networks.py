import numpy as np
import pytest
import torch

from edgefed.access import equivariant, equivariant_training
from edgefed.access.cache_aided.bptt import forecast_by_bptt
from edgefed.access.cache_aided.popularity import draw_series, last_value, smoothing
from edgefed.access.cache_aided.rtrl import OnlineLstm, forecast_by_rtrl
from edgefed.access.exact import solve_exactly
from edgefed.access.multitask.mtfnn import Mtfnn
from edgefed.access.multitask.offloading import Devices, offloading_problem, sample_devices
from edgefed.scenario.access import Constants


def labelled(groups, size, seed=99):
    devices = sample_devices(np.random.default_rng(seed), groups, size)
    problem = offloading_problem(devices, Constants())
    return devices, problem, solve_exactly(problem)[0]


def accuracy(offload, best):
    return (offload == best.offload).all(axis=1).mean()


def test_mtfnn_reaches_the_papers_accuracy_for_three_devices():
    training, _, answers = labelled(40_000, 3, seed=0)
    network = Mtfnn(3)
    network.fit(training, answers, steps=6_000)
    unseen, _, best = labelled(5_000, 3)
    offload, shares = network.predict(unseen)
    assert accuracy(offload, best) >= 0.89
    assert np.square(shares - best.shares).mean() < 0.035


@pytest.mark.parametrize("size", [2, 5, 7, 10, 16])
def test_the_packaged_model_is_nearly_exact(size):
    _, problem, best = labelled(3_000, size)
    predicted = equivariant.predict(problem)
    assert accuracy(predicted.offload, best) >= 0.99
    assert 0 <= np.mean(predicted.cost / best.cost - 1) < 1e-4


def test_the_order_of_devices_does_not_matter_to_the_model():
    devices, problem, _ = labelled(200, 9)
    shuffle = np.random.default_rng(0).permutation(9)
    shuffled = offloading_problem(Devices(*(field[:, shuffle] for field in devices)), Constants())
    expected = equivariant.predict(problem, doubtful=0).offload[:, shuffle]
    assert (equivariant.predict(shuffled, doubtful=0).offload == expected).all()


def test_training_improves_the_equivariant_model():
    _, problem, best = labelled(1_000, 4)
    before, after = (
        accuracy(equivariant.predict(problem, 0, equivariant_training.train(steps)).offload, best)
        for steps in (2, 150)
    )
    assert after > before + 0.25


def test_rtrl_gradients_match_autograd():
    rng, hidden = np.random.default_rng(0), 5
    online, series = OnlineLstm(rng, 3, hidden), rng.normal(size=(13, 3))
    online.readout = rng.normal(size=hidden)
    for values in series[:-1]:
        online.observe(values)

    gates, readout = (torch.tensor(w, requires_grad=True) for w in (online.gates, online.readout))
    rows = gates.reshape(4 * hidden, -1)
    weights = {
        "weight_hh_l0": rows[:, :hidden],
        "weight_ih_l0": rows[:, hidden:-1],
        "bias_ih_l0": rows[:, -1],
        "bias_hh_l0": torch.zeros_like(rows[:, -1]),
    }
    inputs = torch.tensor(series[:-1, :, None])
    outputs, _ = torch.func.functional_call(torch.nn.LSTM(1, hidden).double(), weights, inputs)
    (outputs[-1] @ readout - torch.tensor(series[-1])).square().mean().backward()

    for ours, weight in zip(online.gradients(series[-1]), (gates, readout), strict=True):
        np.testing.assert_allclose(ours, weight.grad, rtol=1e-9, atol=1e-13)


FORECASTS = {
    "bptt": lambda seen, steps=300: forecast_by_bptt(seen, 200, increments=True, steps=steps)[0],
    "rtrl": lambda seen: forecast_by_rtrl(seen, increments=True),
    "smoothing": lambda seen: smoothing(seen, 200),
}


@pytest.mark.parametrize("name", ["bptt", "rtrl"])
def test_the_lstm_has_under_a_fifth_of_last_values_error_on_seasonal_demand(name):
    truth, observed = draw_series("seasonal", seed=5, slots=800)
    ours, naive = (
        np.square(f(observed) - truth)[600:].mean() for f in (FORECASTS[name], last_value)
    )
    assert ours < naive / 5


@pytest.mark.parametrize("name", FORECASTS)
def test_no_forecast_sees_the_slot_it_predicts(name):
    observed = draw_series("seasonal", seed=0, slots=230, tasks=3).observed
    altered = np.vstack([observed[:220], observed[220:, ::-1]])
    first, second = FORECASTS[name](observed), FORECASTS[name](altered)
    np.testing.assert_array_equal(first[:221], second[:221])
    assert not np.allclose(first[221], second[221])
