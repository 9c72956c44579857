import sys

import pytest
from tensorflow.python import framework

from opship.library_loader import is_registered


@pytest.mark.parametrize("private", [True, False])
def test_stock_ops_are_told_from_others_with_and_without_the_private_registry(monkeypatch, private):
    if not private:
        monkeypatch.delattr(framework, "op_def_registry")
        monkeypatch.setitem(sys.modules, "tensorflow.python.framework.op_def_registry", None)
    assert is_registered("MatMul")
    assert not is_registered("NobodysOp")
