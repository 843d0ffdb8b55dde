import pytest

from tb_trainprof.capture.handler.child import Child


@pytest.fixture
def no_child(monkeypatch):
    """For tests that look only at the exports."""
    monkeypatch.setattr(Child, "submit", lambda *_, **__: None)
