"""Whether crispflow installs from wheels alone on each platform. It needs uv and a package index.

pip judges a requirement's markers by the machine that it runs on, whatever --platform says, and so would ask for
CUDA's libraries on a Mac. So uv resolves the versions, and `pip download --only-binary :all:` then fetches each.
That takes several gigabytes; --resolve-only skips it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"


def manylinux(machine):
    """The tags of glibc 2.28 and older. pip does not derive them from one."""
    return [f"manylinux_2_{minor}_{machine}" for minor in range(17, 29)] + [f"manylinux2014_{machine}"]


# uv's name of each platform, and pip's tags.
PLATFORMS = {
    "Linux x86-64": ("x86_64-manylinux_2_28", manylinux("x86_64")),
    "Linux aarch64": ("aarch64-manylinux_2_28", manylinux("aarch64")),
    "macOS 14 arm64": ("aarch64-apple-darwin", ["macosx_14_0_arm64"]),
    "Windows x86-64": ("x86_64-pc-windows-msvc", ["win_amd64"]),
}


def run(tool, *arguments):
    # uv would take macOS 13, for which PyAV has no wheels.
    environment = os.environ | {"MACOSX_DEPLOYMENT_TARGET": "14.0"}
    command = [sys.executable, "-m", tool, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True, env=environment).stdout


def resolve(platform, python, extras):
    """``name==version`` of every package that an install needs."""
    wanted = [f"--python-platform={platform}", f"--python-version={python}", *(f"--extra={name}" for name in extras)]
    return run("uv", "pip", "compile", PROJECT, "--only-binary=:all:", "--no-header", "--no-annotate", *wanted).split()


def download(pins, tags, python):
    wanted = [f"--python-version={python}", *(f"--platform={tag}" for tag in tags)]
    with tempfile.TemporaryDirectory() as folder:
        run("pip", "download", "--only-binary=:all:", "--no-deps", "--dest", folder, *wanted, *pins)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="3.11")
    parser.add_argument("--extra", action="append", default=[], help="such as hub; repeatable")
    parser.add_argument("--resolve-only", action="store_true")
    options = parser.parse_args()
    failed = False
    for name, (platform, tags) in PLATFORMS.items():
        try:
            pins = resolve(platform, options.python, options.extra)
            if not options.resolve_only:
                download(pins, tags, options.python)
        except subprocess.CalledProcessError as error:
            print(f"{name}: FAILED\n{error.stderr}", flush=True)
            failed = True
        else:
            torch = next(pin for pin in pins if pin.startswith("torch=="))
            print(f"{name}: {len(pins)} wheels, with {torch}", flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main()
