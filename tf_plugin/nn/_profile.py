"""Times each op of a step with TensorFlow's profiler."""

import collections
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import tensorflow as tf

from tf_plugin._tf import private

_STEPS = 5


def seconds_by_op(step: Callable[[], object], variables: Sequence[tf.Variable]) -> dict[str, float]:
    """By the ops' names. The variables end with the values that they had."""
    values = [variable.numpy() for variable in variables]
    options = tf.profiler.experimental.ProfilerOptions(python_tracer_level=0)
    with tempfile.TemporaryDirectory() as folder:
        try:
            step()
            with tf.profiler.experimental.Profile(folder, options):
                for _ in range(_STEPS):
                    step()
        finally:
            for variable, value in zip(variables, values, strict=True):
                variable.assign(value)
        (path,) = Path(folder).rglob("*.xplane.pb")
        recording = private.xplane_pb2.XSpace.FromString(path.read_bytes())
    seconds: dict[str, float] = collections.defaultdict(float)
    for plane in recording.planes:
        for event in (event for line in plane.lines for event in line.events):
            # An op's event is named "name:type". Others have no colon, or two.
            name, *op_type = plane.event_metadata[event.metadata_id].name.split(":")
            if len(op_type) == 1 and op_type[0].isidentifier():
                seconds[name] += event.duration_ps * 1e-12 / _STEPS
    return seconds
