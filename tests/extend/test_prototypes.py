"""How `c_op` compares a call with the types of its function."""

import numpy as np
import pytest
import tensorflow as tf

from tf_plugin.extend import c_op

C = """
#include <dlpack/dlpack.h>
#include <stdbool.h>
typedef float real;
typedef const real* __restrict reading;
typedef enum { kFine, kBad } Status;
struct Pair { double a, b, c; };
#define DEFINE(name, type) long name(reading x, type a, real out[], long n) { \\
  while (n--) out[n] = a * x[n]; return 0; }
DEFINE(by_real, real) DEFINE(by_double, double) DEFINE(by_int, int) DEFINE(by_long, long double)
DEFINE(by_bool, bool)
void to_from(real* to, reading from, long n) { while (n--) to[n] = from[n]; }
void tensors(DLTensor* to, const DLTensor* from) {}
void all_const(const DLTensor* x, const DLTensor* out) { *(float*)out->data = 4; }
void swapped(DLTensor* to, DLTensor* from) { *(float*)to->data = 4; }
void scribble(float* x, void* y, float* out, long n) {
  while (n--) out[n] = (x[n] *= 2) + ++((float*)y)[n];
}
Status failing(reading x, real* out, long n) { return kBad; }
bool truth(reading x, real* out, long n) { return true; }
struct Pair pair(reading x, real* out, long n) { return (struct Pair){0}; }
void few(reading x, real* out, char n) {}
void rows(reading* x, real* out, long n) {}
"""
CPP = """
namespace a { using real = float; enum class Mode { kOne, kTwo }; }
void f(int, int) {}
namespace a { extern "C" auto f(const real* x, Mode mode, real& out, long) noexcept -> int; }
auto a::f(const real* x, Mode mode, real& out, long) noexcept -> int {
  out = *x * (mode == Mode::kTwo ? 2 : 1);
  return out < 0;
}
"""


@pytest.fixture(scope="module")
def op(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prototypes")
    (folder / "a.c").write_text(C)
    (folder / "b.cc").write_text(CPP)
    sources = [folder / "a.c", folder / "b.cc"]
    return lambda call, **options: c_op("in_c>typed", sources, call, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("by_double(x, *a, out, n)", "argument 2 is passed as float, but its parameter is double"),
        ("by_long(x, 2, out, n)", "argument 2 is passed as an integer"),
        ("by_int(x, *a, out, n)", "argument 2 is passed as float"),
        ("by_int(x, int64 *a, out, n)", "passes `a` as int64 to a parameter that holds only"),
        ("by_int(x, 0x100000000, out, n)", "argument 2 does not fit"),
        ("few(x, out, n)", "argument 3 does not fit"),
        ("rows(x, out, n)", r"its parameter is const float\*\*"),
        ("to_from(x, out, n)", "argument 2 is `out`, but its parameter is `const`"),
        ("tensors(x, out)", "argument 2 is `out`, but its parameter is `const`"),
        ("int truth(x, out, n)", "returns no status"),
        ("pair(x, out, n)", "returns a struct"),
        ("f(x, 1.0, out, n)", "argument 2 is passed as float"),
    ],
)
def test_a_misfit_is_refused_through_typedefs_and_macros(op, call, message):
    with pytest.raises(ValueError, match=message):
        op(call, shape=None if call.endswith("n)") else lambda x: x)


def test_calls_that_fit_run(op):
    assert op("by_real(x, *a, out, n)")(3.0, 2.0) == 6
    assert op("int by_int(x, int32 *a, out, n)")(3.0, 2) == 6
    assert op("all_const(x, out)", shape=lambda x: [])(1.0) == 4
    assert op("f(x, 1, out, n)")(3.0) == 6


@pytest.mark.parametrize("flags", [[], ["-flto", "-g0", "-s"]], ids=str)
@pytest.mark.parametrize("call", ["failing(x, out, n)", "f(x, 0, out, n)"])
def test_a_status_is_noticed_however_its_type_is_spelled(op, call, flags):
    with pytest.raises(tf.errors.InternalError, match="status 1"):
        op(call, flags=flags)(-1.0)


def test_an_attribute_must_fit_its_parameter(op):
    times = op("by_int(x, k, out, n)", attributes={"k": 2})
    assert times(1.0, k=-(2**31)) == -(2**31)
    with pytest.raises(ValueError, match=r"`k` .* must be from -2147483648 to 2147483647"):
        times(1.0, k=2**31)
    switch = op("by_bool(x, k, out, n)", attributes={"k": True})
    assert (switch(3.0), switch(3.0, k=False)) == (3, 0)
    with pytest.raises(ValueError, match="must be from 0 to 1"):
        switch(3.0, k=2)


def test_a_function_that_writes_to_its_inputs_gets_copies(op):
    x, y = tf.Variable(np.ones([3, 2048], np.float32)), tf.Variable([5.0])
    np.testing.assert_array_equal(op("scribble(x, y, out, n)")(x, y), np.full([3, 2048], 8))
    np.testing.assert_array_equal(x, 1)
    assert y.numpy().tolist() == [5]


@pytest.mark.parametrize("call", ["swapped(x, out)", "all_const(out, x)"])
def test_a_function_that_writes_to_a_whole_tensor_gets_a_copy(op, call):
    x = tf.Variable(1.0)
    op(call, shape=lambda x: x)(x)
    assert x.numpy() == 1
