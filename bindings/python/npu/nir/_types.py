"""NIR's types of node. Each takes its fields by name or in NIR's order, and `metadata`."""

from ._graph import Node


class Input(Node):
    """Where a graph is entered. A file has its input_type as `shape`, which also names it."""

    FIELDS = ("shape",)
    ALIASES = (("input_type", "shape"),)


class Output(Node):
    """Where a graph is left. A file has its output_type as `shape`, which also names it."""

    FIELDS = ("shape",)
    ALIASES = (("output_type", "shape"),)


class Linear(Node):
    """weight @ x."""

    FIELDS = ("weight",)


class Affine(Node):
    """weight @ x + bias."""

    FIELDS = ("weight", "bias")


class Scale(Node):
    """scale * x."""

    FIELDS = ("scale",)


class Conv1d(Node):
    """A convolution over (channels, length)."""

    FIELDS = ("input_shape", "weight", "stride", "padding", "dilation", "groups", "bias")


class Conv2d(Node):
    """A convolution over (channels, rows, columns)."""

    FIELDS = ("input_shape", "weight", "stride", "padding", "dilation", "groups", "bias")


class SumPool2d(Node):
    """The sum over a window."""

    FIELDS = ("kernel_size", "stride", "padding")


class AvgPool2d(Node):
    """The mean over a window, padding included."""

    FIELDS = ("kernel_size", "stride", "padding")


class Flatten(Node):
    """Merges the axes from start_dim to end_dim."""

    FIELDS = ("input_type", "start_dim", "end_dim")


class Delay(Node):
    """x as it was `delay` ago."""

    FIELDS = ("delay",)


class Threshold(Node):
    """1 where x > threshold, and otherwise 0."""

    FIELDS = ("threshold",)


class I(Node):  # noqa: E742
    """An integrator."""

    FIELDS = ("r",)


class IF(Node):
    """An integrator that fires."""

    FIELDS = ("r", "v_threshold", "v_reset")


class LI(Node):
    """A leaky integrator."""

    FIELDS = ("tau", "r", "v_leak")


class LIF(Node):
    """A leaky integrator that fires."""

    FIELDS = ("tau", "r", "v_leak", "v_threshold", "v_reset")


class CubaLI(Node):
    """A leaky integrator of a leaky current."""

    FIELDS = ("tau_syn", "tau_mem", "r", "v_leak", "w_in")


class CubaLIF(Node):
    """A leaky integrator of a leaky current, which fires."""

    FIELDS = ("tau_syn", "tau_mem", "r", "v_leak", "v_threshold", "v_reset", "w_in")
