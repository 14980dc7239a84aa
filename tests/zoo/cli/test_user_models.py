"""Loading a user's model file."""


def test_load_user_builder_error_in_file_names_its_line(working_directory, run_command):
    (working_directory / "bad.py").write_text("x = 1\ny = z\n")
    code, _, error = run_command("fit", "bad.py:m", "flow.csv")
    assert code == 2
    assert error == "error: bad.py, line 2: NameError: name 'z' is not defined\n"
