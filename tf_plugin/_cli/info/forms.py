"""Lists the form that each op takes, and compares every form with the CPU's kernel."""

import contextlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tf_plugin import _native, raw_ops
from tf_plugin._cli.info.probes import Probe, probes
from tf_plugin._text import table

_XLA_DEVICES = "CPU", "GPU", "TPU"
_CPU_KERNEL, _CUDA_KERNEL, _PORTABLE = "CPU kernel", "CUDA kernel", "portable"


class _Form(NamedTuple):
    name: str
    device: str
    xla: bool = False


def describe_forms() -> str:
    """A table of what runs for each op, where no scope asks for a device."""
    device = _native.target_device_type()
    rows = []
    for op_type in raw_ops.__all__:
        if _native.DECLARED[op_type].reads_text:
            forms = _CPU_KERNEL, "none"
        elif device == "CPU":
            forms = _CPU_KERNEL, _PORTABLE if op_type == "FusedElementwise" else _CPU_KERNEL
        elif op_type == "CFunction":
            forms = _CPU_KERNEL, "refused"
        elif _native.DECLARED[op_type].on_the_host:
            forms = _CPU_KERNEL, _PORTABLE
        else:
            forms = _CUDA_KERNEL if _native.use_native(op_type) else _PORTABLE, _PORTABLE
        rows.append([op_type, *forms])
    return table(["op", f"on the {device}", "under XLA"], rows)


def _forms_of(probe: Probe) -> Iterator[_Form]:
    device = _native.target_device_type()
    if device == "CPU" and probe.op_type != "FusedElementwise":
        yield _Form(_CPU_KERNEL, "CPU:0", xla=True)
    for i in range(len(tf.config.list_logical_devices(device))):
        yield _Form(_PORTABLE, f"{device}:{i}")
        if device in _XLA_DEVICES:
            yield _Form(_PORTABLE, f"{device}:{i}", xla=True)
        if device != "CPU" and _native.use_native(probe.op_type):
            yield _Form(_CUDA_KERNEL, f"{device}:{i}")


def _run(probe: Probe, form: _Form) -> list[Any]:
    scope = _native.portable() if form.name == _PORTABLE else contextlib.nullcontext()
    with tf.device(f"/device:{form.device}"), scope:
        function = probe.make()
        traced = tf.function(lambda *x: function(*x), jit_compile=form.xla, autograph=False)
        inputs = list(map(tf.constant, probe.inputs))
        concrete = traced.get_concrete_function(*inputs)
        concrete(*inputs)  # A second step also depends on the state that the first has left.
        return [x.numpy().astype(float) for x in concrete(*inputs)]


def _compare(probe: Probe, form: _Form, expected: list[Any]) -> tuple[bool, str]:
    try:
        pairs = zip(_run(probe, form), expected, strict=True)
    except tf.errors.OpError as failure:
        return False, f"{type(failure).__name__}: {failure.message}"
    error = np.max([np.linalg.norm(a - b) / (np.linalg.norm(b) or 1) for a, b in pairs])
    return bool(error <= probe.tolerance), f"{error:.0e} (at most {probe.tolerance:.0e})"


def check_forms() -> bool:
    """Prints a line for each comparison. On a GPU it registers the CUDA kernels, to check them."""
    if _native.target_device_type() == "GPU":
        try:
            _native.cuda.register_kernels()
        except _native.cuda.CudaUnavailableError as error:
            print(f"The CUDA kernels are NOT CHECKED. {error}\n")
    print("Each form's relative difference from the CPU kernel, with its gradients:")
    failures = 0
    for probe in probes():
        expected = _run(probe, _Form(_CPU_KERNEL, "CPU:0"))
        for form in _forms_of(probe):
            agrees, detail = _compare(probe, form, expected)
            failures += not agrees
            place = f"{form.name} on {form.device}{' under XLA' * form.xla}"
            print(
                f"{probe.name:<15}{place:<34}{'ok' if agrees else 'FAILED':<8}{detail}", flush=True
            )
    print(f"{failures} FAILED" if failures else "Every form above agrees.")
    return failures == 0
