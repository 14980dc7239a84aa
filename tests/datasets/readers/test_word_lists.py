import pytest

import latentzoo as lz
from latentzoo.datasets import read_lexicon, read_stances
from latentzoo.datasets.readers import word_lists


def test_read_lexicon_each_layout_gives_expected_tones(write_file):
    inquirer = (
        "Entry,Source,Positiv,Negativ\rGOOD,H4,Positiv,\rGOODS,H4,,\rWORRY#1,H4,,\rWORRY#2,H4,,Negativ\r"
        "FINE#1,H4,Positiv,\rFINE#2,H4,,Negativ\rNULL,H4,,Negativ\r"
    )
    lexicon = read_lexicon(write_file(inquirer))
    assert lexicon[["good", "worry", "worried", "worries", "worrying", "null"]].tolist() == [
        1,
        -1,
        -1,
        -1,
        -1,
        -1,
    ]
    assert not {"goods", "fine"} & set(lexicon.index)
    mcdonald = "Word,Negative,Positive\nLOSS,2009,0\nGAIN,0,2009\nCLOSED,-2020,0\nTABLE,0,0\n"
    assert read_lexicon(write_file(mcdonald)).to_dict() == {"gain": 1, "loss": -1}
    custom = "\ufeffMy list\r\n\r\nTone;Word\r\nPositive;Firm\r\n-0,5;soft\r\n;\r\n0;flat\r\n"
    assert read_lexicon(write_file(custom)).to_dict() == {"firm": 1, "soft": -1}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("word,tone\nfirm,1\nsoft,bad\n", "line 3, column 'tone': 'bad' is not positive or"),
        ("firm\nsoft\n", "no header was found"),
        ("word,tone\n", "no word is marked"),
        ('word,tone\n"firm,1\nsoft,-1\n', "line 3: unexpected end"),
    ],
)
def test_read_lexicon_invalid_file_raises(write_file, text, cause):
    with pytest.raises(lz.DataError, match=cause):
        read_lexicon(write_file(text))


def test_read_lexicon_named_list_without_package_raises(monkeypatch):
    def raise_not_found(name):
        raise word_lists.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(word_lists.metadata, "distribution", raise_not_found)
    with pytest.raises(lz.DataError, match="give the path of your copy"):
        read_lexicon("general-inquirer")


def test_read_stances_drops_duplicates_and_rejects_numeric_labels(write_file):
    path = write_file(
        'sentence,stance\n"Up, up",Hawkish\n"Up, up",hawkish\nDown,dovish\nOdd,dovish\nOdd,neutral\n'
    )
    assert read_stances(path).to_numpy().tolist() == [["Up, up", 1], ["Down", -1]]
    with pytest.raises(lz.DataError, match="'2' is not hawkish or dovish or neutral"):
        read_stances(write_file("text,stance\nFlat,2\n"))
