import pytest

from tests.support.reports import markdown


@pytest.mark.parametrize(("tie_break", "chosen"), [("loss", 0.2), ("earliest", 0.1)])
def test_a_tie_among_trials_is_broken_as_one_among_epochs_is(dgbench, add, tie_break, chosen):
    for rate, loss in ((0.1, 0.5), (0.2, 0.01), (0.3, 0.2)):
        history = [{"epoch": 1, "step": 7, "train_loss": 1, "lr": rate, "val_accuracy": 100, "val_loss": loss}]
        settings = {"config__train__lr": rate, "config__train__tie_break": tie_break}
        add("c", 50, history=history, scores__source_val__step=7, scores__source_val__epoch=1, **settings)
    assert f"lr={chosen} by source validation" in markdown(dgbench, "choose=train.lr")


def test_an_earlier_run_that_auroc_selected_does_not_share_its_cell_with_its_repeat(dgbench, add):
    add("c", 61.5, config__eval__metric="auroc")
    add("c", 72.5, config__eval__metric="auroc", config__train__tie_break="earliest", run_id="0" * 16)
    table = markdown(dgbench, "metric=accuracy")
    assert ("61.5" in table, "72.5" in table, "code.auroc=of_probabilities" in table) == (True, True, True)
