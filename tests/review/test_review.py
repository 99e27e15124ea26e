import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest

from calibrant.calibration.systems import current_systems
from calibrant.config.project import load_project
from calibrant.datasets.review_labels import ReviewLabel, ReviewLabels
from calibrant.errors import CalibrantError
from calibrant.review.cards import EXAMPLE_COLUMNS, make_card
from calibrant.review.review import OutOfTurnError, Review, Reviewer
from calibrant.steps.experiments import list_experiments
from calibrant.store.warehouse import Warehouse
from calibrant.tables import EXAMPLES
from support.data import doublings, invoices, recorded, write

FIRST, SECOND = Reviewer("first", "tab-1"), Reviewer("second", "tab-2")
TRUTH = dict(recorded()["id", "correct"].rows())
FILE = Path("review_labels/logs.jsonl")


def open_review(name="logs"):
    return Review(list_experiments(load_project()).find(name))


def label(review, count, verdict=TRUTH.get, reviewer=FIRST, note=""):
    ids = []
    for _ in range(count):
        ids.append(review.next_card(reviewer).id)
        review.label(reviewer, ids[-1], verdict(ids[-1]), [], note)
    return ids


def lines(path=FILE):
    return [json.loads(line) for line in path.read_text().splitlines()]


def test_the_first_labels_all_train_and_the_page_agrees_with_the_run(unlabelled):
    review = open_review()
    assert (review.progress().estimate, review.progress().milestone.labels) == (None, 10)
    ids = label(review, 10)
    assert ids == unlabelled.column("SELECT example_id FROM review_queue LIMIT 10")
    early = review.progress()
    label(review, 90)
    late = review.progress()
    assert late.low < recorded()["correct"].mean() < late.high
    assert late.high - late.low < (early.high - early.low) / 2
    assert (late.labels, late.new_labels) == (100, 100)

    on_screen = review.next_card(FIRST)
    unlabelled.ok("run")
    review.refresh()
    assert unlabelled.value("SELECT labelled_rows FROM calibrators WHERE status = 'champion'") == 100
    (accuracy,) = unlabelled.sql("SELECT estimate, low, high FROM accuracy WHERE slice IS NULL")
    assert review.progress().model_dump(include={*accuracy, "new_labels"}) == pytest.approx(
        accuracy | {"new_labels": 0}
    )
    assert review.next_card(FIRST) == on_screen
    # The test rows that the audit passed over come next.
    splits = unlabelled.column("SELECT split FROM review_queue JOIN examples USING (example_id) WHERE position <= 10")
    assert splits.count("test") >= 5


def test_with_a_target_the_first_labels_stay_out_of_the_holdout_and_the_milestone_is_the_guarantee(unlabelled):
    unlabelled.configure(datasets={"logs": {"path": "logs.csv"}}, decisions={"target_error": 0.05})
    unlabelled.ok("run")
    review = open_review()
    label(review, 40, lambda _: True)
    unlabelled.ok("run")
    review.refresh()
    assert unlabelled.column("SELECT DISTINCT split FROM examples WHERE recorded_correct IS NOT NULL") == ["train"]
    milestone = review.progress().milestone
    assert "at most 5% wrong" in milestone.reward
    assert milestone.labels >= unlabelled.value("SELECT max(labels_missing) FROM thresholds WHERE in_use")


def test_reviewers_at_two_servers_never_share_a_row(unlabelled):
    reviews = {FIRST: open_review(), SECOND: open_review()}
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda reviewer: label(reviews[reviewer], 20, reviewer=reviewer), reviews)
    assert sorted(first + second) == sorted(unlabelled.column("SELECT example_id FROM review_queue LIMIT 40"))
    assert len(lines()) == 40


def test_a_row_that_is_skipped_or_abandoned_goes_to_another_reviewer(unlabelled, monkeypatch):
    review = open_review()
    (skipped,) = label(review, 1, lambda _: None)
    abandoned = review.next_card(FIRST).id
    assert abandoned != skipped
    assert label(review, 1, reviewer=SECOND) == [skipped]
    assert label(review, 1, reviewer=SECOND) != [abandoned]
    monkeypatch.setattr("calibrant.review.leases.HOLD_SECONDS", 0)
    assert label(review, 1, reviewer=SECOND) == [abandoned]

    review.label(FIRST, abandoned, not TRUTH[abandoned], [], "")  # it comes late, and makes a tie
    assert review.next_card(Reviewer("third", "tab-3")).id == abandoned


def test_many_skips_widen_the_interval_on_the_page_and_in_the_table(unlabelled):
    review = open_review()
    label(review, 40, lambda each: TRUTH[each] or None)  # only the right answers are easy to tell
    progress = review.progress()
    assert (progress.estimate, progress.has_many_skips) == (pytest.approx(1), True)
    assert progress.low < recorded()["correct"].mean()
    unlabelled.ok("run")
    assert unlabelled.value("SELECT low FROM accuracy WHERE slice IS NULL") == pytest.approx(progress.low)


def test_an_undo_takes_the_label_off_the_disk_even_after_a_run(unlabelled):
    review = open_review()
    kept, undone = label(review, 2)
    with pytest.raises(OutOfTurnError):
        review.label(FIRST, undone, True, [], "")
    with pytest.raises(OutOfTurnError):
        review.undo(SECOND, undone)
    unlabelled.ok("run")
    review.refresh()
    review.undo(FIRST, undone)
    assert review.next_card(FIRST).id == undone
    assert [line["id"] for line in lines()] == [kept]
    review.undo(FIRST, kept)
    unlabelled.ok("run")
    assert unlabelled.value("SELECT count(correct) FROM answers") == 0


def test_forget_rename_and_remove_reach_the_labels(unlabelled):
    review = open_review()
    (private,), (kept,) = label(review, 1, note="a private remark"), label(review, 1)
    on_screen = review.next_card(FIRST).id
    assert "1 labels from `calibrant review`" in unlabelled.ok("forget", "logs", private, on_screen)
    assert [line["id"] for line in lines()] == [kept]
    with pytest.raises(OutOfTurnError):
        review.label(FIRST, on_screen, True, [], "")
    assert review.next_card(FIRST).id not in (private, on_screen)

    unlabelled.ok("rename", "logs", "support")
    with pytest.raises(CalibrantError, match="renamed or removed"):
        label(review, 1)
    unlabelled.ok("run")
    assert unlabelled.column("SELECT example_id FROM answers WHERE correct IS NOT NULL") == [kept]

    assert "which no run reads" in unlabelled.ok("remove", "support")
    (aside,) = FILE.parent.glob("[!.]*")
    assert (aside.suffix != ".jsonl", lines(aside)[0]["id"]) == (True, kept)


def test_a_label_does_not_land_on_a_new_question_with_its_id(unlabelled):
    label(open_review(), 1)
    recorded().drop("correct").with_columns(question="New " + pl.col("question")).write_csv("logs.csv")
    unlabelled.ok("run")
    assert unlabelled.value("SELECT count(correct) FROM answers") == 0
    assert open_review().progress().labels == 0


def test_a_label_of_a_models_answer_applies_to_that_answer_alone(project, server):
    doublings(3).drop("gold").write_csv("sums.csv")

    def run(model, reply):
        server.reply = lambda body, index: reply
        models = {"m": {"engine": "openai", "model": model, "base_url": server.url}}
        project.configure(models=models, methods=["log_probability"], datasets={"sums": {"path": "sums.csv"}})
        project.ok("run")
        return project.column("SELECT correct FROM answers WHERE correct IS NOT NULL")

    run("old", "4")
    ids = label(open_review("sums__m"), 2, lambda _: False)
    assert run("new", "6") == []
    assert label(open_review("sums__m"), 1, lambda _: True, SECOND) == ids[:1]
    assert run("new", "6") == [True]


def test_a_marked_field_reaches_the_labels_of_the_claims(project):
    rows = invoices(3).drop("gold", "fault").with_columns(pl.col("answer").str.replace('"14 March 2026"', '""'))
    write("logs/all.jsonl", rows.to_dicts())
    project.configure(
        datasets={"logs": {"path": "**/*.jsonl", "labels": "**/*labels/*"}}
    )  # these match the page's file
    project.ok("run")
    review = open_review()
    card = review.next_card(FIRST)
    fields = {part.field: part for part in card.parts}
    assert "Invoice from Acme" in fields["vendor.name"].evidence
    with pytest.raises(CalibrantError, match="marked as wrong"):
        review.label(FIRST, card.id, True, [fields["total"].claim_index], "")
    review.label(FIRST, card.id, False, [fields["total"].claim_index], "")
    project.ok("run")
    labelled = project.sql("SELECT field, correct FROM claim_signals WHERE correct IS NOT NULL")
    assert {row["field"]: row["correct"] for row in labelled} == {field: field != "total" for field in fields}
    assert project.value("SELECT count(*) FROM rejected_rows") == 0


@pytest.mark.parametrize("has_timestamps", [False, True])
def test_only_the_current_system_is_asked_about(unlabelled, has_timestamps):
    warehouse, is_new = Warehouse(unlabelled.root / "warehouse"), pl.col("example_id") < "00005"
    day = pl.when(is_new).then(10).otherwise(9)
    examples = warehouse.read(EXAMPLES, "logs").with_columns(
        system=pl.when(is_new).then(pl.lit("new")).otherwise(pl.lit("old")),
        file=pl.lit("logs.csv") if has_timestamps else pl.format("day-{}.csv", day),
        timestamp=pl.when(has_timestamps).then(pl.datetime(2026, 3, day, time_zone="UTC")),
    )
    warehouse.amend(EXAMPLES, "logs", examples, "test", None)
    assert current_systems(examples) == ["new"]
    review = open_review()
    assert set(label(review, 5)) == set(examples.filter(is_new)["example_id"])
    assert review.next_card(FIRST) is None


@pytest.mark.parametrize("line_break", [b"\r\n", b"\r"])
def test_the_file_survives_a_killed_write_and_an_editor(tmp_path, line_break):
    file = ReviewLabels(tmp_path, "logs")
    file.append(ReviewLabel(id="a", correct=True))
    with file.path.open("a") as text:
        text.write('{"id": "torn", "corr')
    file.append(ReviewLabel(id="b", correct=True, note="two\nlines"))
    file.path.write_bytes(b"\xef\xbb\xbf" + file.path.read_bytes().replace(b"\n", line_break).strip())
    file.append(ReviewLabel(id="c", correct=False))
    assert [each.id for each in file.read()] == ["a", "b", "c"]
    assert file.erase({"b"}) == 1
    assert [each.id for each in file.read()] == ["a", "c"]


def card_of(claims=(), **row):
    example = dict.fromkeys(EXAMPLE_COLUMNS) | {"example_id": "1", "question": "When did it open?", **row}
    return make_card(example, [{"field": None, "evidence": None} | claim for claim in claims])


def test_a_card_shows_all_of_the_answer_with_the_passages_that_bear_on_it():
    context = json.dumps(["The shop sells lamps.", "It opened in 1932."])
    short = card_of(kind="short_answer", answer="1932", recorded_answer="Answer: 1932", context=context)
    assert (short.answer, short.passages) == ("Answer: 1932", ["It opened in 1932."])
    assert short.context == "The shop sells lamps.\n\nIt opened in 1932."

    long = {"kind": "long_answer", "answer": "Sure! It opened in 1933.", "context": context}
    quoted = card_of([{"text": "It opened in 1933.", "start": 6, "end": 24}], **long)
    assert [(part.text, part.claim_index, part.evidence) for part in quoted.parts] == [
        ("Sure!", None, None),
        ("It opened in 1933.", 0, "It opened in 1932."),
    ]
    assert card_of([{"text": "The opening was in 1933.", "start": 6, "end": 24}], **long).answer == long["answer"]

    choice = card_of(kind="multiple_choice", answer="B", labels=["A", "B"], options=["1931", "1932"])
    assert choice.options == {"A": "1931", "B": "1932"}
