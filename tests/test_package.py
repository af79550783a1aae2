import pkgutil
import subprocess
import sys

import crispflow as cf

HEAVY = "{'torch', 'numba', 'matplotlib'} & set(sys.modules)"


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout


def test_import_and_help_load_nothing_heavy():
    code = f"import sys, crispflow.cli\ntry: crispflow.cli.main(['--help'])\nexcept SystemExit: print({HEAVY})"
    assert python(code).endswith("set()\n")


def test_scoring_works_after_a_bare_import_and_needs_no_torch():
    code = "import sys, crispflow as cf, numpy as np; z = np.zeros((2, 2, 2))\n"
    assert python(code + "print(cf.eval.flow(z, z).aee, 'torch' in sys.modules)") == "0.0 False\n"


def test_every_listed_name_loads_and_no_module_hides_a_function():
    for package in (cf, cf.eval, cf.datasets, cf.viz):
        modules = {module.name for module in pkgutil.iter_modules(package.__path__)}
        assert not {name for name in package.__all__ if callable(getattr(package, name))} & modules
