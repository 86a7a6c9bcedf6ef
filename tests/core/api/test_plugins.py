import pytest

from edgefed import InputError
from edgefed.policies import load_policy

MODULES = {
    "plugin_unfinished": "import edgefed\nclass Mine(edgefed.Policy): pass",
    "plugin_needy": "import absent_library",
    "plugin_broken": "def act(:",
}


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("plugin_absent:Mine", "current folder or on PYTHONPATH"),
        ("plugin_unfinished.py:Mine", "no '.py'"),
        ("./plugin_unfinished:Mine", "dots for folders"),
        ("plugin_unfinished:Mien", r"no attribute 'Mien'\. That module is .*plugin_unfinished.py"),
        ("plugin_unfinished:Mine", "must define act"),
        ("plugin_needy:Mine", r"No module named 'absent_library'\.$"),
        ("plugin_broken:Mine", r"plugin_broken.py, line 1\)\.$"),
        ("pathlib:Path", "must be a subclass of edgefed.Policy"),
    ],
)
def test_a_class_that_cannot_be_used_gets_the_advice_that_fits(
    tmp_path, monkeypatch, name, message
):
    for module, source in MODULES.items():
        (tmp_path / f"{module}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(InputError, match=message):
        load_policy(name)
