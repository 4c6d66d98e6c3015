import shutil

from toolchains import ROOT, run


def test_source_that_hides_the_installed_package_says_what_to_do(tmp_path):
    """-S keeps an editable install from supplying the extension."""
    built = shutil.ignore_patterns("*.so", "__pycache__")
    shutil.copytree(ROOT / "proteus_py", tmp_path / "proteus_py", ignore=built)
    result = run("python", "-S", "-c", "from proteus_py import kernel", cwd=tmp_path, check=False)
    assert f"ImportError: {tmp_path}/proteus_py has no extension module" in result.stderr
    assert "pip install -e ." in result.stderr
