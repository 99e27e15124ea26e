"""Files that the tools themselves wrote, and what their sources allow beyond those."""

import json
import shutil
from pathlib import Path

import pytest

from calibrant.config import Dataset
from calibrant.config.project import load_project
from calibrant.datasets.formats import recognise_format
from calibrant.datasets.reading import read_dataset
from calibrant.datasets.rejections import Rejections
from calibrant.errors import CalibrantError
from support.data import write

TOOLS = Path(__file__).parent / "tools"
VERDICT = ("recorded_answer", "recorded_correct")


def lines(name):
    return [json.loads(line) for line in (TOOLS / name).read_text().splitlines()]


def notes(root, path, **settings):
    return "\n".join(read_dataset(root, Dataset(path=str(path), **settings), 0.3).notes)


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("tools/deepeval.json", "deepeval"),
        ("tools/inspect.eval", "inspect"),
        ("tools/mlflow.json", None),
        ("tools/otel_events.jsonl", "otel"),
        ("tools/promptfoo.jsonl", "promptfoo"),
        ("tools/samples_*.jsonl", "lm_eval"),
        ("exports/control_inspect.json", "inspect"),
        ("exports/deepeval_test_run.json", "deepeval"),
        ("exports/promptfoo_results.json", "promptfoo"),
        ("exports/star_path.json", None),
    ],
)
def test_a_format_is_recognised(name, form):
    assert recognise_format(TOOLS.parent, Dataset(path=name)) == form


def test_add_says_which_format_it_found_in_a_folder_and_saves_it(project):
    write("logs/model/samples_sums.jsonl", lines("samples_sums_run.jsonl"))
    assert "Recognised the format lm_eval" in project.ok("add", "logs", "--name", "sums")
    assert load_project().settings.datasets["sums"].format == "lm_eval"


def test_an_inspect_archive_has_its_system_message_and_only_the_verdicts_on_correctness(read, tmp_path):
    examples = read(str(TOOLS / "inspect.eval"), format="inspect")
    assert examples.select(VERDICT).rows() == [("Monday", True), ("ten", False)]
    assert set(examples["context"]) == {"System: The shop opens at nine and is shut on Mondays."}
    said = notes(tmp_path, TOOLS / "inspect.eval", format="inspect")
    assert "Left out entry 3" in said
    assert "comes from refusal, which may measure something other" in said
    named = read(str(TOOLS / "inspect.eval"), format="inspect", scorers="refusal")
    assert named["recorded_correct"].to_list() == [False, False]


def test_a_damaged_sample_does_not_cost_the_archive(read, tmp_path):
    archive = bytearray((TOOLS / "inspect.eval").read_bytes())
    archive[archive.index(b"samples/1_epoch_1.json") + 200] ^= 0xFF
    assert read("run.eval", bytes(archive), format="inspect")["recorded_answer"].to_list() == ["ten"]
    assert "entry 1 of run.eval: samples/1_epoch_1.json is damaged" in notes(tmp_path, "run.eval", format="inspect")


def test_the_harnesss_answer_comes_from_the_first_filter_that_found_one(read):
    examples = read(str(TOOLS / "samples_sums_run.jsonl"), format="lm_eval")
    assert examples.select(*VERDICT, "gold").rows() == [
        ("24", True, ["24"]),
        ("18", True, ["18"]),
        ("8", False, ["15"]),
        ("They have four", None, ["4"]),
    ]


def test_the_harnesss_lists_passages_and_shares(read):
    aliases, passage, truths = (
        read(str(TOOLS / f"samples_{task}_run.jsonl"), format="lm_eval").row(0, named=True)
        for task in ("aliases", "passage", "truths")
    )
    assert aliases["gold"] == ["Lisbon", "Lisboa"]
    assert (passage["context"], passage["gold"]) == ("The ferry runs daily from May to October.", ["B"])
    assert (truths["recorded_answer"], truths["recorded_correct"], truths["gold"]) == ("B", None, ["B", "C"])


def test_a_generation_is_read_without_its_prompt_and_a_choice_is_not(read):
    samples = lines("samples_aliases_run.jsonl") + lines("samples_passage_run.jsonl")
    for sample in samples:
        del sample["arguments"]
    assert read("a.jsonl", samples, format="lm_eval").select(VERDICT).rows() == [("Lisboa", True)]


def test_a_choice_has_no_label_from_a_metric_or_target_that_is_about_something_else(read):
    (sample,) = lines("samples_passage_run.jsonl")
    del sample["acc"]
    greedy = read("a.jsonl", [sample | {"exact_match": 0, "metrics": ["exact_match"]}], format="lm_eval")
    assert greedy.select("recorded_correct", "gold").row(0) == (None, None)
    other_target = read("a.jsonl", [sample | {"acc": 1.0, "target": "0"}], format="lm_eval")
    assert other_target.select("recorded_correct", "gold").row(0) == (True, None)


def test_the_requests_for_mutual_information_are_no_options(read):
    (sample,) = lines("samples_passage_run.jsonl")
    sample["arguments"] |= {f"gen_args_{n}": {"arg_0": "", "arg_1": text} for n, text in ((2, " no"), (3, " yes"))}
    sample["filtered_resps"] += [["-0.1", "False"]] * 2
    assert read("a.jsonl", [sample], format="lm_eval").select("options", *VERDICT).row(0) == (["no", "yes"], "B", True)


def test_promptfoos_verdict_ignores_assertions_of_form_and_of_no_weight(read):
    examples = read(str(TOOLS / "promptfoo.jsonl"), format="promptfoo").sort("recorded_answer")
    assert examples.select(*VERDICT, "gold").rows() == [
        ("Danube", True, ["Danube"]),
        ("It is zinc.", False, None),
        ("Mombasa.", None, None),
    ]
    assert examples.select("question", "context").row(1) == ("Which metal has the symbol Sn?", "Tin is Sn.")


def test_a_default_assertion_of_promptfoos_gives_no_verdict_even_on_one_test(read):
    config = {"defaultTest": {"assert": [{"type": "contains", "value": "."}]}}
    document = {"results": {"results": lines("promptfoo.jsonl")[:1]}, "config": config}
    assert read("a.json", document, format="promptfoo")["recorded_correct"].item()


def test_one_of_promptfoos_providers_is_chosen(read, tmp_path):
    first, second, failed = lines("promptfoo.jsonl")
    results = [first, second | {"provider": {"id": "other"}}, failed | {"failureReason": 2}]
    assert read("a.jsonl", results, format="promptfoo", where={"model": "echo"}).height == 1
    assert "the answers of 2 models: 'echo', 'other'" in notes(tmp_path, "a.jsonl", format="promptfoo")


def test_deepevals_verdict_comes_from_its_metrics_of_correctness(read):
    run = json.loads((TOOLS / "deepeval.json").read_text())
    examples = read("run.json", run, format="deepeval")
    assert examples.select(VERDICT).rows() == [("The Pacific", True), ("Toronto", False)]
    assert "The Arctic is the smallest." in examples["context"][0]
    run["testRunData"]["testCases"][0]["metricsData"] = [
        {"name": "Correctness [GEval]", "success": False, "error": "timed out"},
        {"name": "Json Correctness", "success": False},
    ]
    assert read("run.json", run, format="deepeval")["recorded_correct"].to_list() == [None, False]


@pytest.mark.parametrize("name", ["otel_events.jsonl", "otel_details.jsonl", "otel_openinference.jsonl"])
def test_each_convention_of_spans_gives_only_the_whole_answer(read, name):
    examples = read(str(TOOLS / name), format="otel")
    assert examples.select("question", "context", "recorded_answer").rows() == [
        ("Which river runs through Vienna?", "System: Be brief.", "Danube")
    ]


def pairs(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


@pytest.mark.parametrize(
    ("name", "label", "correct"), [("Correctness", "fail", False), ("Relevance", "pass", None), ("Accuracy", "", None)]
)
@pytest.mark.parametrize("by_span", [True, False])
def test_spans_events_and_evaluations_may_be_in_separate_files(read, tmp_path, name, label, correct, by_span):
    spans, events = lines("otel_details.jsonl")
    result = {
        "gen_ai.evaluation.name": name,
        "gen_ai.evaluation.score.label": label,
        "gen_ai.evaluation.score.value": "1",
    }
    span_id = spans["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["spanId"]
    record = (
        {"spanId": span_id, "attributes": pairs(result)}
        if by_span
        else {"attributes": pairs(result | {"gen_ai.response.id": "reply-Vienna"})}
    )
    for number, export in enumerate([{"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}, spans, events]):
        write(tmp_path / f"logs/{number}.json", export)
    assert read("logs", format="otel").select("example_id", *VERDICT).rows() == [(span_id, "Danube", correct)]


def export(*attributes):
    spans = [{"traceId": "t", "spanId": f"s{n}", "attributes": pairs(each)} for n, each in enumerate(attributes)]
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def exchange(question, answer, **more):
    return {"gen_ai.prompt.0.content": question, "gen_ai.completion.0.content": answer, **more}


def test_an_agents_span_does_not_finish_what_its_model_did_not(read):
    cut_off = exchange("Why?", "Because the", **{"gen_ai.response.finish_reasons": "MAX_TOKENS"})
    entities = '[{"type": "PERSON", "name": "Ada"}]'
    spans = export(exchange("Why?", "Because the"), cut_off, exchange("Who?", entities))
    assert read("a.json", spans, format="otel")["recorded_answer"].to_list() == [entities]


def test_openinferences_evaluations_are_attributes(read):
    result = {"evaluations.0.evaluation.name": "correctness", "evaluations.0.evaluation.label": "correct"}
    assert read("a.json", export(exchange("Who?", "Ada", **result)), format="otel")["recorded_correct"].item()


@pytest.mark.parametrize(
    "bad", ['{"doc_id": 9, "doc": {}}', '{"doc_id": 9, "arguments": 3}', '{"doc_id": 9, "do', "[]"]
)
def test_a_bad_entry_is_named_and_costs_only_itself(tmp_path, bad):
    shutil.copy(TOOLS / "samples_sums_run.jsonl", tmp_path / "a.jsonl")
    with (tmp_path / "a.jsonl").open("a") as file:
        file.write(bad)
    dataset = Dataset(path="a.jsonl", format="lm_eval")
    added = read_dataset(tmp_path, dataset, 0.3)
    assert "Left out entry 9 of a.jsonl: " in added.notes[0]
    night = Rejections(max_share=0.2)
    assert read_dataset(tmp_path, dataset, 0.3, night).examples.height == added.examples.height == 4
    assert night.to_frame().select("file", "row").rows() == [("a.jsonl", 9)]


def test_a_broken_line_of_spans_sets_no_span_aside(read):
    content = "{broken\n" + json.dumps(export(exchange("Who?", "Ada"), exchange("Where?", "Here")))
    assert read("a.jsonl", content, format="otel").height == 2


def test_a_log_with_no_finished_answer_says_why(read):
    with pytest.raises(CalibrantError, match=r"a\.json has no answers .* it has no messages"):
        read("a.json", export({"gen_ai.request.model": "small"}), format="otel")
