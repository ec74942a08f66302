"""Random images in CIFAR's and CIFAR-C's official files."""

import pickle

import numpy as np


def images(count, seed):
    return np.random.default_rng(seed).integers(0, 256, (count, 32, 32, 3), np.uint8)


def write_official(root, classes, corruptions):
    """Three training images and one test image per class. Returns them all by folder, as Dassl extracts them."""
    sets = {
        "train": (images(3 * classes, 0), np.arange(3 * classes) * 7 % classes),
        "test": (images(classes, 1), np.arange(classes)),
    }
    clean = root / ("cifar-10-batches-py" if classes == 10 else "cifar-100-python")
    clean.mkdir(parents=True)
    for split, (pixels, labels) in sets.items():
        names = (
            {"train": [f"data_batch_{n}" for n in range(1, 6)], "test": ["test_batch"]}[split]
            if classes == 10
            else [split]
        )
        for name, rows in zip(names, np.array_split(np.arange(len(labels)), len(names)), strict=True):
            batch = {b"data": pixels[rows].transpose(0, 3, 1, 2).reshape(len(rows), -1)}
            batch[b"labels" if classes == 10 else b"fine_labels"] = labels[rows].tolist()
            # With the module name that the published files have.
            (clean / name).write_bytes(pickle.dumps(batch, protocol=2).replace(b"numpy._core", b"numpy.core"))
    folders = {f"cifar{classes}/{split}": each for split, each in sets.items()}
    (root / f"CIFAR-{classes}-C").mkdir()
    np.save(root / f"CIFAR-{classes}-C/labels.npy", np.tile(np.arange(classes, dtype=np.uint8), 5))
    for seed, name in enumerate(corruptions, start=2):
        pixels = images(5 * classes, seed)
        np.save(root / f"CIFAR-{classes}-C/{name}.npy", pixels)
        folders |= {
            f"cifar{classes}_c/{name}/{s}": (part, np.arange(classes)) for s, part in enumerate(np.split(pixels, 5), 1)
        }
    return folders
