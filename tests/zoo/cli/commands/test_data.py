"""`latentzoo data show`."""

import json


def test_data_show_ambiguous_dates_asks_for_flag_then_describes_file(write_file, run_command):
    path = write_file("Rates\nDate;10 Yr\n01/02/2024;1,5\n02/02/2024;1,25\nSource: a bank\n")
    code, _, error = run_command("data", "show", path)
    assert code == 2
    assert error.endswith("give --dayfirst or --monthfirst\n")
    record = json.loads(run_command("data", "show", path, "--dayfirst", "--json")[1])
    assert (record["read_as"], record["first"], record["columns"]) == ("yields", "2024-02-01", ["10y"])
    assert record["set_aside"] == {"1": "Rates", "5": "Source: a bank"}
    assert "1.25" in run_command("data", "show", path, "--dayfirst", "--read-as", "series")[1]


def test_data_show_layout_flags_select_rows_and_columns(write_file, run_command):
    path = write_file("date,a,b\n2024-01-29,1,7\n2024-01-30,0,8\n2024-01-31,2,9\n")
    flags = ("--read-as", "series", "--use-columns", "a", "--missing-codes", "0", "--json")
    record = json.loads(run_command("data", "show", path, *flags)[1])
    assert record["columns"] == ["a"]
    assert record["rows"] - record["missing"].get("a", 0) == 2
