from tests.support.trees import write_tree


def test_too_many_combinations_are_refused_before_they_are_listed(dgbench, small, tmp_path):
    many = write_tree(tmp_path / "many", domains=[f"site{number}" for number in range(60)], count=2)
    message = dgbench.refused("train", *small, f"dataset.path={many}", "target=all", "holdout=30")
    assert "more than 1,000 held-out sets" in message


def test_one_domain_trains_only_if_none_is_held_out(dgbench, small):
    one = [*small, "method=erm", "dataset.domains=[a]", "train.epochs=1"]
    for target in ("all", "a"):
        assert "Set target=none" in dgbench.refused("train", *one, f"target={target}")
    dgbench.train(*one, "target=none")
    assert dgbench.record()["sources"] == ["a"]
