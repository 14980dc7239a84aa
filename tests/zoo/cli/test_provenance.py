"""The notes that a command prints."""

from latentzoo.cli import provenance


def test_record_note_keyword_of_command_is_printed_once_as_flag(capsys):
    provenance.start_command(["known_at"])
    provenance.record_note("give known_at='close' or other= here")
    provenance.record_note("give known_at='close' or other= here")
    assert capsys.readouterr().err == "note: give --known-at close or other= here\n"
