import itertools
import re
from itertools import combinations

import numpy as np
from sklearn.datasets import load_digits

from dgbench.data.readers import demo, lighting
from dgbench.data.table import Request


def test_no_digit_or_font_serves_two_domains():
    labels = load_digits().target
    chalk, photo = demo.handwritten_rows(labels)
    assert len({*chalk, *photo}) == len(chalk) + len(photo)
    assert list(labels[chalk]) == list(labels[photo]) == list(np.repeat(range(10), demo.PER_CLASS))
    assert set(demo.SERIF_FONTS).isdisjoint(demo.SANS_FONTS)


def test_the_four_domains_differ_in_style(tmp_path):
    domains = demo.read(Request("demo", None, tmp_path, tmp_path)).domains
    assert [len(domain.labels) for domain in domains] == [600] * 4
    pixels = [domain.images.pixels for domain in domains]
    styles = [np.concatenate([each.mean((0, 1, 2)), each.std((1, 2)).mean(0)]) for each in pixels]
    assert min(np.linalg.norm(one - other) for one, other in combinations(styles, 2)) > 15


def test_the_lighting_domains_differ_in_each_channels_mean_and_deviation_alone(tmp_path):
    domains = lighting.read(Request("lighting", None, tmp_path, tmp_path)).domains
    pixels = [domain.images.pixels.astype(float) for domain in domains]
    colours = np.array([each.mean((0, 1, 2)) for each in pixels])
    assert min(np.abs(a - b).max() for a, b in itertools.combinations(colours, 2)) > 20
    unstyled = [(each - each.mean((1, 2), keepdims=True)) / each.std((1, 2), keepdims=True) for each in pixels]
    mean_shapes = [each.reshape(10, -1, *each.shape[1:]).mean(1).ravel() for each in unstyled]
    assert np.corrcoef(mean_shapes).min() > 0.85


def test_the_demo_ends_in_a_page_with_domains_table_curves_and_styles(dgbench, tmp_path):
    dgbench.ok("reproduce", "experiment=demo", "budget=smoke", "seeds=[0]", "methods=[erm,conststyle]", "target=fog")
    page = (tmp_path / "runs/experiments/demo/smoke/index.html").read_text()
    assert re.findall("<h2>(.*?)[<:]", page) == ["The domains", "Lighting", "Learning curves", "Styles"]
