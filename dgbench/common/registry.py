"""The names of dgbench's own plug-ins. Stored files hold these in place of import paths, so that the code can move.

Their code is tracked by revision numbers. Any other code is hashed into a run's id, also if it lies in this package.
"""

BUILT_IN = {
    "cdann": "dgbench.methods.cdann.CDANN",
    "conststyle": "dgbench.methods.conststyle.ConstStyleMethod",
    "coral": "dgbench.methods.coral.CORAL",
    "crossgrad": "dgbench.methods.crossgrad.CrossGrad",
    "csu": "dgbench.methods.csu.CSUMethod",
    "cutmix": "dgbench.methods.cutmix.CutMix",
    "dann": "dgbench.methods.dann.DANN",
    "domain_mixup": "dgbench.methods.domain_mixup.DomainMixup",
    "dropblock": "dgbench.methods.dropblock.DropBlockMethod",
    "dsu": "dgbench.methods.dsu.DSUMethod",
    "efdmix": "dgbench.methods.efdmix.EFDMixMethod",
    "eqrm": "dgbench.methods.eqrm.EQRM",
    "erm": "dgbench.methods.erm.ERM",
    "fish": "dgbench.methods.fish.Fish",
    "fourier_mix": "dgbench.methods.fourier_mix.FourierMix",
    "groupdro": "dgbench.methods.groupdro.GroupDRO",
    "irm": "dgbench.methods.irm.IRM",
    "jigen": "dgbench.methods.jigen.JiGen",
    "l2a_ot": "dgbench.methods.l2a_ot.L2AOT",
    "manifold_mixup": "dgbench.methods.manifold_mixup.ManifoldMixup",
    "miro": "dgbench.methods.miro.MIRO",
    "mixstyle": "dgbench.methods.mixstyle.MixStyleMethod",
    "mixup": "dgbench.methods.mixup.Mixup",
    "mldg": "dgbench.methods.mldg.MLDG",
    "mmd": "dgbench.methods.mmd.MMD",
    "padain": "dgbench.methods.padain.PAdaINMethod",
    "randconv": "dgbench.methods.randconv.RandConv",
    "random_erase": "dgbench.methods.random_erase.RandomErase",
    "ridg": "dgbench.methods.ridg.RIDG",
    "rsc": "dgbench.methods.rsc.RSC",
    "sagnet": "dgbench.methods.sagnet.SagNet",
    "sam": "dgbench.methods.sam.SAM",
    "sd": "dgbench.methods.sd.SD",
    "vrex": "dgbench.methods.vrex.VREx",
    "digit_cnn": "dgbench.models.digit_cnn.build",
    "osnet": "dgbench.models.osnet.build",
    "timm_backbone": "dgbench.models.timm_backbone.build",
    "tiny_cnn": "dgbench.models.tiny_cnn.build",
    "wide_resnet": "dgbench.models.wide_resnet.build",
    "bn": "dgbench.adapters.bn.BatchStatistics",
    "t3a": "dgbench.adapters.t3a.T3A",
    "tent": "dgbench.adapters.tent.Tent",
    "classification": "dgbench.tasks.classification.Classification",
    "multilabel": "dgbench.tasks.multilabel.MultiLabel",
    "regression": "dgbench.tasks.regression.Regression",
    "segmentation": "dgbench.tasks.segmentation.Segmentation",
    "retrieval": "dgbench.tasks.retrieval.Retrieval",
    "benchmark": "dgbench.data.readers.benchmark.read",
    "camelyon17": "dgbench.data.readers.camelyon17.read",
    "cifar_c": "dgbench.data.readers.cifar_c.read",
    "demo": "dgbench.data.readers.demo.read",
    "digit5": "dgbench.data.readers.digit5.read",
    "frame": "dgbench.data.readers.frame.read",
    "lighting": "dgbench.data.readers.lighting.read",
    "own": "dgbench.data.readers.own.read",
    "reid": "dgbench.data.readers.reid.read",
}
_NAMES = {path: name for name, path in BUILT_IN.items()}


def is_built_in(import_path: str) -> bool:
    return import_path in _NAMES


def as_stored(import_path: str) -> str:
    return _NAMES.get(import_path, import_path)


def as_import_path(stored: str) -> str:
    return BUILT_IN.get(stored, stored)
