from itertools import combinations

import numpy as np
from sklearn.datasets import load_digits

from dgbench.data.readers import demo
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
