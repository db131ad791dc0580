import pytest

from onnx_inspect.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs a command in an empty folder, and gives its exit status and all that it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*args):
        status = main(list(map(str, args)))
        return status, "".join(capsys.readouterr())

    return run
