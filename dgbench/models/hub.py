"""What timm says of its pretrained weights, and their download. Its answers are kept, since asking imports torch."""

import json
from dataclasses import asdict, dataclass, fields
from importlib import metadata
from pathlib import Path

from dgbench.common.errors import UserError, suggest
from dgbench.common.hashing import hash_value, remembered

#: The safetensors files that may stand beside the pickles which timm names. OpenAI's CLIP has only OpenCLIP's.
_SAFE_TWINS = {
    "pytorch_model.bin": ["model.safetensors", "open_clip_model.safetensors"],
    "open_clip_pytorch_model.bin": ["open_clip_model.safetensors"],
}


class MissingWeights(UserError):
    """The weights are neither on this machine, nor to be downloaded."""


@dataclass(frozen=True)
class Published:
    tag: str
    #: On huggingface.co. If there is none, the weights are at `url`.
    repository: str | None
    file_name: str
    url: str
    mean: list[float]
    std: list[float]
    #: Height and width.
    image_size: list[int]
    needs_quick_gelu: bool
    #: Its classes, or the width of a CLIP's projection.
    outputs: int


def tags_of(model: str, cache_dir: Path) -> list[str]:
    """Those that have weights, with timm's default first."""
    return [each.tag for each in _catalogue(model, cache_dir) if each.repository or each.url]


def published(model: str, tag: str | None, cache_dir: Path) -> Published:
    """Without a tag, timm's default."""
    for each in _catalogue(model, cache_dir):
        if tag in (None, each.tag):
            return each
    hint = suggest(str(tag), tags_of(model, cache_dir))
    raise UserError(f"backbone.weights={tag} is no file, and no tag that timm has for {model}. {hint}")


def download(model: str, tag: str, cache_dir: Path) -> Path:
    from huggingface_hub import hf_hub_download, list_repo_files, try_to_load_from_cache

    source = published(model, tag, cache_dir)
    if not source.repository:
        way = f"Download {source.url}, and pass it as" if source.url else "Choose another tag, or pass"
        raise MissingWeights(f"The weights {model}.{tag} are not on huggingface.co. {way} backbone.weights=FILE.")
    repository, _, revision = source.repository.partition("@")
    safe_names = _SAFE_TWINS.get(source.file_name, [])
    for name in (*safe_names, source.file_name):
        if isinstance(cached := try_to_load_from_cache(repository, name, revision=revision or None), str):
            return Path(cached)
    try:
        files = list_repo_files(repository, revision=revision or None)
        name = next((name for name in safe_names if name in files), source.file_name)
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        raise MissingWeights(
            f"Could not download the weights {repository} from huggingface.co ({cause.rstrip('.')}). "
            "Check the connection, or get the file elsewhere and pass backbone.weights=FILE. "
            "Another tag, or none, gives other results."
        ) from None


def _catalogue(model: str, cache_dir: Path) -> list[Published]:
    question = hash_value([[field.name for field in fields(Published)], model, metadata.version("timm")])
    answer = remembered(cache_dir, question, lambda: json.dumps([asdict(each) for each in _ask_timm(model)]))
    return [Published(**each) for each in json.loads(answer)]


def _ask_timm(model: str) -> list[Published]:
    from timm.models import PretrainedCfg, get_arch_pretrained_cfgs, get_pretrained_cfg

    from dgbench.models.timm_backbone import require_model

    require_model(model)
    default = get_pretrained_cfg(model) or PretrainedCfg()
    others = [each for each in get_arch_pretrained_cfgs(model).values() if each.tag != default.tag]
    return [
        Published(
            each.tag or "",
            each.hf_hub_id or None,
            each.hf_hub_filename or "pytorch_model.bin",
            each.url if isinstance(each.url, str) else "",
            list(each.mean),
            list(each.std),
            list(each.input_size[1:]),
            "quickgelu" in str(each.notes).lower(),
            each.num_classes,
        )
        for each in (default, *others)
    ]
