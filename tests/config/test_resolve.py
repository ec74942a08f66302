import pytest
import yaml

from tests.support.settings import names, settings_for

pytestmark = pytest.mark.usefixtures("dgbench")

PAPER = ["dataset=pacs", "backbone.weights=tv_in1k"]


def test_pacs_defaults_to_the_conststyle_papers_recipe():
    settings = settings_for(*PAPER, "method=conststyle")
    assert settings.train.model_dump(exclude_defaults=True) == {
        "epochs": 200,
        "batch_size": 32,
        "optimizer": "sgd",
        "lr": 0.001,
        "weight_decay": 0.0005,
        "schedule": "cosine",
    }
    assert (settings.backbone.name, settings.dataset.size) == ("resnet18", (224, 224))
    assert (settings.augment.flip, settings.augment.zoom_crop) == (0.5, 0.5)
    expected = {"positions": [1, 2, 3], "p": 0.5, "alpha": 0.6, "clusters": 4, "warmup": 1, "interval": 25}
    assert settings.method.options.items() >= expected.items()


def test_the_recipe_never_depends_on_the_method():
    everyone = [settings_for(*PAPER, f"method={name}") for name in names("method")]
    assert len({(each.recipe, each.train, each.augment) for each in everyone}) == 1


def test_only_the_recipes_for_benchmarks_mirror_images_or_take_the_earliest_of_a_tie():
    for name in names("recipe"):
        settings = settings_for(f"recipe={name}", "backbone.weights=none")
        if name.startswith(("csu_", "conststyle_", "domainbed")):
            assert settings.train.tie_break == "earliest", name
        else:
            assert settings.train.tie_break == "loss", name
            assert bool(settings.augment.flip) == name.startswith("robust"), name
        assert settings.changed == ()


def test_a_users_own_recipe_breaks_a_tie_by_loss(dgbench, tmp_path):
    train = {"epochs": 2, "batch_size": 8, "optimizer": "sgd", "lr": 0.1, "weight_decay": 0, "schedule": "constant"}
    (tmp_path / "recipe").mkdir()
    (tmp_path / "recipe/mine.yaml").write_text(
        yaml.dump({"name": "mine", "dataset": {"image_size": 32}, "train": train})
    )
    assert "tie_break: loss" in dgbench.train("recipe=mine", "print_config=true", "--config-dir", tmp_path).out


def test_conststyles_alpha_does_not_reach_csu():
    assert settings_for(*PAPER, "method=csu").method.options["alpha"] == 0.1


def test_weights_bring_their_optimiser_and_keep_the_rest_of_the_recipe():
    train = settings_for("dataset=pacs", "backbone.weights=a1_in1k").train
    assert (train.optimizer, train.lr, train.weight_decay, train.epochs) == ("adamw", 0.001, 0.05, 200)


def test_the_laptop_budget_pins_its_weights_and_refits_every_epoch():
    settings = settings_for("dataset=pacs", "budget=laptop")
    assert (settings.backbone.weights, settings.dataset.size) == ("a1_in1k", (96, 96))
    assert (settings.train.epochs, settings.train.batch_size, settings.train.schedule_per) == (4, 64, "step")
    assert (settings.train.optimizer, settings.method.options["interval"]) == ("adamw", 1)


def test_an_explicit_value_wins_even_if_it_equals_a_lower_layers():
    explicit = ["train.epochs=200", "train.optimizer=sgd", "method.alpha=0.5", "method.interval=25"]
    settings = settings_for("dataset=pacs", "budget=laptop", *explicit)
    assert (settings.train.epochs, settings.train.optimizer) == (200, "sgd")
    assert (settings.method.options["alpha"], settings.method.options["interval"]) == (0.5, 25)


def test_another_optimiser_does_not_inherit_adamws_decay():
    train = settings_for("dataset=pacs", "budget=laptop", "train.optimizer=sgd").train
    assert (train.weight_decay, train.epochs) == (0.0005, 4)


def test_a_value_without_effect_is_refused_unless_its_switch_is_given_too(dgbench):
    assert "train.average=ema" in dgbench.refused("train", "train.ema_decay=0.9")
    assert settings_for("train.ema_decay=0.9", "train.average=none").train == settings_for().train
    assert settings_for("train.ema_decay=0.9", "train.average=ema").train.ema_decay == 0.9


def test_a_dataset_refines_a_budget():
    assert settings_for("dataset=demo", "budget=laptop").dataset.size == (32, 32)


def test_released_recipes_change_only_where_the_code_differs():
    paper, released = (settings_for(*PAPER, f"recipe=conststyle_pacs{end}") for end in ("", "_released"))
    assert released.train == paper.train.model_copy(update={"batch_size": 64})
    assert (released.method, released.augment) == (paper.method, paper.augment)
    assert settings_for(*PAPER, "recipe=csu_pacs_released", "method=csu").method.options["alpha"] == 0.3


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("dataset=office_home", ("resnet18", 224, 50, 64, 0.001, "cosine", "flip_zoom", 0.4)),
        ("dataset=camelyon17", ("resnet18", 96, 10, 64, 0.001, "constant", "none", 0.3)),
        ("dataset=digit5", ("resnet18", 32, 200, 128, 0.001, "step", "none", 0.1)),
        ("dataset=digit5 recipe=conststyle_digit5_released", ("digit_cnn", 32, 100, 64, 0.05, "step", "none", 0.1)),
        ("dataset=cifar100c", ("wrn16_4", 32, 200, 512, 0.05, "cosine", "flip_pad", 0.1)),
        (
            "dataset=cifar10c recipe=conststyle_cifar_released",
            ("wrn16_4", 32, 200, 64, 0.05, "cosine", "flip_pad", 0.1),
        ),
    ],
)
def test_each_dataset_has_its_papers_recipe(arguments, expected):
    settings = settings_for(*arguments.split(), "method=csu", "backbone.weights=none")
    train, model = settings.train, (settings.backbone.name, settings.dataset.image_size)
    schedule = train.epochs, train.batch_size, train.lr, train.schedule
    assert (*model, *schedule, settings.augment.name, settings.method.options["alpha"]) == expected


@pytest.mark.parametrize("group", ["recipe", "budget", "dataset", "augment"])
def test_every_config_resolves_under_its_own_name(group):
    for name in names(group):
        config = settings_for(f"{group}={name}", "backbone.weights=none").as_config()
        assert config[group] == name or config[group]["name"] == name


def test_print_config_shows_the_result_and_trains_nothing(dgbench):
    printed = yaml.safe_load(dgbench.train("dataset=pacs", "budget=laptop", "print_config=true").out)
    assert (printed["train"]["epochs"], printed["method"]["alpha"]) == (4, 0.6)
    assert dgbench.records() == []


def test_a_preset_sets_keys_that_the_command_can_still_change(dgbench):
    options = settings_for("preset=barycentre", "method.clusters=2").method.options
    assert (options["average"], options["clusters"]) == ("barycentre", 2)
    assert settings_for("preset=barycentre", "method.average=mean").method == settings_for().method
