"""Logs and labels as they really come: broken rows, late labels, reused ids, and mistakes in time and scale."""

from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import calibrant
from support.data import recorded, write

DAYS = {"path": "days/*"}


@pytest.fixture
def small(project):
    """A project with too few labels to fit on, for tests that are only about reading."""

    def configure(**dataset):
        project.configure(datasets={"logs": DAYS | dataset})

    project.configure_logs = configure
    configure()
    return project


def labels(project):
    rows = project.sql("SELECT question, recorded_correct FROM examples WHERE recorded_correct IS NOT NULL")
    return {row["question"]: row["recorded_correct"] for row in rows}


def labels_of(frame):
    return dict(frame.select("question", "correct").rows())


def alarm(project):
    outcome = project.alarms("nightly")
    return outcome.err


def test_bad_rows_and_files_are_set_aside_once_and_come_back_when_mended(small):
    days = [recorded(12, seed=day) for day in range(6)]
    write("days/0.csv", "")
    write("days/1.csv", days[1].write_csv()[:-25])
    write("days/2.jsonl", days[2].write_ndjson()[:-25])
    too_high = pl.when(id="30003").then(1.02).otherwise("score_stated")
    days[3].with_columns(score_stated=too_high).write_csv("days/3.csv")
    write("days/4.csv", days[4].write_csv().replace("40002,", '40002,"'))
    days[5].with_columns(correct=pl.lit("perhaps")).write_csv("days/5.csv")

    assert "Row 5 of days/3.csv is set aside: score_stated is '1.02'" in alarm(small)
    rejected = small.sql("SELECT file, row, reason FROM rejected_rows ORDER BY file")
    assert [row["row"] for row in rejected] == [None, 13, 12, 5, 4, None]
    assert "scale" not in rejected[3]["reason"]
    assert "12 of the 12 rows of days/5.csv cannot be used" in rejected[5]["reason"]
    assert small.value("SELECT count(*) FROM examples") == 44
    assert "days/0.csv is empty" in small.fails("add", "days/*", "--name", "strict")

    days[3].write_csv("days/3.csv")
    assert "The file days/5.csv is set aside" in small.ok("nightly")
    assert small.value("SELECT count(*) FROM examples") == 45


def test_a_file_that_was_sound_keeps_its_rows_and_labels_while_it_is_broken(small):
    small.configure_logs(labels="reviews/*")
    rows = recorded(20)
    write("days/1.csv", rows.head(10).write_csv())
    write("days/2.csv", rows.tail(10).drop("correct").write_csv())
    write("reviews/1.csv", rows.tail(10).select("id", "correct").write_csv())
    small.ok("nightly")
    write("days/1.csv", "")
    write("reviews/1.csv", b"\xff\xfe")
    alarm(small)
    assert labels(small) == labels_of(rows)


def test_labels_wait_for_their_rows_and_outlive_them(small):
    first, second = recorded(10), recorded(8, seed=1)
    write("days/1.csv", first.drop("correct").write_csv())
    write("reviews/1.csv", pl.concat([first, second]).select("id", "correct").write_csv())
    flags = "--labels", "reviews/*", "--set", "keep_labelled=false", "--replace"
    assert "8 labels are waiting" in small.ok("add", "days/*", "--name", "logs", *flags)
    small.ok("nightly")
    assert "8 labels are waiting for their rows" in small.ok("status")
    write("days/2.csv", second.drop("correct").write_csv())
    Path("days/1.csv").unlink()
    small.ok("nightly")
    assert labels(small) == labels_of(second)
    assert "10 labels have outlived their rows" in small.ok("status")

    # The ids come round again, for other questions.
    write("days/3.csv", recorded(10, seed=2).with_columns(first["id"]).drop("correct").write_csv())
    small.ok("nightly")
    assert labels(small) == labels_of(second)


def test_labelled_rows_are_kept_after_their_log_is_deleted(daily):
    dataset = {"path": "days/*.csv", "decisions": {"target_error": 0.3}}
    daily.configure(datasets={"logs": dataset})
    recorded(20, seed=1).drop("correct").write_csv("days/1.csv")
    daily.ok("nightly")
    splits = daily.sql("SELECT example_id, split FROM examples WHERE file = 'days/0.csv'")
    versions = daily.value("SELECT count(*) FROM calibrators")
    for day in (2, 3):
        Path(f"days/{day - 2}.csv").unlink()
        recorded(20, seed=day).drop("correct").write_csv(f"days/{day}.csv")
        daily.ok("nightly")
    assert daily.sql("SELECT example_id, split FROM examples WHERE file = 'days/0.csv'") == splits
    assert daily.value("SELECT count(*) FROM examples") == 340
    assert daily.value("SELECT count(*) FROM calibrators") == versions


def test_reviewers_vote_and_sources_are_ranked(small):
    write("days/1.csv", "id,question,answer\n" + "".join(f"{n},Q{n},a\n" for n in range(1, 7)))
    write("experts/review-9.csv", "id,correct,reviewer\n1,no,ann\n2,yes,ann\n2,no,bo\n3,yes,ann\n4,yes,ann\n6,no,ann")
    write("experts/review-10.csv", "id,correct,reviewer\n1,yes,ann\n3,no,bo\n3,yes,cy\n6,yes,lead")
    write("thumbs/all.csv", "id,correct\n4,no\n5,no")
    small.configure_logs(labels=["experts/*", "thumbs/*"], trust=["lead", "experts/*"])
    assert "1 rows have no label, because their reviewers disagree" in small.ok("nightly")
    assert labels(small) == {"Q1": True, "Q3": True, "Q4": True, "Q5": False, "Q6": True}
    assert small.column("SELECT status FROM late_labels WHERE file = 'thumbs/all.csv'") == ["overruled", "used"]


def test_labels_are_attached_later_under_their_own_headers(small):
    write("days/1.csv", "ticket,prompt,answer,score_stated\n1,Q1,a,7\n2,Q2,b,9\n")
    flags = ["--column", "question=prompt", "--column", "id=ticket", "--set", "scores.stated.scale=10", "--replace"]
    small.ok("add", "days/*", "--name", "logs", *flags)
    write("a.csv", "ticket,verdict\n1,yes")
    small.ok("edit", "logs", "--labels", "a.csv", "--column", "correct=verdict")
    small.ok("run")
    assert labels(small) == {"Q1": True}
    write("b.csv", "ref,verdict\n2,no")
    small.ok("edit", "logs", "--labels", "b.csv", "--column", "id=ref")
    small.ok("run")
    assert labels(small) == {"Q2": False}
    assert small.column("SELECT score FROM scores") == [0.7, 0.9]


def test_without_ids_a_repeat_is_new_traffic_and_keeps_its_id(small):
    rows = recorded(20).drop("id")
    write("days/1.csv", rows.write_csv())
    small.ok("nightly")
    rows.head(12).with_columns(correct=None).write_csv("days/2.csv")
    assert "12 new, 0 changed" in small.ok("nightly")
    assert labels(small) == labels_of(rows)
    Path("days/1.csv").unlink()
    assert "20 labelled rows are kept" in small.ok("nightly")
    rows.head(5).write_csv("days/3.csv")
    assert "5 new, 0 changed, 0 removed" in small.ok("nightly")
    assert small.value("SELECT count(correct) FROM answers") == 25


def test_an_empty_cell_erases_no_label_but_another_answer_does_not_inherit_one(small):
    write("days/1.csv", "id,question,answer,correct\n1,Q1,a,yes\n2,Q2,b,no\n3,Q3,c,no")
    write("days/2.csv", "id,question,answer,correct\n1,Q1,a,\n2,Q2,other,\n3,Q3,c,yes")
    small.ok("nightly")
    assert labels(small) == {"Q1": True, "Q3": True}


def test_ids_that_start_again_each_day_never_move_a_label(small):
    first, second = (recorded(10, seed=day).with_columns(id=pl.int_range(1, 11)) for day in (1, 2))
    small.configure_logs(labels="reviews/*")
    write("days/1.csv", first.drop("correct").write_csv())
    write("reviews/monday.csv", first.select("id", "correct").write_csv())
    small.ok("nightly")
    write("days/2.csv", second.drop("correct").write_csv())
    write("reviews/tuesday.csv", second.select("id", "correct").write_csv())
    assert "set ids: per_file" in alarm(small)
    assert labels(small) == labels_of(first)

    small.ok("edit", "logs", "--set", "ids=per_file")
    assert "Add a column `file`" in alarm(small)
    assert labels(small) == labels_of(first)
    write("reviews/tuesday.csv", second.select("id", "correct", file=pl.lit("2.csv")).write_csv())
    small.ok("nightly")
    assert labels(small) == labels_of(first) | labels_of(second)


def test_a_row_from_the_far_future_is_named_and_empties_no_window(project):
    project.configure(datasets={"logs": DAYS}, recency={"window_days": 30})
    today = date.today() - timedelta(days=400)
    stamps = [today] * 98 + [date(2062, 3, 1), today + timedelta(days=365)]
    write("days/1.csv", recorded(100).with_columns(timestamp=pl.Series(stamps), split=pl.lit("train")).write_csv())
    outcome = project.alarms("nightly")
    assert "Row 100 of days/1.csv is set aside: its timestamp, '2062-03-01', is in the future" in outcome.err
    assert "dated long after all the others: 00099 in days/1.csv" in outcome.out
    assert project.value("SELECT labelled_rows FROM calibrators") == 99


def test_a_scale_can_apply_to_some_files(small):
    first, second = recorded(12), recorded(12, seed=1)
    write("days/1.csv", first.write_csv())
    small.ok("nightly")
    second.with_columns(pl.col("score_stated") * 100).write_csv("days/2.csv")
    assert "scores.stated.scale_by_file: {'days/2.csv': 100}" in alarm(small)
    small.configure_logs(scores={"stated": {"scale": 100}})
    assert "days/1.csv: every score_stated is between 0 and 1" in alarm(small)
    small.configure_logs(scores={"stated": {"scale_by_file": {"days/[2-9].csv": 100}}})
    small.ok("nightly")
    expected = [*first["score_stated"], *second["score_stated"]]
    assert small.column("SELECT score FROM scores ORDER BY example_id") == pytest.approx(expected)


@pytest.mark.parametrize("totals", ["Total,,,7,10.9", ",TOTAL:,12,7,10.9", ",,,7,10.9"])
def test_a_row_of_totals_is_named_and_no_scale_is_advised(small, totals):
    write("days/1.csv", recorded(12).write_csv() + totals)
    message = small.fails("add", "days/1.csv", "--name", "other")
    assert "row 14" in message
    assert "scale" not in message
    assert "totals" in message or "the question is empty" in message


def test_day_one_has_a_review_queue_and_says_what_to_do(project):
    recorded(60).select("question", "answer", model=pl.lit("gpt-4o")).write_csv("answers.csv")
    said = project.ok("add", "answers.csv", "--name", "logs")
    assert "--column gold=answer" in said
    assert "--column system=model" in said
    assert "Next: label some answers with `calibrant review`" in project.ok("run")
    queue = pl.DataFrame(project.sql("FROM review_queue LIMIT 20"))
    queue.with_columns(correct=True).write_csv("reviewed.csv")
    project.ok("report")
    project.ok("edit", "logs", "--labels", "reviewed.csv")
    project.ok("run")
    assert set(labels(project)) == set(queue["question"])


@pytest.mark.parametrize("seed", range(2))
def test_random_mishaps_lose_and_misplace_no_label_and_break_no_service(project, seed):
    random = np.random.default_rng(seed)
    truth = recorded(420, seed=7)
    project.configure(datasets={"logs": DAYS | {"labels": "reviews/*", "keep_labelled": True}})
    mishaps = ["empty", "cut", "score", "early", "renumbered", "noise", "repeats", "future", "totals", "retention"]
    random.shuffle(mishaps)
    expected, service_call = {}, [{"question": "law courts", "answer": "yes", "score_stated": 0.9}]
    days = truth.with_columns(timestamp=date(2026, 1, 1)).iter_slices(70)
    for day, rows in enumerate(days):
        tonight = set(mishaps[2 * day - 2 : 2 * day] if day else [])
        log = rows.with_columns(correct=pl.when(pl.int_range(70) < 40).then("correct"))
        write(f"reviews/{day}.csv", rows.tail(30).select("id", "correct").write_csv())
        lost = set()
        if "early" in tonight:
            write("reviews/early.csv", truth.tail(5).select("id", "correct").write_csv())
        if "noise" in tonight:
            log = log.with_columns(feature_noise=random.random(70))
        if "score" in tonight:
            log = log.with_columns(score_stated=pl.when(id=rows["id"][3]).then(1.02).otherwise("score_stated"))
            lost.add(rows["question"][3])
        if "future" in tonight:
            log = log.with_columns(timestamp=pl.when(id=rows["id"][5]).then(date(2062, 1, 1)).otherwise("timestamp"))
            lost.add(rows["question"][5])
        text = log.write_csv()
        if "totals" in tonight:
            text += "Total" + "," * (log.width - 1) + "\n"
        if "cut" in tonight:
            text += '999999,"half a quest'
        write(f"days/{day}.csv", text)
        if "empty" in tonight:
            write(f"days/{day}-b.csv", "")
        if "repeats" in tonight:
            write(f"days/{day}-c.csv", truth.head(25).with_columns(correct=None).write_csv())
        if "renumbered" in tonight:
            write(f"days/{day}-d.jsonl", recorded(70, seed=8).with_columns(truth["id"].head(70)).write_ndjson())
        if "retention" in tonight:
            Path("days/0.csv").unlink()

        project.call("nightly", code=(0, 3))
        expected |= {question: label for question, label in labels_of(rows).items() if question not in lost}
        assert labels(project) == expected, tonight
        assert 0 < calibrant.load(project.root, "logs").predict(service_call)["probability"][0] < 1
