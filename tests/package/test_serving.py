"""examples/serve.c runs SavedModels with the package's ops, in a process that has no Python."""

import re
import shutil
import subprocess
from types import SimpleNamespace

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import tf_plugin
from tests.extend import ops
from tests.processes import ROOT
from tf_plugin import addons, elementwise, extend, image, trees

pytestmark = pytest.mark.slow

X = np.float32([[0.5, -1, 2], [3, 0.25, -2]])
SCALE = "void f(const float* x, float* out, long n) {{ while (n--) out[n] = {} * x[n]; }}"


def compiled(path, source, *flags):
    path.parent.mkdir(exist_ok=True)
    command = "cc", "-shared", "-fPIC", "-xc", "-", *flags, "-o", path
    subprocess.run(command, input=source, text=True, check=True)
    return path


def exported(folder, function, *inputs, layers=(), **options):
    """The function returns a list. Every input has a batch of unknown size."""
    specs = [tf.TensorSpec([None, *x.shape[1:]], x.dtype, f"x{i}") for i, x in enumerate(inputs)]
    archive = keras.export.ExportArchive()
    for layer in layers:
        archive.track(layer)
    archive.add_endpoint("serve", tf.function(function, autograph=False, **options), specs)
    archive.write_out(str(folder), verbose=False)
    return folder


@pytest.fixture(scope="module")
def serve(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    source, tensorflow = ROOT / "examples/serve.c", tf.sysconfig.get_lib()
    # The linker takes many seconds to read TensorFlow's libraries, so it gets only their names.
    empty = "".join(f"void {x}() {{}}" for x in set(re.findall(r"(TF_\w+)\(", source.read_text())))
    names = "libtensorflow_cc.so.2", "libtensorflow_framework.so.2"
    linked = [compiled(folder / "empty" / name, empty, f"-Wl,-soname,{name}") for name in names]
    flags = f"-I{tensorflow}/include", f"-Wl,--no-as-needed,-rpath,{tensorflow}"
    subprocess.run(["cc", source, *flags, *linked, "-o", folder / "serve"], check=True)
    plugin = shutil.copy(tf_plugin.library_path(), folder)

    def run(model, inputs, before=(), after=(), **environment):
        command = [folder / "serve", *(f"-l{path}" for path in (*before, plugin, *after))]
        (graph,) = SavedModel.FromString((model / "saved_model.pb").read_bytes()).meta_graphs
        signature = graph.signature_def["serve"]
        for i, x in enumerate(inputs):
            command.append(f"-i{signature.inputs[f'x{i}'].name}={','.join(map(str, x.shape))}")
        command += [f"-o{tensor.name}" for _, tensor in sorted(signature.outputs.items())]
        values = "\n".join(str(value) for x in inputs for value in x.flat)
        options = {"capture_output": True, "text": True, "env": environment, "timeout": 300}
        done = subprocess.run([*command, model], input=values, **options)
        assert done.returncode in (0, 1), done.stderr
        outputs = [np.float32(line.split()) for line in done.stdout.splitlines()]
        return outputs if done.returncode == 0 else done.stderr

    return run


def assert_same(actual, expected):
    assert not isinstance(actual, str), actual
    for served, in_python in zip(actual, expected, strict=True):
        np.testing.assert_allclose(served, np.ravel(in_python), rtol=1e-5, atol=1e-6)


def test_every_kind_of_op_gives_what_it_does_in_python(serve, tmp_path):
    zero_out = extend.load(ROOT / "examples/zero_out.cc")
    fused = elementwise.fuse(lambda x: tf.tanh(x) * x + tf.exp(-x))
    network = tf_plugin.accelerate(keras.Sequential([keras.Input([9, 2]), keras.layers.Dense(3)]))
    vocabulary, lstm = trees.Vocabulary(["a", "good", "film"]), trees.NaryTreeLSTM(2)
    lstm(np.zeros([1, 5], np.float32), np.int32([-1]))
    vocabulary(tf.constant(["a"]))

    def function(photos, texts):
        turned = image.dense_image_warp(image.rotate(photos, 0.3, "bilinear"), photos)
        filtered = image.median_filter2d(image.gaussian_filter2d(turned))
        mask = tf.cast(photos[..., :1] > 0.5, tf.uint8)
        potentials, lengths = network(photos[:, 0]), tf.fill(tf.shape(photos)[:1], 9)
        batch = trees.decode(texts, "ptb")
        words = tf.one_hot(vocabulary(batch["tokens"].flat_values), 5)
        return [
            filtered,
            image.euclidean_dist_transform(mask),
            image.connected_components(mask[..., 0]),
            fused(photos),
            tf_plugin.nn.attention(photos, photos, photos),
            addons.text.crf_log_norm(potentials, lengths, tf.eye(3)),
            addons.text.crf_decode(potentials, tf.eye(3), lengths)[0],
            lstm(words, trees.flat_parents(batch["parents"])),
            zero_out.zero_out(photos),
        ]

    photos = np.random.default_rng(0).random([2, 8, 9, 2], np.float32)
    texts = np.array(["(X (X good) (X film))", "(X (X a) (X (X dull) (X film)))"], object)
    layers = network, vocabulary, lstm
    model = exported(tmp_path / "model", function, photos, texts, layers=layers)
    graph = (model / "saved_model.pb").read_bytes()
    assert {name for name in tf_plugin.raw_ops.__all__ if name.encode() in graph} >= {
        *("ProjectiveWarp", "Resample", "SeparableFilter", "RankFilter", "DistanceToZero"),
        *("LabelComponents", "FusedElementwise", "FastAttention", "CrfLogNorm", "CrfDecode"),
        *("DecodeTrees", "TreeLSTM"),
    }
    expected = function(tf.constant(photos), tf.constant(texts))
    library = shutil.copy(zero_out.__file__, tmp_path)
    assert_same(serve(model, [photos, texts], after=[library]), expected)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Ops of every origin, whose libraries have been moved and whose own files are gone."""
    home, server = tmp_path_factory.mktemp('at "home" é'), tmp_path_factory.mktemp("libraries")
    # These two have the same file name and the same function name.
    twice, thrice = (compiled(home / f"{k}/lib.so", SCALE.format(k)) for k in (2, 3))
    needed = compiled(home / "libfactor.so", "float factor(void) { return 5; }")
    (home / "f.c").write_text(f"float factor(void);\n{SCALE.format('factor()')}")
    (home / "native.c").write_text(
        f"#ifdef __AVX__\n{SCALE.format(0)}\n#else\n{SCALE.format(1)}\n#endif"
    )
    own = [
        extend.c_op('saved>"twice" é', twice, "f(x, out, n)"),
        extend.c_op("saved>thrice", thrice, "f(x, out, n)"),
        extend.c_op("saved>on_any_cpu", home / "native.c", "f(x, out, n)"),
        extend.c_op(
            "saved>by_name", "libc.so.6", "memcpy(out.data, x.data, 8)", shape=lambda x: [2]
        ),
        extend.c_op("saved>linked", home / "f.c", "f(x, out, n)", flags=[needed]),
    ]

    def function(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = ops.term(x, 0.5, power=3, shift=1.0)
        wide = tf.cast(ops.grow(tf.cast(x, tf.float64)) + tf.cast(ops.grow(x), tf.float64), x.dtype)
        return [y, tape.gradient(y, x), wide, ops.repeat(x, times=3), *(op(x) for op in own)]

    libraries = []
    for index, op in enumerate([ops.term, ops.grow, ops.repeat, *own]):
        op.save_library(home / "op.so")
        libraries.append((home / "op.so").rename(server / f"{index}.so"))
        assert b"home" not in libraries[-1].read_bytes()
    model = exported(server / "model", function, X)
    shutil.copy(needed, server)
    shutil.rmtree(home)
    return SimpleNamespace(folder=server, model=model, libraries=libraries)


def test_saved_libraries_define_their_ops_side_by_side(serve, saved):
    expected = [X**3 / 2 + 1, 1.5 * X**2, 2 * np.exp(X), X.repeat(3, 1)]
    expected += [2 * X, 3 * X, X, X[0, :2], 5 * X]
    actual = serve(saved.model, [X], after=saved.libraries, LD_LIBRARY_PATH=saved.folder)
    assert_same(actual, expected)


def test_a_wrong_order_and_a_missing_dependency_are_named(serve, saved):
    first, *others = saved.libraries
    errors = serve(saved.model, [X], before=[first], after=others)
    assert "'in_c>term': the op library, tf_plugin.library_path(), must be loaded before" in errors
    assert "'saved>linked': libfactor.so: cannot open" in errors
    assert "load the file that its save_library wrote" in errors


def test_a_backend_says_that_it_needs_python(serve, tmp_path):
    library = compiled(tmp_path / "lib.so", SCALE.format(-1))
    backend = elementwise.Backend.from_symbols("minus", library, {"negative(x)": "f(x, out, n)"})
    fused = elementwise.fuse(lambda x: -x, backends=[backend])
    errors = serve(exported(tmp_path / "model", lambda x: [fused(x)], X), [X])
    assert "backend 'minus'" in errors
    assert "export the model with no backends" in errors


def test_xla_runs_the_portable_form_and_names_a_native_op(serve, tmp_path):
    def function(x):
        return [image.mean_filter2d(x, (1, 3), "CONSTANT")]

    errors = serve(exported(tmp_path / "native", function, X, jit_compile=True), [X])
    assert "No registered 'SeparableFilter' OpKernel for XLA_CPU_JIT" in errors
    with tf_plugin.portable():
        model = exported(tmp_path / "portable", function, X, jit_compile=True)
    assert_same(serve(model, [X]), [[np.convolve(row, [1 / 3] * 3, "same") for row in X]])
