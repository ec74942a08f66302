import shutil

import pytest

from dgbench.runs import identity
from tests.support.settings import run_for

pytestmark = pytest.mark.usefixtures("dgbench")

# If one of these changes, users' finished runs all train again. That is right only with a raised revision.
KNOWN_IDS = {
    "erm": "317eee0328dd554e",
    "mixstyle": "5954f247201fe513",
    "dsu": "f0e024599a821b3b",
    "csu": "2d517f8d865cf5d1",
    "conststyle": "ddbd6f2689497a5b",
}


def test_known_ids(small):
    assert {
        method: run_for(*small, f"method={method}", "train.tie_break=earliest").id for method in KNOWN_IDS
    } == KNOWN_IDS


def test_whatever_changes_the_weights_changes_the_id(small):
    changes = """seed=1 train.lr=0.1 train.epochs=4 train.batch_size=4 train.optimizer=sgd train.weight_decay=0
        train.schedule=constant train.schedule_per=epoch augment=none augment.flip=0.1 dataset.image_size=24
        dataset.limit=20 precision=bf16 eval.metric=auroc method.p=1 method.clusters=2 method.selection_alpha=0.1
        method.positions=[1] method.revision=2 sources=a target=b backbone.mean=[0,0,0] eval.oracle=true""".split()  # noqa: SIM905
    assert len({run_for(*small, change).id for change in ["seed=0", *changes]}) == len(changes) + 1


def test_what_does_not_change_the_weights_keeps_the_id(small, tree, tmp_path):
    copy = shutil.copytree(tree, tmp_path / "copy")
    changes = ["method.alpha=0.9", "runs_dir=x", "cache_dir=y", f"dataset.path={copy}", "device=auto", "rerun=true"]
    changes += ["method.positions=[2,1]", "method.strength=1", "dataset.image_size=[32,32]", "sources=[b,A]"]
    assert {run_for(*small, change).id for change in changes} == {run_for(*small).id}


def test_an_option_added_later_is_left_out_at_its_neutral_value(small):
    added = "+method.options.later={default:0,neutral:0}"
    assert run_for(*small, added).id == run_for(*small).id
    assert run_for(*small, added, "+method.later=1").id != run_for(*small).id


def test_a_raised_engine_revision_changes_the_id(small, monkeypatch):
    before = run_for(*small).id
    monkeypatch.setattr(identity, "ENGINE_REVISION", identity.ENGINE_REVISION + 1)
    assert run_for(*small).id != before


def test_a_method_added_inside_the_package_is_hashed_like_any_other(small):
    assert "method_source" in identity.code_version(
        run_for(*small, "method._target_=dgbench.methods.base.Method").settings
    )
    assert "method_source" not in identity.code_version(run_for(*small).settings)


def test_naming_another_class_changes_the_id(small):
    targets = ["base.Method", "base.Batch", "conststyle.ConstStyleMethod", "csu.CSUMethod", "dsu.DSUMethod"]
    assert len({run_for(*small, f"method._target_=dgbench.methods.{each}").id for each in targets}) == len(targets)
