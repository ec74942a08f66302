"""Segmentation: masks as programs save them, their way through augmentation, and what they score."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageDraw
from sklearn import metrics

from dgbench import UserError, api
from dgbench.common.settings import AugmentSettings
from dgbench.config.composer import Composer
from dgbench.data.augment import augment
from dgbench.data.masks import IGNORED
from dgbench.tasks.segmentation import Segmentation
from dgbench.training.assembly import Assembly
from dgbench.training.plan import Planner
from tests.support.shapes import quick, write_shapes

SIZE = (96, 64)
RED, GREEN = (255, 0, 0), (0, 200, 0)


def drawn(index, scale=1, small=True):
    """Class 1 is a disc, and class 2 a square on 0.8% of the mask."""
    mask = Image.new("L", (SIZE[0] * scale, SIZE[1] * scale))
    pen = ImageDraw.Draw(mask)
    pen.circle(((30 + 3 * index) * scale, 30 * scale), 20 * scale, 1)
    if small:
        pen.rectangle((82 * scale, 50 * scale, 89 * scale - 1, 57 * scale - 1), 2)
    return np.asarray(mask)


def in_values(classes, values, kind=np.uint8):
    return Image.fromarray(np.array(values, kind)[classes])


def with_palette(classes, colours):
    image = Image.fromarray(classes.astype(np.uint8))
    image.putpalette([value for colour in colours for value in colour])
    return image


def write(root, mask_of, suffix="png", domains="abc", photo_of=None, **saving):
    for place, domain in enumerate(domains):
        for kind in ("images", "masks"):
            (root / domain / kind).mkdir(parents=True, exist_ok=True)
        for index in range(4):
            noise = np.random.RandomState([ord(domain), index]).randint(255, size=(*SIZE[::-1], 3), dtype=np.uint8)
            photo, how = photo_of(index, place) if photo_of else (Image.fromarray(noise), {})
            photo.save(root / domain / "images" / f"{index}.png", **how)
            mask_of(index).save(root / domain / "masks" / f"{index}.{suffix}", **saving)
    return root


def planned(root, **keys):
    usual = {"task": "segmentation", "dataset": "folder", "dataset.path": str(root), "target": "c", "method": "erm"}
    small = {"backbone": "tiny_cnn", "dataset.image_size": [32, 48], "cache_dir": str(root.parent / "cache")}
    return Planner().runs(Composer().settings(usual | small | keys))[0]


def read(run, domain="a"):
    masks = run.data.domains[domain].annotations.among(run.classes)
    return np.stack([masks.at_own_size(row) for row in range(4)])


TWO_CLASSES = {
    "ids": lambda classes: in_values(classes, [0, 1, 2]),
    "grey levels": lambda classes: in_values(classes, [0, 128, 255]),
    "16 bits": lambda classes: in_values(classes, [0, 300, 40000], np.uint16),
    "palette": lambda classes: with_palette(classes, [(0, 0, 0), RED, GREEN]),
    "colours": lambda classes: in_values(classes, [(0, 0, 0), GREEN, RED]),
    "transparent": lambda classes: in_values(classes, [(255, 255, 255, 0), (*GREEN, 90), (*RED, 90)]),
}
ONE_CLASS = {
    "0 and 1": lambda classes: in_values(classes, [0, 1, 1]),
    "0 and 255": lambda classes: in_values(classes, [0, 255, 255]),
    "1 bit": lambda classes: Image.fromarray(classes > 0),
    "white as RGB": lambda classes: in_values(classes, [(0, 0, 0), (255,) * 3, (255,) * 3]),
    "black on nothing": lambda classes: in_values(classes, [(0, 0), (0, 255), (0, 255)]),
}


@pytest.mark.parametrize("form", [*TWO_CLASSES, *ONE_CLASS])
def test_every_form_gives_its_classes_and_predictions_have_that_form(tmp_path, form):
    save = (TWO_CLASSES | ONE_CLASS)[form]
    run = planned(write(tmp_path / "set", lambda index: save(drawn(index))))
    expected = np.stack([drawn(index) for index in range(4)]).clip(max=len(run.classes) - 1)
    assert len(run.classes) == (3 if form in TWO_CLASSES else 2)
    assert np.array_equal(read(run), expected)
    picture = run.task.picture(np.eye(len(run.classes), dtype=np.float32)[:, expected[0]], SIZE)
    if form in ("ids", "grey levels", "16 bits", "palette", "colours", "0 and 1", "0 and 255"):
        assert np.array_equal(picture, save(drawn(0)))
        assert np.array_equal(picture.convert("RGB"), save(drawn(0)).convert("RGB"))


def test_palettes_that_differ_between_files_are_read_by_colour(tmp_path):
    def mask_of(index):
        colours = [(0, 0, 0), GREEN, RED] if index % 2 else [(0, 0, 0), RED, GREEN]
        return with_palette(drawn(index) if index % 2 else np.array([0, 2, 1])[drawn(index)], colours)

    assert np.array_equal(read(planned(write(tmp_path / "set", mask_of))), [drawn(index) for index in range(4)])


def test_one_palette_holds_for_files_that_use_only_its_greys(tmp_path):
    def mask_of(index):
        return with_palette(drawn(index) * (drawn(index) > index % 2), [(0, 0, 0), RED, (255, 255, 255)])

    assert planned(write(tmp_path / "set", mask_of)).classes == ["background", "1", "2"]


def test_a_transparent_entry_of_a_palette_is_background(tmp_path):
    root = write(
        tmp_path / "set", lambda index: with_palette(drawn(index) == 0, [RED, (255, 255, 255)]), transparency=1
    )
    assert np.array_equal(read(planned(root))[0], drawn(0) > 0)


def test_a_white_background_is_not_learnt_as_the_object(tmp_path):
    root = write(tmp_path / "set", lambda index: in_values(drawn(index), [255, 0, 0]))
    with pytest.raises(UserError, match="background:255,object:0"):
        planned(root)
    run = planned(root, **{"dataset.mask_values": {"background": 255, "object": 0}})
    assert np.array_equal(read(run)[0], drawn(0) > 0)
    assert run.task.exported(run.classes)["mask_values"] == [255, 0]


@pytest.mark.parametrize("values", [[0, 255, 128], [(0, 0, 0), RED, GREEN]], ids=["grey", "colour"])
@pytest.mark.parametrize("cause", ["jpeg", "jpeg saved as png", "resizing"])
def test_strays_go_and_a_rarer_true_class_stays(tmp_path, values, cause):
    def mask_of(index):
        if cause == "resizing":
            return in_values(drawn(index, 4), values).resize(SIZE, Image.Resampling.BOX)
        in_values(drawn(index), values).save(tmp_path / "lossy.jpg", quality=75)
        return in_values(drawn(index), values) if cause == "jpeg" else Image.open(tmp_path / "lossy.jpg")

    run = planned(write(tmp_path / "set", mask_of, "jpg" if cause == "jpeg" else "png"))
    found, true = np.array([0, 2, 1])[read(run)], np.stack([drawn(index) for index in range(4)])
    assert len(run.classes) == 3
    assert np.mean(found == true) > 0.985
    assert np.mean(found[true == 2] == 2) > 0.8
    assert not (found[:, :, :75] == 2).any()  # the disc's edge passes through that grey
    assert "stray values" in run.data.cautions[0]


@pytest.mark.parametrize("values", [[0, 1, 1], [(0, 0, 0), RED, GREEN]], ids=["small ids", "a thin colour"])
def test_what_jpeg_leaves_in_doubt_is_refused(tmp_path, values):
    classes = drawn(0, small=False).copy()
    classes[5:60, 80:82] = 2
    with pytest.raises(UserError, match="Save them again as PNG"):
        planned(write(tmp_path / "set", lambda _: in_values(classes, values), "jpg"))


def write_one_smeared(root, classes, values, cause):
    """All masks are exact, but for the first of domain a."""
    write(root, lambda _: in_values(classes, values))
    mask, path = in_values(classes, values), root / "a/masks/0.png"
    if cause == "jpeg":
        path.unlink()
        mask.save(path.with_suffix(".jpg"))
    else:
        mask.resize((131, 89), Image.Resampling.BILINEAR).resize(SIZE, Image.Resampling.BILINEAR).save(path)
    return root


def with_thin_class(is_outline=False):
    """Class 1 is a line beside the disc or its outline, and class 2 the disc."""
    classes = 2 * drawn(0, small=False)
    if is_outline:
        classes[(classes == 0) & (np.roll(classes, 1, 1) == 2)] = 1
    else:
        classes[5:60, 80] = 1
    return classes


@pytest.mark.parametrize("cause", ["jpeg", "resizing"])
@pytest.mark.parametrize(
    ("values", "is_outline", "listed"),
    [
        ([0, 128, 255], False, None),
        ([(0, 0, 0), GREEN, RED], False, None),
        ([0, 128, 255], True, {"edge": 128, "disc": 255}),
        ([0, 245, 255], False, {"2": 245, "1": 255}),
    ],
    ids=["grey line", "coloured line", "outline", "close values"],
)
def test_exact_masks_keep_a_thin_class_beside_a_smeared_one(tmp_path, values, is_outline, listed, cause):
    classes = with_thin_class(is_outline)
    root = write_one_smeared(tmp_path / "set", classes, values, cause)
    run = planned(root, **{"dataset.mask_values": listed} if listed else {})
    assert (read(run)[1:] == classes).all()
    assert np.mean((read(run)[0] > 0) == (classes > 0)) > 0.98
    assert "a/masks/0." in run.data.cautions[0]
    assert ("dataset.mask_values" in run.data.cautions[0]) == (not listed)


@pytest.mark.parametrize(
    ("values", "cause", "keys"),
    [
        ([0, 1, 2], "jpeg", {}),
        ([0, 1, 2], "jpeg", {"dataset.mask_values": {"line": 1, "disc": 2}}),
        ([0, 1, 255], "jpeg", {"dataset.mask_values": {"object": [1, 255]}}),
        ([0, 1, 255], "resizing", {"dataset.mask_ignore": 255}),
    ],
)
def test_a_smeared_mask_among_small_ids_is_named(tmp_path, values, cause, keys):
    with pytest.raises(UserError, match=r"a/masks/0\.\w+\. Save them again as PNG") as refusal:
        planned(write_one_smeared(tmp_path / "set", with_thin_class(), values, cause), **keys)
    assert "mask_values" not in str(refusal.value)


@pytest.mark.parametrize(
    ("values", "keys"),
    [
        ([0, 1, 2], {"dataset.mask_values": {"disc": 1, "dot": 2}}),
        ([0, 1, 1], {"dataset.mask_values": {"object": [1, 255]}}),
        ([0, 1, 255], {"dataset.mask_values": {"disc": 1, "dot": 255}}),
        ([0, 1, 255], {"dataset.mask_ignore": 255}),
    ],
)
def test_a_site_of_jpegs_with_small_ids_is_refused(tmp_path, values, keys):
    root = write(tmp_path / "set", lambda index: in_values(drawn(index), values), domains="bc")
    write(root, lambda index: in_values(drawn(index), values), "jpg", domains="a")
    with pytest.raises(UserError, match=r"a/masks/0\.jpg.*Save them again as PNG"):
        planned(root, **keys)


def test_a_site_of_white_jpegs_joins_one_of_small_ids(tmp_path):
    root = write(tmp_path / "set", lambda index: in_values(drawn(index), [0, 1, 1]), domains="bc")
    write(root, lambda index: in_values(drawn(index), [0, 255, 255]), "jpg", domains="a")
    run = planned(root, **{"dataset.mask_values": {"object": [1, 255]}})
    assert np.array_equal(read(run, "a"), read(run, "b"))


def test_a_jpeg_hides_no_value_of_exact_masks_that_is_unlisted_or_too_close(tmp_path):
    root = write_one_smeared(tmp_path / "set", with_thin_class(), [0, 245, 255], "jpeg")
    with pytest.raises(UserError, match=r"a/masks/0\.jpg.*a:245,b:255"):
        planned(root)
    with pytest.raises(UserError, match="masks of a also have the value 245"):
        planned(root, **{"dataset.mask_values": {"disc": 255}})


def test_a_speck_that_resizing_left_faint_is_no_class(tmp_path):
    def mask_of(index):
        classes = drawn(index, 4) * (index > 2)
        classes[:2, :2] = 1
        return in_values(classes, [0, 255, 255]).resize(SIZE, Image.Resampling.BOX)

    assert planned(write(tmp_path / "set", mask_of)).classes == ["background", "255"]


@pytest.mark.parametrize("suffix", ["png", "jpg"])
def test_lines_one_pixel_wide_are_a_class(tmp_path, suffix):
    lines = np.zeros(SIZE[::-1], int)
    lines[10:50, 20], lines[30, 40:90] = 1, 1
    run = planned(write(tmp_path / "set", lambda _: in_values(lines, [0, 255]), suffix))
    assert np.array_equal(read(run)[0], lines)


def test_small_ids_beside_255_and_domains_with_other_values_are_ambiguous(tmp_path):
    root = write(tmp_path / "set", lambda index: in_values(drawn(index), [0, 1, 255]))
    with pytest.raises(UserError, match=r"dataset\.mask_ignore=255"):
        planned(root)
    assert np.array_equal(read(planned(root, **{"dataset.mask_ignore": 255}))[0] == IGNORED, drawn(0) == 2)
    assert planned(root, **{"dataset.mask_values": {"disc": 1, "dot": 255}}).classes == ["background", "disc", "dot"]
    with pytest.raises(UserError, match="also have the value 255"):
        planned(root, **{"dataset.mask_values": {"disc": 1}})

    for changed in "bc":  # a source, or the held-out domain
        root = write(tmp_path / changed, lambda index: in_values(drawn(index), [0, 1, 1]))
        write(root, lambda index: in_values(drawn(index), [0, 255, 255]), domains=changed)
        with pytest.raises(UserError, match=r"mask_values=\{object:\[1,255\]\}"):
            planned(root)
        joined = planned(root, **{"dataset.mask_values": {"object": [1, 255]}})
        assert np.array_equal(read(joined, "a"), read(joined, changed))


def test_a_class_that_one_site_lacks_keeps_its_number(tmp_path):
    root = write(tmp_path / "set", lambda index: in_values(drawn(index), [0, 1, 2]))
    write(root, lambda index: in_values(drawn(index), [0, 0, 2]), domains="a")
    assert np.unique(read(planned(root))).tolist() == [0, 2]


def test_files_are_paired_by_name_and_a_misfit_is_named(tmp_path):
    root = write(tmp_path / "set", lambda index: in_values(drawn(index), [0, 1, 2]))
    before = read(planned(root))
    (root / "a/masks/0.png").rename(root / "a/masks/0_mask.png")
    assert np.array_equal(read(planned(root)), before)
    Image.new("L", (50, 50)).save(root / "b/masks/2.png")
    with pytest.raises(UserError, match=r"b/masks/2.png \(it is 50×50, but its image 96×64\)"):
        planned(root)
    (root / "b/masks/2.png").rename(root / "b/masks/two.png")
    with pytest.raises(UserError, match=r"b/images/2\.png has no mask"):
        planned(root)


@pytest.mark.parametrize("is_upright", [True, False])
def test_a_thin_line_stays_on_its_mask_through_exif_and_resizing_and_back(tmp_path, is_upright):
    line, exif = np.zeros(SIZE[::-1], np.uint8), Image.Exif()
    line[5:60, 31], exif[0x0112] = 255, 6  # at the centre of one of the three pixels that become one
    stored = Image.fromarray(np.rot90(line))

    def photo_of(index, place):
        return Image.merge("RGB", [stored, stored, Image.new("L", stored.size, 10 * index + place)]), {"exif": exif}

    root = write(tmp_path / "set", lambda _: Image.fromarray(line) if is_upright else stored, photo_of=photo_of)
    run = planned(root, **{"dataset.image_size": [64, 32]})
    images = Assembly(run).target
    mask, pixels = images.annotations()[0], images.gather(np.arange(1))[0, :, :, 0]
    assert np.array_equal(mask > 0, pixels > pixels.max() / 2)
    back = np.asarray(run.task.picture(np.stack([1 - mask, mask]).astype(np.float32), SIZE))
    assert np.flatnonzero(back[30]).tolist() == [30, 31, 32]


def write_turned(root, *files):
    """Each is a photograph's EXIF orientation, its upright width, and how its mask is saved. Returns the true masks."""
    write(root, lambda index: in_values(drawn(index), [0, 1, 2]))
    true = [drawn(index)[:, -width:] for index, (_, width, _) in enumerate(files)]
    for index, (orientation, _, how) in enumerate(files):
        stored, exif = {2: np.fliplr, 3: np.flip, 6: np.rot90}[orientation](true[index]), Image.Exif()
        exif[0x0112] = orientation
        Image.fromarray(100 * stored + index).save(root / f"a/images/{index}.png", exif=exif)
        mask = Image.fromarray(true[index] if how == "upright" else stored)
        mask.save(root / f"a/masks/{index}.png", **({"exif": exif} if how == "tagged" else {}))
    return true


@pytest.mark.parametrize(
    "files",
    [
        [(6, 96, "stored"), (6, 96, "upright"), (6, 96, "upright"), (6, 96, "tagged")],
        [(6, 96, "stored"), (6, 64, "stored"), (3, 96, "stored"), (2, 96, "stored")],
        [(6, 96, "upright"), (6, 64, "upright"), (3, 96, "upright"), (2, 96, "upright")],
        [(6, 96, "stored"), (6, 96, "tagged"), (3, 96, "tagged"), (3, 96, "stored")],
    ],
    ids=["by size", "all stored", "all upright", "by its own tag"],
)
def test_a_mask_is_turned_by_what_it_shows_itself_or_else_as_the_others_are(tmp_path, files):
    true = write_turned(tmp_path / "set", *files)
    masks = planned(tmp_path / "set").data.domains["a"].annotations
    assert [np.array_equal(masks.at_own_size(row), true[row]) for row in range(4)] == [True] * 4


@pytest.mark.parametrize("untold", [(6, 64), (3, 96), (2, 96)], ids=["square", "half turn", "mirror"])
def test_a_mask_that_could_lie_either_way_is_refused_if_the_others_disagree(tmp_path, untold):
    write_turned(tmp_path / "set", (6, 96, "stored"), (6, 96, "upright"), (*untold, "upright"))
    with pytest.raises(UserError, match=r"a/masks/0\.png.*a/masks/1\.png.*a/masks/2\.png.*upright"):
        planned(tmp_path / "set")


def test_a_half_turn_does_not_excuse_a_mask_on_its_side(tmp_path):
    write_turned(tmp_path / "set", (3, 96, "upright"))
    Image.fromarray(drawn(0).T).save(tmp_path / "set/a/masks/0.png")
    with pytest.raises(UserError, match="it is 64×96, but its image 96×64"):
        planned(tmp_path / "set")


def test_augmentation_moves_the_mask_with_its_image_and_ignores_padding():
    masks = torch.from_numpy(np.stack([drawn(index % 4) for index in range(16)])[:, :, 32:]).long()
    images = (masks[:, None] + 1).float().repeat(1, 3, 1, 1) / 4
    for settings, agreement in (({"flip": 0.5, "quarter_turn": 1, "pad_crop": 6}, 1), ({"min_area": 0.3}, 0.98)):
        moved = masks.clone()
        shown = augment(images, AugmentSettings(**settings), np.random.default_rng(0), masks=moved)[:, 0] * 4 - 1
        assert set(moved.unique().tolist()) == {0, 1, 2, *([IGNORED] if "pad_crop" in settings else [])}
        assert not torch.equal(moved, masks)
        assert (shown.round() == moved.where(moved != IGNORED, -1)).float().mean() >= agreement


def test_the_loss_does_not_reward_never_naming_a_class():
    """On an image that lacks the class, cross-entropy alone speaks of it."""
    logits, labels = torch.randn(1, 3, 4, 4), torch.zeros(1, 4, 4, dtype=torch.long)
    loss = Segmentation(dice_weight=1.0).image_losses(logits, labels, None, 0)
    torch.testing.assert_close(loss, torch.nn.functional.cross_entropy(logits, labels)[None])


def test_dice_and_iou_are_scikit_learns_at_each_images_own_size(tmp_path):
    root = write(tmp_path / "set", lambda index: in_values(drawn(index, small=index > 1), [0, 1, 2]))
    run = planned(root)
    images = Assembly(run).target
    logits = torch.from_numpy(np.eye(3, dtype=np.float32)[np.roll(images.annotations(), 1, 2)]).permute(0, 3, 1, 2)
    logits[1, 2, :4, :4] = 9  # on a mask without that class
    said = torch.nn.functional.interpolate(logits, SIZE[::-1], mode="bilinear").argmax(1).flatten(1).numpy()
    answers, true = run.task.reduced(logits, images).numpy(), read(run, "c").reshape(4, -1)
    ours = run.task.metrics(answers, images)
    assert answers.shape == (4, 4, 3)
    for name, measure in (("dice", metrics.f1_score), ("iou", metrics.jaccard_score)):
        discs = [measure(true[index] == 1, said[index] == 1) for index in range(4)]
        squares = [measure(true[index] == 2, said[index] == 2) for index in (1, 2, 3)]
        assert squares[0] == 0
        assert ours[name] == pytest.approx(50 * (np.mean(discs) + np.mean(squares)))
    assert ours["both_empty"] == 100 / 8
    assert run.task.metrics(run.task.reduced(torch.zeros_like(logits), images).numpy(), images)["dice"] == 0


def test_ignored_pixels_teach_nothing():
    logits, labels = torch.randn(2, 3, 4, 4, requires_grad=True), torch.randint(3, (2, 4, 4))
    labels[0, :3] = IGNORED
    plain = torch.nn.functional.cross_entropy(logits, labels, ignore_index=IGNORED, label_smoothing=0.1)
    assert Segmentation(0).image_losses(logits, labels, None, 0.1).mean().item() == pytest.approx(plain.item())
    (gradient,) = torch.autograd.grad(Segmentation(1).image_losses(logits, labels, None, 0).mean(), logits)
    assert not gradient[0, :, :3].any()
    assert Segmentation(1).image_losses(logits, torch.full_like(labels, IGNORED), None, 0).mean() == 0


@pytest.mark.parametrize(
    ("backbone", "skips"), [("resnet18", 5), ("efficientnet_b0", 5), ("convnext_atto", 4), ("vit_tiny_patch16_224", 0)]
)
def test_a_backbone_keeps_its_weights_names_and_style_positions(tmp_path, backbone, skips):
    keys = {"backbone": backbone, "backbone.weights": "none", "dataset.image_size": [64, 96], "method": "dsu"}
    run = planned(write(tmp_path / "set", lambda index: in_values(drawn(index), [0, 1, 2])), **keys | {"method.p": 1})
    if not skips:
        with pytest.raises(UserError, match="convolutional"):
            Assembly(run).method(training=True)
        return
    import timm

    network, images = Assembly(run).method(training=True).network, torch.randn(3, 3, 64, 96)
    assert network.backbone.state_dict().keys() == timm.create_model(backbone, num_classes=0).state_dict().keys()
    assert len(network.skips) == skips
    assert network(images).shape == (3, 3, 64, 96)
    assert not torch.allclose(network(images), network(images))


def test_predict_overwrites_nothing(dgbench):
    write_shapes(dgbench.folder / "shapes", count=10)
    (run,) = api.train(*quick("shapes", 1), "task=segmentation")
    before = (dgbench.folder / "shapes/c/masks/00.png").read_bytes()
    assert "true mask" in dgbench.refused("predict", f"run={run.id}", "images=shapes/c/images", "output=shapes/c/masks")
    assert (dgbench.folder / "shapes/c/masks/00.png").read_bytes() == before
    assert "output=FOLDER" in dgbench.refused("predict", f"run={run.id}", "images=shapes/c/images")

    (dgbench.folder / "new/sub").mkdir(parents=True)
    sizes = {"a.jpg": (40, 30), "a.png": (20, 50), "sub/a.jpg": (33, 33)}
    for name, size in sizes.items():
        Image.new("RGB", size).save(f"new/{name}")
    dgbench.ok("predict", f"run={run.id}", "images=new", "output=out")
    assert [Image.open(f"out/{name}").size for name in ("a.jpg.png", "a.png.png", "sub/a.png")] == [*sizes.values()]
