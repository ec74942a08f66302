import subprocess
import sys

from tests.support.commands import CHECKOUT

READERS = ("benchmark", "camelyon17", "cifar_c", "demo", "digit5", "lighting", "own", "reid")


def test_no_slow_library_loads_before_it_is_needed():
    modules = ["loaded", "image_set", "copies", *(f"readers.{name}" for name in READERS)]
    code = "".join(f"import dgbench.data.{name};" for name in modules) + "import sys; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=CHECKOUT, text=True).split()
    assert {"torch", "pandas", "scipy", "sklearn", "openpyxl", "tifffile", "pyarrow"}.isdisjoint(loaded)
