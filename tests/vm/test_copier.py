"""The copier in the unit's sandbox, with the whole machine sampled. With --all, each kernel's verifier judges it."""

import json
import shutil

from guest import run_job
from rig import TOP, Profile


def test_the_service_names_a_users_python_functions(kernel, package, tmp_path_factory):
    job = tmp_path_factory.mktemp("job")
    shutil.copy(package, job / "profd.deb")
    shutil.copy(TOP / "tests/vm/copier.sh", job / "run.sh")
    job.chmod(0o755)
    out = run_job(kernel, job, tmp_path_factory.mktemp(kernel))

    assert "The BPF program that reads their frames loads." in (out / "check").read_text()
    copier = json.loads((out / "status.json").read_text())["copier"]
    assert (copier["is_attached"], copier["processes"], copier["problem"]) == (True, 1, None)
    profile = Profile((out / "python.folded").read_text()).having(r"inner_\[j\]")
    profile.assert_all(r";<module>_\[j\];outer_\[j\];inner_\[j\]", 5)
