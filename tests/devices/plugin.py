"""The pytest plugin that adds the stand-in devices, for the files that are not named test_*.py.

For example: pytest -p tests.devices.plugin tests/devices/placement.py
"""


def pytest_addoption(parser):
    parser.addoption("--cuda-kernels", action="store_true", help="opt in to them, emulated")


def pytest_configure(config):
    from tests.devices import stand_in

    stand_in.install(config.getoption("--cuda-kernels"))
