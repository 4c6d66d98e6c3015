from programs import run_program, write_program


def test_a_python_without_memfd_create_compiles(tmp_path):
    source = """
        vars(os).pop("memfd_create", None)
        print(pj.function(lambda a: a + 1)(2), pj.stats().compiles)
    """
    assert run_program(write_program(tmp_path / "conda.py", source)) == ["3", "1"]
