"""One training step, the loss and every gradient, beside the tuned JAX baseline."""

import time

import jax
import numpy as np
from jax.experimental.buffer_callback import buffer_callback

import baseline
import workloads
from harness import digits, header, in_new_process, peak_mb, race, row, time_calls


def fetched(loss, gradients):
    return float(loss), {name: np.asarray(each) for name, each in gradients.items()}


def flat(loss, gradients):
    return np.concatenate([np.ravel(loss), *(np.ravel(gradients[name]) for name in sorted(gradients))])


def ours(shape, double=True, engine="auto"):
    from qperceptron import Perceptron

    jax.config.update("jax_enable_x64", double)
    workload = workloads.make(shape)

    def loss(parameters, states, labels):
        arrays = {name: array for name, array in parameters.items() if name != "weights"}
        values = Perceptron.from_arrays(**arrays, taus=workload.taus).expect(states, engine=engine)
        return workloads.loss(values, parameters["weights"], labels)

    step, data = jax.jit(jax.value_and_grad(loss)), jax.device_put((workload.states, workload.labels))
    return lambda: fetched(*step(workload.parameters, *data))


def theirs(shape, *tuning):
    jax.config.update("jax_enable_x64", True)
    workload = workloads.make(shape)
    step = baseline.build(workload, *tuning)
    return lambda: fetched(*step(workload.parameters))


def empty(shape, calls_back):
    """A step with the same arguments and results that simulates nothing, with or without one callback."""
    jax.config.update("jax_enable_x64", True)
    workload = workloads.make(shape)

    def idle(parameters, states, labels):
        loss = labels[0] + states[0, 0].real
        if calls_back:
            loss = buffer_callback(lambda *_: None, jax.ShapeDtypeStruct((), loss.dtype))(loss)
        return loss, {name: -array for name, array in parameters.items()}

    step, data = jax.jit(idle), jax.device_put((workload.states, workload.labels))
    return lambda: fetched(*step(workload.parameters, *data))


def through_torch(shape):
    import torch

    from qperceptron import Perceptron
    from qperceptron.torch import PerceptronLayer

    jax.config.update("jax_enable_x64", True)
    torch.set_default_dtype(torch.float64)
    workload = workloads.make(shape)
    weights = torch.tensor(workload.parameters.pop("weights"), requires_grad=True)
    layer = PerceptronLayer(Perceptron.from_arrays(**workload.parameters, taus=workload.taus).freeze("taus"))
    states, labels = torch.tensor(workload.states), torch.tensor(workload.labels)
    trained = {name: getattr(layer, name) for name in workload.parameters} | {"weights": weights}

    def step():
        loss = ((torch.tanh((layer(states) * weights).sum((1, 2))) - labels) ** 2).mean()
        gradients = torch.autograd.grad(loss, list(trained.values()))
        return loss.item(), {name: each.numpy() for name, each in zip(trained, gradients, strict=True)}

    return step


def check_equal(name, first, second, tolerance=1e-9):
    if not (gap := abs(flat(*first.result) - flat(*second.result)).max()) < tolerance:
        raise SystemExit(f"{name}: the loss or a gradient differs by {gap:.1e}")


def shapes(options, default):
    for name in options.shapes or default:
        yield name, workloads.SHAPES.get(name) or tuple(map(int, name.split(",")))


def against_baseline(name, shape, rounds, *more):
    """Our timing, the baseline's at its fastest setting, and those of any more contenders."""
    settings = [(theirs, shape, *each) for each in baseline.settings(name, shape)]
    mine, *runs = race([(ours, shape), *more, *settings], rounds)
    other = min(runs[len(more) :], key=lambda timing: timing.later)
    check_equal(name, mine, other)
    return mine, other, *runs[: len(more)]


def named(options):
    in_new_process(time_calls, ours, workloads.SHAPES["tiny"], seconds=0)  # fills the kernel's cache
    names = "Ours, ms", "Baseline, ms", "Speed-up", "First call, s", "Peak, MB"
    header("A training step (ours / baseline)", "Workload", "N, M, L, T, B", *names)
    for name, shape in shapes(options, workloads.SHAPES):
        mine, other = against_baseline(name, shape, options.rounds)
        row(
            name,
            ", ".join(map(str, shape)),
            digits(1e3 * mine.later),
            digits(1e3 * other.later),
            f"{other.later / mine.later:.1f}x",
            f"{mine.first:.1f} / {other.first:.1f}",
            f"{mine.peak:.0f} / {other.peak:.0f}",
        )


def floor(options):
    names = "Ours, ms", "Baseline, ms", "An empty step, ms", "With an empty callback, ms"
    header("What JAX itself costs", "Workload", *names)
    for name, shape in shapes(options, ["tiny", "7,1,3,1,1"]):
        runs = against_baseline(name, shape, options.rounds, (empty, shape, False), (empty, shape, True))
        row(name.replace(",", ", "), *(digits(1e3 * run.later) for run in runs))


def depth(options):
    header("Depth, on 20 inputs", "Layers", "Step, ms", "First call, s", "Peak, MB")
    for layers in 4, 16, 64:
        (run,) = race([(ours, (20, 1, layers, 1, 1))], 1, seconds=0)
        row(layers, digits(1e3 * run.later), f"{run.first - run.later:.1f} + a step", f"{run.peak:.0f}")


def compiling(options):
    header("Compile time, on 8 inputs", "Layers", "First call, s")
    layers = 2, 100
    for count, run in zip(
        layers, race([(ours, (8, 1, n, 1, 4)) for n in layers], options.rounds, seconds=0), strict=True
    ):
        row(count, f"{run.first:.2f}")


def pytorch(options):
    header("The same step through PyTorch", "Workload", "PyTorch, ms", "JAX, ms", "Ratio", "First call, s")
    for name, shape in shapes(options, ["tiny", "entangle", "wide"]):
        torch, plain = race([(through_torch, shape), (ours, shape)], options.rounds)
        check_equal(name, torch, plain)
        times = digits(1e3 * torch.later), digits(1e3 * plain.later)
        row(name, *times, f"{torch.later / plain.later:.2f}", f"{torch.first:.1f}")


def others(options):
    """Shapes that nobody tuned our side for."""
    header("Other shapes", "N, M, L, T, B", "Ours, ms", "Baseline, ms", "Speed-up", "First call, s")
    for name, shape in shapes(options, workloads.UNTUNED):
        mine, other = against_baseline(name, shape, 1)
        times = digits(1e3 * mine.later), digits(1e3 * other.later), f"{other.later / mine.later:.1f}x"
        row(name.replace(",", ", "), *times, f"{mine.first:.1f} / {other.first:.1f}")


def multiply_adds(shape):
    """Those of the turns, phases and pulses, forward and backward. Tables, copies and measuring are extra."""
    n_inputs, n_outputs, n_layers, n_times, n_states = shape
    rotation, pulse, last_pulse = 8 * n_inputs + 14, 30, 19  # for each amplitude
    first_pulses = pulse * (2 ** (n_outputs + 1) - 2)  # outputs still in |0> are skipped
    later = (n_layers - 1) * rotation + n_outputs * ((n_layers - 2) * pulse + last_pulse)
    per_time = first_pulses + (later << n_outputs)
    return n_states * (rotation + n_times * per_time) << n_inputs


def matrix_product(size):
    matrix = np.ones((size, size))
    return lambda: (matrix @ matrix)[0, 0]


def precision(options):
    names = "Double, ms", "Single, ms", "Single is faster by", "Double's multiply-adds a second", "Of BLAS's"
    header("Precision, and the share of the machine's peak", "Workload", *names)
    for name, shape in shapes(options, ["entangle", "wide"]):
        double, single, blas = race(
            [(ours, shape), (ours, shape, False), (matrix_product, 2000)], options.rounds
        )
        check_equal(name, double, single, 1e-4)
        rate, times = (
            multiply_adds(shape) / double.later,
            (digits(1e3 * run.later) for run in (double, single)),
        )
        share = rate * blas.later / 2000**3
        row(name, *times, f"{double.later / single.later:.2f}x", f"{rate:.2g}", f"{share:.0%}")


def training(n_inputs, n_layers=2, taus=(0.5, 1)):
    from qperceptron import Perceptron
    from qperceptron.learn import train

    jax.config.update("jax_enable_x64", True)
    model = Perceptron.random(n_inputs, n_layers=n_layers, taus=taus, coupling_scale=0.2, seed=0)
    states = np.full((1, 2**n_inputs), 2 ** (-n_inputs / 2), complex)
    start = time.perf_counter()
    losses = train(model, lambda model, states: model.expect(states).mean(), [states], epochs=2).losses
    return (time.perf_counter() - start) / 2, peak_mb(), losses


def largest(options):
    header("Two steps of `learn.train`", "N, M, L, T, B", "Seconds a step", "Peak, MB", "Losses")
    seconds, peak, losses = in_new_process(training, 25)
    row("25, 1, 2, 2, 1", f"{seconds:.1f}", f"{peak:.0f}", ", ".join(map(digits, losses)))


PARTS = named, others, floor, precision, depth, compiling, largest, pytorch
