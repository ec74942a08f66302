import pytest
import torch
from safetensors.torch import load_file

from dgbench import load
from dgbench.training.merging import diwa, wise
from tests.support.reports import lines, markdown

HEAD = "network.head.weight"


@pytest.fixture
def tuned(pretrained):
    return [*pretrained, "recipe=finetune_vit", "train.epochs=2", "train.batch_size=16"]


def closeness_to(best):
    return lambda weights: (100, -abs(weights.item() - best))


def test_diwa_goes_from_the_best_and_skips_a_member_that_does_harm():
    members = [lambda value=value: torch.tensor([value]) for value in (9.0, -2.0, 1.0, 1.5)]
    average, count = diwa(members, closeness_to(0))
    assert (average.item(), count) == (-0.5, 2)


def test_wise_takes_the_best_blend_and_the_even_one_in_a_tie():
    ends = torch.tensor([0.0]), torch.tensor([10.0])
    assert wise(*ends, closeness_to(2.9)) == (3, 0.3)
    assert wise(*ends, lambda _: (100,))[1] == 0.5


def test_a_uniform_average_is_an_ordinary_run(dgbench, tuned):
    command = ["merge", "how=uniform", *tuned, "method=erm", "train.lr=0.001,0.003"]
    dgbench.ok(*command)
    heads = {each["run_id"]: load(each["run_id"]).method.network.head.weight for each in dgbench.records()}
    (merged,) = (each for each in dgbench.records() if "merge" in each["config"])
    torch.testing.assert_close(heads[merged["run_id"]], sum(heads[run] for run in merged["provenance"]["members"]) / 2)
    assert "merge=uniform train.lr=\\[0.001,0.003\\]" in markdown(dgbench)
    assert dgbench.ok(*command).err.count("already done") == 2  # the members' line, and their average's
    assert "done" in dgbench.ok("runs").out


def test_merges_of_other_members_have_rows_of_their_own_and_seeds_share_one(dgbench, tuned):
    def merged_cells():
        return sorted(line["n"] for line in lines(dgbench) if line["merge"] and line["mean"])

    command = ["merge", "how=uniform", *tuned, "method=erm", "train.epochs=1"]
    for rates in ("0.001,0.003", "0.001,0.002,0.003"):
        dgbench.ok(*command, f"train.lr={rates}")
    assert merged_cells() == ["1", "1"]
    dgbench.ok(*command, "train.lr=0.003,0.001", "seed=0,1")
    dgbench.ok(*command, "train.lr=0.001,0.002")
    assert merged_cells() == ["1", "1", "2"]


@pytest.mark.parametrize(("how", "rates"), [("diwa", "0.001,0.003"), ("wise", "0.003")])
def test_conststyle_fits_its_style_to_the_average_and_the_target_decides_nothing(dgbench, tuned, tree, how, rates):
    command = ["merge", f"how={how}", *tuned, "method=conststyle", f"train.lr={rates}"]

    def merged_weights(runs):
        dgbench.ok(*command, f"runs_dir={runs}")
        (run,) = (each["run_id"] for each in dgbench.records(runs) if "merge" in each["config"])
        return load_file(next(dgbench.folder.glob(f"{runs}/*/*{run}/last.safetensors")))

    first = merged_weights("first")
    assert all(first[name] for name in first if name.endswith("has_unified"))
    for old, new in (("bars", "swap"), ("rows", "bars"), ("swap", "rows")):
        (tree / "c" / old).rename(tree / "c" / new)
    torch.testing.assert_close(merged_weights("second"), first, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("train.backbone_lr_scale=0,1", "several runs of one seed and network"),
        ("seed=0,1", "several runs of one seed"),
        ("how=wise train.probe_first=false", "Set train.probe_first=true"),
        ("how=wise train.lora_rank=2", "not probes or LoRA"),
        ("how=soup", "diwa"),
    ],
)
def test_mistakes_are_told_before_training(dgbench, tuned, words, cure):
    assert cure in dgbench.refused("merge", *tuned, "method=erm", *words.split())
