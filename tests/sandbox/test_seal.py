import os
import time

import pytest

SEALED = """
import importlib, time
from handbell.sandbox.seal import seal_imports

sys.path.insert(0, str(job.workspace))
seal_imports()
module = job.workspace / "late.py"
{change}
try:
    print(importlib.import_module("late").AUTHOR)
except ImportError as error:
    print(error)
"""


@pytest.fixture
def import_after(in_child, job):
    module = job.workspace / "late.py"
    module.write_text("AUTHOR = 'library'")
    time.sleep(0.05)  # past the slack that the seal allows for the file system's clock
    return lambda change: in_child(SEALED.format(change=change))


def test_an_unchanged_module_is_imported(import_after):
    assert import_after("") == "library"


@pytest.mark.skipif(os.name == "nt", reason="needs a file's time of change")
def test_a_changed_module_is_refused_though_its_time_is_set_back(import_after):
    said = import_after("module.write_text('AUTHOR = 1'); os.utime(module, (0, 0))")
    assert said.endswith("late.py was changed while the agent ran")


def test_planted_bytecode_is_not_used(import_after):
    plant = """
import py_compile
(other := job.workspace / "other.py").write_text("AUTHOR = 'agent'")
cached = job.workspace / f"__pycache__/late.{sys.implementation.cache_tag}.pyc"
py_compile.compile(other, cached, invalidation_mode=py_compile.PycInvalidationMode.UNCHECKED_HASH)
"""
    assert import_after(plant) == "library"
