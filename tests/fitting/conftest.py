import shutil
from types import SimpleNamespace

import pytest

from dgbench import api
from tests.support.clip import SIDE, write_tiny_clip
from tests.support.trees import write_tree

#: Stand-ins for the real candidates, which take seconds and no download.
CANDIDATES = f"""
candidates:
  - name: weak CNN
    keys: {{recipe: demo, method: erm, train.epochs: 1, train.steps_per_epoch: 1}}
    gflops: 0.004
    core: true
  - name: zero-shot
    keys: {{recipe: zero_shot, backbone: tiny_clip, dataset.image_size: {SIDE}}}
    gflops: 0.004
    weights: tiny
  - name: anchored <probe>
    keys: {{recipe: anchored_probe, backbone: tiny_clip, dataset.image_size: {SIDE}, train.balance: domain}}
    gflops: 0.004
    weights: tiny
  - name: far too dear
    keys: {{recipe: demo, method: erm}}
    gflops: 1000000
weights:
  tiny: {{data: nothing at all, terms: Only for tests., source: "https://example.org", restricted: true}}
"""


@pytest.fixture(scope="package")
def config_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("configs")
    write_tiny_clip(folder)
    (folder / "fit.yaml").write_text(CANDIDATES)
    return folder


@pytest.fixture(scope="package")
def fitted(tmp_path_factory, config_dir):
    """Its folder was moved, and its runs, its cache and the pretrained weights are gone."""
    root = tmp_path_factory.mktemp("fitted")
    images = write_tree(root / "images", domains=("a", "b", "c", "new"), count=14)
    new_site = shutil.move(images / "new", root / "new_site")
    own = shutil.copytree(config_dir, root / "configs")
    file = own / "backbone/tiny_clip.yaml"
    file.write_text(file.read_text().replace(str(config_dir), str(own)))
    places = {"cache_dir": root / "cache", "runs_dir": root / "runs"}
    record = api.fit(images, output=root / "made", config_dir=own, **places)
    for gone in (own, *places.values()):
        shutil.rmtree(gone)
    return SimpleNamespace(
        record=record, folder=(root / "made").rename(root / "moved"), new_site=new_site, images=images
    )


@pytest.fixture
def quickly(config_dir, monkeypatch):
    """Arguments for a fit. Exporting takes most of its time, and `fitted` covers that."""
    monkeypatch.setattr("dgbench.fitting.shipping.write_onnx", lambda model, rule, file: file.touch())
    return ["fit", "--config-dir", config_dir]
