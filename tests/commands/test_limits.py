import pytest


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
