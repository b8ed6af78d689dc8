import os
import pathlib
import subprocess

from samples import LARGE, LARGE_ROWS


def test_the_driver(samples, tmp_path):
    script = pathlib.Path(__file__).with_name("node") / "driver.cjs"
    environment = {
        **os.environ,
        "DATABASE": samples,
        "LARGE": LARGE,
        "LARGE_ROWS": str(LARGE_ROWS),
    }
    subprocess.run(["node", script], check=True, env=environment, cwd=tmp_path)
