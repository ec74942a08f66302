"""A class for every pixel. Each image is scored at its own size, and at once reduced to its counts."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image, ImageDraw

from dgbench.common.errors import UserError, listing
from dgbench.common.settings import DatasetSettings
from dgbench.data.image_set import ImageSet
from dgbench.data.images import Pixels
from dgbench.data.mask_values import COLOUR, as_text, as_value, channels
from dgbench.data.masks import IGNORED, Masks, example_key, masks_of
from dgbench.data.names import readable
from dgbench.data.table import Domain
from dgbench.runs.record import Metrics
from dgbench.tasks.base import Answers, Facts, Split, Task, mean_over_known

if TYPE_CHECKING:
    from torch import Tensor

    from dgbench.models.network import Backbone, Network

#: An answer has these four rows, with a column for each class. The loss is the same in all of them.
_BOTH, _SAID, _TRUE, _LOSS = range(4)
_OVERLAYS, _OVERLAY_SIDE, _LINE = 4, 288, 16
_TINTS = {"found": (0, 200, 150), "missed": (60, 120, 255), "wrong": (255, 220, 0)}


class Segmentation(Task):
    title = "segmentation"
    label_kind = "mask"
    label_column = "mask"
    label_keys = ("mask_values", "mask_ignore")

    def __init__(self, dice_weight: float) -> None:
        self.dice_weight = dice_weight

    # Labels

    def read_labels(self, domains: Sequence[Domain], settings: DatasetSettings, cache_dir: Path) -> list[Domain]:
        return [replace(each, annotations=masks_of(each, self.cells(each), settings, cache_dir)) for each in domains]

    def classes(self, sources: Sequence[Domain]) -> list[str]:
        return list(_fullest(sources).names)

    def check_domains(self, classes: Sequence[str], domains: Sequence[Domain], split: Split) -> None:
        if len(classes) < 2:
            raise UserError(f"The masks of {listing(each.name for each in domains)} are all background. Check them.")
        palette = self.facts.get("palette") or {}
        for domain in domains:
            own = _masks(domain)
            is_repainted = any(palette.get(str(at), colour) != colour for at, colour in own.survey.palette.items())
            if is_repainted or None in own.places_among(classes):
                values = sorted({*own.numbers, *map(as_value, self.facts["values"])} - {0})
                raise UserError(
                    f"The masks of {domain.name} have {listing(own.names[1:], 10)}"
                    f"{' in other colours' * is_repainted}, but the classes are {listing(classes[1:], 10)}. "
                    f"Save them alike, or name the classes, as in {example_key(values)}."
                )

    def check_images(self, images: ImageSet, description: str) -> None:
        masks = (images.take(np.array([index])).annotations() for index in range(len(images)))
        if not any(((mask > 0) & (mask != IGNORED)).any() for mask in masks):
            raise UserError(
                f"The masks of {description} are all background at this dataset.image_size, so they cannot tell a "
                "model from one that finds nothing. Raise it, add images, or choose them in a column split."
            )

    def facts_of_sources(self, sources: Sequence[Domain]) -> Facts:
        """How masks are written: each class as the first of its values that a source has."""
        values: dict[int, int] = {}
        classes = self.classes(sources)
        for masks in (_fullest(sources), *map(_masks, sources)):
            values = {number: value for value, number in reversed(masks.among(classes).numbers.items())} | values
        return {
            "classes": classes,
            "values": [as_text(values.get(number, 0)) for number in range(len(classes))],
            "palette": {str(place): colour for place, colour in _fullest(sources).survey.palette.items()},
        }

    # Head and loss

    def network(
        self, name: str, backbone: "Backbone", image_size: tuple[int, int], outputs: int, head: str
    ) -> "Network":
        from dgbench.models.unet import UNet

        if head != "linear":
            raise UserError(f"backbone.head={head} is not for segmentation, which has a U-Net's decoder. Leave it out.")
        return UNet(name, backbone, image_size, outputs)

    def image_losses(
        self, logits: "Tensor", labels: "Tensor", class_weights: "Tensor | None", smoothing: float
    ) -> "Tensor":
        """Cross-entropy, and one minus a soft Dice, without which a small class is long taken for background."""
        import torch

        known, logs = labels != IGNORED, logits.float().log_softmax(1)
        true = labels[:, None] == torch.arange(logs.shape[1], device=logs.device).view(-1, 1, 1)
        losses = -(logs * (true * (1 - smoothing) + smoothing / logs.shape[1])).sum(1)
        said, true = logs[:, 1:].exp() * known[:, None], true[:, 1:]
        areas = true.sum((2, 3))
        dice = (2 * (said * true).sum((2, 3)) + 1) / (said.sum((2, 3)) + areas + 1)
        # Counting the images that lack a class would reward never naming it, and training can get stuck there.
        return mean_over_known(losses, known) + self.dice_weight * ((1 - dice) * (areas > 0)).mean(1)

    # Metrics

    def reduced(self, outputs: "Tensor", images: ImageSet) -> "Tensor":
        import torch

        classes, answers = outputs.shape[1], []
        for index, logits in enumerate(outputs.cpu()):
            true = _true_mask(images, index)
            pairs = true.astype(np.int32) * classes + _likeliest(logits, true.shape)
            counts = np.bincount(pairs[true != IGNORED], minlength=classes**2).reshape(classes, classes)
            labels = torch.from_numpy(self.training_labels(images, np.array([index])))
            loss = float(self.image_losses(logits[None], labels, None, 0))
            answers.append([counts.diagonal(), counts.sum(0), counts.sum(1), np.full(classes, loss)])
        return torch.from_numpy(np.array(answers, np.float32))

    def metrics(self, answers: Answers, images: ImageSet, names: Iterable[str] | None = None) -> Metrics:
        """Each class's mean over the images, and the mean of those."""
        foreground, means, by_class = self.facts["classes"][1:], Metrics(), Metrics()
        for name in names or ("dice", "iou"):
            scores = [_mean(own) for own in _overlaps(answers, name).T]
            means[name] = _mean(np.array(scores, float))
            by_class |= {f"{name}/{each}": score for each, score in zip(foreground, scores, strict=True)}
        if names:
            return means
        means["both_empty"] = 100 * float(np.isnan(_overlaps(answers, "dice")).mean())
        return means | by_class if len(foreground) > 1 else means

    def loss(self, answers: Answers, images: ImageSet) -> float:
        return float(answers[:, _LOSS].mean())

    def trivial_score(self, images: ImageSet) -> tuple[float, str]:
        return 0, "finding nothing"

    # Predictions

    def stored_labels(self, images: ImageSet) -> dict[str, np.ndarray]:
        return {}

    def stored_predictions(self, answers: Answers, images: ImageSet) -> dict[str, np.ndarray]:
        return {"dice": _overlaps(answers, "dice"), "iou": _overlaps(answers, "iou")}

    def verdict(self, answer: Answers, label: Any, names: Sequence[str]) -> dict[str, str]:
        return {
            f"{metric}({name})": "" if np.isnan(score) else f"{score:.6g}"
            for metric in ("dice", "iou")
            for name, score in zip(names[1:], _overlaps(answer[None], metric)[0], strict=True)
        }

    def picture(self, output: Answers, size: tuple[int, int]) -> Image.Image:
        import torch

        classes = _likeliest(torch.from_numpy(output), size[::-1])
        values, palette = np.array([*map(as_value, self.facts["values"])]), self.facts["palette"]
        if values.max() >= COLOUR:
            return Image.fromarray(channels(values).astype(np.uint8)[classes])
        mask = Image.fromarray(values.astype(np.uint8 if values.max() < 256 else np.uint16)[classes])
        if palette:
            mask.putpalette(channels([palette.get(str(place), 0) for place in range(256)]).ravel().tolist())
        return mask

    def illustration(self, answers: Answers, images: ImageSet, ask: Callable[[ImageSet], Answers]) -> Image.Image:
        """The images with the lowest Dice, worst first."""
        import torch

        dice = np.array([_mean(own) for own in _overlaps(answers, "dice")], float)
        order = np.argsort(dice, kind="stable")[:_OVERLAYS]
        worst = images.take(order)
        sheet = Image.new("RGB", (_OVERLAYS * (_OVERLAY_SIDE + 4), _OVERLAY_SIDE + 2 * _LINE + 8), "white")
        pen = ImageDraw.Draw(sheet)
        for index, (logits, name, score) in enumerate(zip(ask(worst), worst.names(), dice[order], strict=True)):
            true, left = _true_mask(worst, index), index * (_OVERLAY_SIDE + 4)
            photo = worst.members[worst.domains[index]].images.open(worst.rows[index])
            sheet.paste(_overlay(photo, true, _likeliest(torch.from_numpy(logits), true.shape)), (left, _LINE))
            text = "Both empty" if np.isnan(score) else f"Dice {score:.1f}"
            pen.text((left, 0), f"{text}: {readable(name)[-30:]}", "black", font_size=12)
        for place, (word, tint) in enumerate(_TINTS.items()):
            left, top = 90 * place, sheet.height - _LINE
            pen.rectangle((left, top + 2, left + 11, top + 13), tint)
            pen.text((left + 16, top), word, "black", font_size=12)
        return sheet

    def exported(self, classes: Sequence[str]) -> dict[str, Any]:
        values = [text if text.startswith("#") else int(text) for text in self.facts["values"]]
        return {"classes": list(classes), "mask_values": values}


def _masks(domain: Domain) -> Masks:
    assert isinstance(domain.annotations, Masks)
    return domain.annotations


def _fullest(sources: Sequence[Domain]) -> Masks:
    """Those with the most classes, of which every other domain's must be a part."""
    return max(map(_masks, sources), key=lambda masks: (len(masks.names), not masks.survey.is_smeared))


def _true_mask(images: ImageSet, index: int) -> Pixels:
    return _masks(images.members[images.domains[index]]).at_own_size(images.rows[index])


def _likeliest(logits: "Tensor", size: Sequence[int]) -> Pixels:
    """Each pixel's class at that height and width. The logits are resized one by one, to keep the memory low."""
    import torch

    best, classes = torch.full(tuple(size), -torch.inf), torch.zeros(tuple(size), dtype=torch.uint8)
    for number, own in enumerate(logits):
        own = torch.nn.functional.interpolate(own[None, None], tuple(size), mode="bilinear")[0, 0]
        classes.masked_fill_(own > best, number)
        best = torch.maximum(best, own)
    return classes.numpy()


def _overlaps(answers: Answers, name: str) -> np.ndarray:
    """Images × foreground classes, in percent. NaN where a class is neither there nor predicted."""
    both, said, true = (answers[:, row, 1:].astype(float) for row in (_BOTH, _SAID, _TRUE))
    with np.errstate(invalid="ignore"):
        return 100 * (2 * both / (said + true) if name == "dice" else both / (said + true - both))


def _mean(scores: np.ndarray) -> float | None:
    return None if np.isnan(scores).all() else float(np.nanmean(scores))


def _overlay(photo: Image.Image, true: Pixels, said: Pixels) -> Image.Image:
    pixels, known = np.array(photo.convert("L").convert("RGB")), true != IGNORED
    pixels[(said == true) & (true > 0)] = _TINTS["found"]
    pixels[known & (said == 0) & (true > 0)] = _TINTS["missed"]
    pixels[known & (said > 0) & (said != true)] = _TINTS["wrong"]
    scale = _OVERLAY_SIDE / max(photo.size)
    size = max(1, round(photo.width * scale)), max(1, round(photo.height * scale))
    return Image.fromarray(pixels).resize(size, Image.Resampling.BOX)
