import torch


def test_failed_eigendecompositions_are_counted_in_the_record(dgbench, small, monkeypatch):
    def fail(matrices):
        raise torch.linalg.LinAlgError("did not converge")

    monkeypatch.setattr(torch.linalg, "eigh", fail)
    result = dgbench.train(*small, "method=csu", "method.p=1")
    layers, steps, epochs = 2, 6, 3
    assert dgbench.record()["diagnostics"] == {"failed_eigendecompositions": layers * steps * epochs}
    assert "eigendecomposition failed" in result.err
