"""`model.json`: all that is needed beside a run's weights to build its model, without its data or configs."""

from typing import Any

from dgbench.common.settings import BackboneSettings, DatasetSettings, MethodSettings
from dgbench.runs.record import Stored


class Description(Stored):
    run_id: str
    #: A test-time option has the value of the run's records; or if they differ, that which selected the epoch.
    method: MethodSettings
    backbone: BackboneSettings
    dataset: DatasetSettings
    #: Whether its `value_range` comes from the sources, and not from the user.
    fitted_range: bool = False
    #: The decoder's revision. None for an older run, which guessed at ambiguous images, as its model still must.
    decoder: int | None = None
    classes: list[str]
    #: Domain → its fingerprint.
    sources: dict[str, str]
    targets: list[str]
    epochs: int
    #: 0 for a run of dgbench 0.1.
    steps: int = 0
    #: As in training.json.
    file_hashes: dict[str, str] = {}
    precision: str
    seed: int = 0
    lora_rank: int = 0
    #: The SHA-256 of the initial weights, from which a probe's backbone is built again.
    initial_weights_hash: str | None = None
    #: The rest of the method's `Context`, such as the class weights, which a user's `forward` may use.
    context: dict[str, Any] = {}
    #: As in a record's provenance.
    code: dict[str, Any]
