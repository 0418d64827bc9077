from datetime import date, datetime

import xlsxwriter

from tests.sources.tally import Tally, refusal, segments

HEADER = ["label", "prediction", "g"]


def save(merged=None, **sheets):
    with xlsxwriter.Workbook("t.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            if merged:
                sheet.merge_range(merged, "")
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return "t.xlsx"


def test_a_title_notes_and_numbers_as_text(project):
    rows = [["Predictions for March"], [], HEADER, [1, "1", "007"], ["0", 1, 7], [], HEADER, [1.0, 0, "NA"], [1, 1]]
    book = save(notes=[["What a label is"], ["label", "the truth"]], empty=[], data=rows)
    project.write("~$t.xlsx", "a lock")
    assert segments(".") == {"007": 1, "7": 1, "NA": 1, None: 1}
    assert Tally(book).matrix() == {("1", "1"): 2, ("0", "1"): 1, ("1", "0"): 1}
    project.command("init", book, "--label", "label", "--prediction", "prediction").expect(0)


def test_scores_keep_every_digit_and_dates_are_dates(project):
    days = [date(2026, 3, 10), datetime(2026, 3, 10, 23, 59), date(2026, 3, 1)]
    rows = [[True, score, day] for score, day in zip([0.4999999999999, 1, 0.9], days, strict=True)]
    book, window = save(data=[["label", "score", "day"], *rows]), {"column": "day", "days": 1}
    tally = Tally(book, columns={"score": "score"}, score_threshold=0.5, window=window)
    assert (sorted(tally.matrix().values()), tally.filtered) == ([1, 1], 1)


def test_a_merged_cell_holds_for_its_rows(project):
    assert segments(save("D3:D4", data=[HEADER, [1, 1, "EU"], [1, 0], [0, 0]])) == {"EU": 2, None: 1}


def test_no_sheet_of_rows_is_dropped_in_silence(project):
    assert '"may", "june"' in refusal(save(may=[HEADER, [1, 1, "a"]], june=[HEADER, [1, 0, "a"]]))
    project.configure(input=save(may=[HEADER, [1, 1, "a"]], june=[HEADER[:2], [1, 0]]), segments=["g"])
    assert "june" in project.command("run").stdout
    assert "above its header" in refusal(save(data=[[1, 0, "a"], [1, 0, "b"], HEADER, [1, 1, "a"]]))
