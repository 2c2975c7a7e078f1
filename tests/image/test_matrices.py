import numpy as np
import pytest

from tests.image import reference
from tf_plugin import image


def test_angles():
    expected = [reference.rotation(angle, 5, 9) for angle in (0.3, -2.0)]
    np.testing.assert_allclose(
        image.angles_to_projective_transforms([0.3, -2], 5, 9), expected, atol=1e-6
    )
    assert image.angles_to_projective_transforms(0.3, 5, 9).shape == (1, 8)


def test_translations():
    actual = image.translations_to_projective_transforms([1, 2])
    np.testing.assert_array_equal(actual, [[1, 0, -1, 0, 1, -2, 0, 0]])


def test_flat_transforms_and_matrices():
    matrices = np.float64([[[1, 2, 3], [4, 5, 6], [7, 8, 1]]])
    np.testing.assert_array_equal(image.flat_transforms_to_matrices(list(range(1, 9))), matrices)
    flat = image.matrices_to_flat_transforms(4 * matrices[0])
    assert flat.dtype == "float64"
    np.testing.assert_array_equal(flat, [range(1, 9)])
    with pytest.raises(ValueError, match="`transform_matrices`"):
        image.matrices_to_flat_transforms([1.0, 2.0, 3.0])


def test_composing_warps_first_to_last():
    images = np.arange(50, dtype=np.float32).reshape(2, 5, 5, 1)
    turn = image.angles_to_projective_transforms(np.pi / 2, 5, 5)
    shifts = image.translations_to_projective_transforms([[1, 0], [2, 0]])
    actual = image.transform(images, image.compose_transforms([turn, shifts]), fill_mode="wrap")
    expected = [np.roll(np.rot90(images[i]), i + 1, axis=1) for i in range(2)]
    np.testing.assert_array_equal(actual, expected)
    with pytest.raises(AssertionError, match="at least one"):
        image.compose_transforms([])
