import pytest

from tests.agreement import scoring
from tests.agreement.batches import WholeHubProblem
from tests.agreement.browser import UserFailure
from tests.agreement.examples import CONFIGS
from tests.agreement.form import Promise, Variant
from tests.agreement.gate import Answer, GateRun, Verdict, answers_of
from tests.agreement.mutants import combine, unmutated
from tests.agreement.pods import PodMonitor
from tests.agreement.truth import Attempt, Truth, truths_of

IDS = ["lab001", "lab002"]
VALUES = combine([unmutated(CONFIGS["placement"], id) for id in IDS])
SECONDS_LINE = max(VALUES.owners)
T4 = "Tesla T4 (simulated)"
A100 = "NVIDIA A100-SXM4-40GB (simulated)"


@pytest.mark.parametrize(
    ("texts", "gpus", "is_kept"),
    [
        (["2 x T4 GPU"], [T4, T4], True),
        (["2 x T4 GPU"], [T4], False),
        (["1 x A100 GPU"], [A100], True),
        (["1 x A100 GPU"], [T4], False),
        (["1 x A10 GPU"], [A100], False),
        (["1 x A010 GPU"], [A100], True),
        (["1 x A100", "2 x T4 GPU"], [A100], True),
        (["", "GPU workstation"], [T4, T4], True),
        (["", "GPU workstation"], [], False),
        (["CPU only"], [T4], False),
        (["True"], [], True),
    ],
)
def test_what_a_name_promises(texts, gpus, is_kept):
    assert Promise.from_texts(texts).is_kept_by(gpus) is is_kept


def attempt(slug, works=True):
    return Attempt(Variant(slug, slug, {}, Promise(gpu=slug != "cpu")), works, "")


def test_a_mutant_answers_for_its_own_variants_only():
    attempts = [attempt("control"), attempt("a-lab001"), attempt("a-lab001", works=False)]
    truths = truths_of(attempts, IDS)
    # The second has removed its profile, and what is left works.
    assert [truths[id].is_healthy for id in IDS] == [False, True]


def test_a_broken_common_profile_is_blamed_only_on_a_mutant_that_is_alone():
    attempts = [attempt("cpu", works=False), attempt("control"), attempt("a-lab001")]
    assert isinstance(truths_of(attempts, IDS), WholeHubProblem)
    assert not truths_of(attempts, ["lab001"])["lab001"].is_healthy


def test_a_hub_that_offers_no_gpu_is_broken():
    assert not truths_of([attempt("cpu")], ["lab001"])["lab001"].is_healthy


def container(name, **state):
    return {"name": name, "state": state, "restartCount": 0}


UNSCHEDULED = {"type": "PodScheduled", "status": "False", "message": "untolerated taint"}


@pytest.mark.parametrize(
    ("status", "stuck_after"),
    [
        ({"conditions": [UNSCHEDULED]}, 4),
        ({"containerStatuses": [container("side", waiting={"reason": "ErrImagePull"})]}, 2),
        ({"containerStatuses": [container("notebook", terminated={"exitCode": 0})]}, 2),
        ({"containerStatuses": [container("side", terminated={"exitCode": 1})]}, 15),
        ({"initContainerStatuses": [container("first", terminated={"exitCode": 1})]}, 2),
        ({"initContainerStatuses": [container("first", terminated={"exitCode": 0})]}, None),
        ({"containerStatuses": [container("side", waiting={"reason": "PodInitializing"})]}, None),
    ],
)
def test_when_a_pod_counts_as_stuck(status, stuck_after):
    def first_failure():
        now = [0]
        monitor = PodMonitor(lambda: {"status": status}, lambda: now[0])
        for now[0] in range(60):
            try:
                monitor.check()
            except UserFailure:
                return now[0]
        return None

    assert first_failure() == stuck_after


def result(requirement, variant, outcome, place=None):
    findings = [{"id": "cause", "evidence": "", "place": place}] if place else []
    fields = {"message": "", "causes": [], "findings": findings}
    return {"requirement": requirement, "variant": variant, "outcome": outcome, **fields}


def assumption(*variants, accepted=False):
    return {"name": "claim data", "accepted": accepted, "change": "", "variants": list(variants)}


def verdicts(status, *results, assumptions=(), control="passed"):
    report = {"results": [result("DRV-1", "control", control), *results]}
    found = answers_of(GateRun(status, "", {**report, "assumptions": assumptions}), VALUES, IDS)
    return found if isinstance(found, WholeHubProblem) else [found[id].verdict for id in IDS]


def test_a_result_counts_for_the_mutant_whose_variant_or_line_it_names():
    assert verdicts(1, result("SPN-1", "a-lab001,size=large", "failed")) == ["fail", "pass"]
    assert verdicts(75, result("SPN-1", "a-lab002", "inconclusive")) == ["pass", "inconclusive"]
    lint = result("HUB-4", None, "failed", place=f"values.yaml:{SECONDS_LINE}")
    assert verdicts(1, lint, result("FWK-11", "a-lab001", "warned")) == ["pass", "fail"]


def test_only_an_assumption_that_is_not_accepted_makes_its_variants_inconclusive():
    assumptions = [assumption("a-lab001"), assumption("a-lab002", accepted=True)]
    summary = {**result("RUN-8", None, "inconclusive"), "causes": ["assumption-unlisted"]}
    assert verdicts(75, summary, assumptions=assumptions) == ["inconclusive", "pass"]


def test_what_is_no_one_mutants_splits_the_batch():
    own = result("SPN-1", "a-lab001", "failed")
    for found in (
        verdicts(1, own, result("HUB-1", None, "failed")),
        verdicts(1, own, result("HUB-4", None, "failed", place="values.yaml:1")),
        verdicts(1, own, result("SPN-1", "cpu", "failed")),
        verdicts(1, own, assumptions=[assumption()]),
        verdicts(1, own, control="blocked"),
        verdicts(3, own),
        verdicts(1),
    ):
        assert isinstance(found, WholeHubProblem)


def test_a_refusal_names_its_suspect_and_counts_only_for_a_mutant_that_is_alone():
    run = GateRun(4, f"ERROR: values.yaml:{SECONDS_LINE}: wrong", None)
    assert answers_of(run, VALUES, IDS).suspects == {"lab002"}
    assert answers_of(run, VALUES, ["lab002"])["lab002"].verdict is Verdict.FAIL


def score(*pairs):
    mutant = unmutated(CONFIGS["hooks"])
    results = [scoring.Result(mutant, Truth(truth, ""), Answer(gate)) for truth, gate in pairs]
    return scoring.score(results, is_whole_sample=True)


def test_the_counts_come_last_and_any_miss_fails():
    lines, is_met = score(*((truth, gate) for truth in (True, False) for gate in Verdict))
    assert lines[-2:] == ["False passes: 1", "False failures: 3"]
    assert not is_met


def test_inconclusive_on_a_broken_mutant_is_counted_apart_and_is_no_miss():
    lines, is_met = score((True, Verdict.PASS), (False, Verdict.INCONCLUSIVE))
    assert "Broken and inconclusive: 1" in lines
    assert is_met


def test_too_few_healthy_mutants_or_a_crash_miss_the_target():
    assert not score((True, Verdict.PASS), *[(False, Verdict.FAIL)] * 3)[1]
    assert not score((True, Verdict.PASS), (False, Verdict.CRASH))[1]
