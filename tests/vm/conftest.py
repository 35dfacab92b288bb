import pytest
from rig import TOP, run


@pytest.fixture(scope="session")
def package():
    run(TOP / "dev", "package", timeout=900)
    (path,) = TOP.glob("build/package/profd_*.deb")
    return path
