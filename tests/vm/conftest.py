import pytest
from guest import KERNELS
from rig import TOP, run


def pytest_generate_tests(metafunc):
    if "kernel" in metafunc.fixturenames:
        metafunc.parametrize("kernel", KERNELS if metafunc.config.getoption("all") else ["6.1"], scope="module")


@pytest.fixture(scope="session")
def package():
    run(TOP / "dev", "package", timeout=900)
    (path,) = TOP.glob("build/package/profd_*.deb")
    return path
