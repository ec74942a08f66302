import pytest
import torch

MISTAKES = [
    ("train.epoch=3", "Did you mean train.epochs?"),
    ("epochs=3", "Did you mean train.epochs?"),
    ("+train.epoch=3", "Did you mean epochs?"),
    ("+sede=3", "Did you mean seed?"),
    ("metod=csu", "Did you mean method?"),
    ("method=constyle", "Did you mean conststyle?"),
    ("dataset=pasc", "Did you mean pacs?"),
    ("backbone=resnet81", "Did you mean resnet18"),
    ("backbone=resnet81.a1_in1k", "Unknown backbone resnet81"),
    ("method.alfa=0.5", "Did you mean alpha?"),
    ("+method.alfa=0.5", "Did you mean alpha?"),
    ("method=dsu method.alpha=0.5", "method.alpha is not an option of dsu"),
    ("method.alpha=1.5", "less than or equal to 1"),
    ("method=csu method.alpha=0", "greater than 0"),
    ("method.clusters=0", "method.clusters=0 is not allowed"),
    ("method.variant=gm", "'gmm'"),
    ("method.positions=[1,1]", "twice"),
    ("method.positions=[6]", "0 (conv), 1 (act), 2 (stage1)"),
    ("method.positions=[layer9]", "stage1, stage2"),
    ("method.positions=[flatten]", "does not suit tiny_cnn"),
    ("train.epochs=1", "Set train.epochs=2"),
    ("train.epochs=0", "train.epochs=0 is not allowed"),
    ("train.epochs=2.5", "train.epochs=2.5 is not allowed"),
    ("train.lr=fast", "train.lr=fast is not allowed"),
    ("train.lr=nan", "train.lr=nan is not allowed"),
    ("train=3", "train holds several keys"),
    ("train.batch_size=1 dataset.image_size=8 method=erm", "Raise train.batch_size"),
    ("dataset.image_size=100000", "dataset.image_size=100000 is not allowed"),
    ("+dataset.corruptions=auto", "dataset.corruptions is not an option of folder"),
    ("dataset=digit5 dataset.form=jpeg", "'mat'"),
    ("dataset=digit5 dataset.from=mat", "Did you mean dataset.form?"),
    ("train.class_weights={bras:2}", "Did you mean bars?"),
    ("precision=fp8", "'fp32' or 'bf16'"),
    ("device=tpu", "device=tpu is not allowed"),
    ("seed=0,1", "Add -m"),
    ("-m seed=range(3,3)", "names no value"),
    ("-m method=glob(zz*)", "fits no file"),
    ("-m hydra/launcher=submitit_local", "joblib or submitit_slurm"),
    ("+hydra.job.env_set.A=1", "in the shell"),
    ("train.epochs=${seed}", "Give the value itself"),
    ("--config-name other", "Write KEY=VALUE"),
    ("--cfg hydra -p hydra.lancher", "nothing under hydra.lancher"),
    ("csu", "Write KEY=VALUE"),
    ("target=cc", "Did you mean c?"),
    ("target=[a,b,c]", "none to train on"),
    ("sources=[a,c]", "both a source and a target"),
    ("target=all holdout=3", "holdout=3 is too many"),
    ("holdout=2", "only applies with target=all"),
    ("method=mixstyle method.mix=crossdomain sources=a", "needs 2 source domains"),
    ("backbone.weights=absent.pth", "no such file"),
    ("backbone.weights=a1_in1k", "tiny_cnn has no pretrained weights"),
    ("runs_dir=images/a/bars/00.bmp/runs", "Set runs_dir= to a writable folder"),
    ("-m method.positions=[1],[9]", "has no position 9"),
]


@pytest.mark.parametrize(("arguments", "hint"), MISTAKES, ids=[arguments for arguments, _ in MISTAKES])
def test_a_mistake_gives_one_message_with_a_hint_before_any_training(dgbench, small, arguments, hint):
    assert hint in dgbench.refused("train", *small, *arguments.split())


def test_an_absent_device_is_refused(dgbench, small):
    assert "Choose from: auto" in dgbench.refused("train", *small, f"device=cuda:{torch.cuda.device_count()}")


def test_an_unknown_command_is_refused_with_a_hint(dgbench):
    assert "Did you mean train?" in dgbench("trian").code


def test_no_other_command_works_on_when_it_is_asked_for_its_config(dgbench, small):
    assert "`dgbench train` takes --cfg" in dgbench.refused("merge", *small, "seed=0,1", "--cfg", "job")


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "--hydra-help"], ["train", "--help"], ["report", "--help"]]
)
def test_help(dgbench, arguments):
    assert "dgbench" in dgbench.ok(*arguments).out


@pytest.mark.parametrize(
    "command",
    [
        "train -m method=erm seed=range(0,100000000)",
        "train -m method=erm seed=range(0,200) train.epochs=range(1,200)",
        "reproduce experiment=demo seed=range(0,100000000)",
        "reproduce experiment=demo train.epochs=range(1,200) train.batch_size=range(2,200)",
        "reproduce experiment=domainbed_pacs draws=100000000 dry_run=true",
        "reproduce experiment=conststyle_vs_csu trials=100000000 dry_run=true",
        "report seed=range(0,100000000)",
    ],
)
def test_a_sweep_past_the_limit_is_refused_before_it_is_made(dgbench, command):
    assert "more than 20,000 combinations" in dgbench.refused(*command.split())
