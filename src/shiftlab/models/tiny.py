"""The quick scale's models: a small member of each paper model's family, trained in seconds."""

from shiftlab.models.originals import PUBLISHED, Fields

_SOURCES = {
    "imagenet": "mnist5k",
    "cifar10": "mnist5k",
    "cifar100": "uci_digits",
    "svhn": "mnist5k_painted",
}
_ADAMW: Fields = {"optimizer": "adamw", "batch_size": 64, "weight_decay": 0.05, "warmup": 20}


def _transformer(width: int, steps: int, **recipe: object) -> tuple[Fields, Fields]:
    shape = {"img_size": 32, "patch_size": 16, "embed_dim": width, "depth": 2}
    options = shape | {"num_heads": 2, "mlp_ratio": 2}
    return options, {"steps": steps, "lr": 2e-3, **recipe}


def _main_vit(width: int, steps: int, **recipe: object) -> tuple[Fields, Fields]:
    """Sixteen patches in place of four: slower to train, but more like a real ViT under shift."""
    options, training = _transformer(width, steps, **recipe)
    return options | {"patch_size": 8, "weight_init": "jax"}, training


def _mixer(width: int) -> tuple[Fields, Fields]:
    shape = {"img_size": 32, "patch_size": 8, "embed_dim": width, "num_blocks": 2}
    return shape | {"mlp_ratio": [0.5, 2]}, {"steps": 250, "lr": 5e-3}


def _resnet(blocks: list[int], width: int = 8, **options: object) -> Fields:
    return {"blocks": blocks, "widths": [width, 2 * width, 3 * width, 4 * width], **options}


def _preact(*widths: int, **options: object) -> Fields:
    return {"blocks": 1, "widths": list(widths), "stem_stride": 2, **options}


_CNN: Fields = {"steps": 200, "lr": 1e-2}
_TTT: Fields = {"steps": 200, "lr": 1e-2, "rotation": "one"}
_AUGMIX: Fields = {"steps": 120, "batch_size": 32, "lr": 2e-2, "augmix": True}

# The paper model that each one stands in for: label, (options, recipe).
_TINY: dict[str, tuple[str, tuple[Fields, Fields]]] = {
    "resnet50": ("bottleneck ResNet", (_resnet([1, 1, 1, 1], bottleneck=True), _CNN)),
    "resnet101": ("deeper bottleneck ResNet", (_resnet([1, 1, 2, 1], bottleneck=True), _CNN)),
    "vit_b16": ("ViT", _main_vit(48, 600)),
    "vit_l16": ("wider ViT", _main_vit(64, 400)),
    "deit_s16": ("narrower DeiT", _transformer(32, 300)),
    "deit_b16": ("DeiT", _transformer(48, 300)),
    "mixer_b16": ("MLP-Mixer", _mixer(48)),
    "mixer_l16": ("wider MLP-Mixer", _mixer(64)),
    "vit_b16_augreg": ("augmented ViT", _transformer(48, 400, crop=1)),
    "vit_l16_augreg": ("wider augmented ViT", _transformer(64, 400, crop=1)),
    "beit_b16": ("BeiT", _transformer(48, 300)),
    "beit_l16": ("wider BeiT", _transformer(64, 300)),
    "vit_b16_cifar10": ("ViT (second seed)", _main_vit(48, 500, seed=1)),
    "vit_b16_cifar100": ("ViT (UCI digits)", _transformer(48, 200)),
    "vit_b16_svhn": ("ViT (painted digits)", _transformer(48, 400)),
    "resnet26": ("pre-activation ResNet", (_preact(8, 16, 32), _CNN)),
    "resnet26_ttt": ("pre-activation ResNet (GroupNorm)", (_preact(8, 16, 32, groups=2), _TTT)),
    "resnet26_svhn": ("pre-activation ResNet (painted digits)", (_preact(8, 16, 32), _CNN)),
    "wrn28_10": ("WRN", (_preact(8, 16, 48, stem=8), _CNN)),
    "wrn40_2": ("AugMix WRN", (_preact(8, 16, 32, stem=8), _AUGMIX)),
    "wrn40_2_cifar100": ("AugMix WRN (UCI digits)", (_preact(8, 16, 32, stem=8), _AUGMIX)),
    "resnet18": ("ResNet", (_resnet([1, 1, 1, 1]), _CNN)),
    "resnet18_ttt": ("ResNet (GroupNorm)", (_resnet([1, 1, 1, 1], groups=2), _TTT)),
}

# timm fixes the stem of its ResNets and the whole shape of its Mixers.
_RESHAPABLE = {
    **dict.fromkeys(["resnet50", "resnet101"], "resnet18"),
    **dict.fromkeys(["mixer_b16", "mixer_l16"], "mixer"),
}


def _tiny(name: str) -> Fields:
    paper, (label, (options, recipe)) = PUBLISHED[name], _TINY[name]
    return {
        "label": f"tiny {label}",
        "architecture": _RESHAPABLE.get(name, paper["architecture"]),
        "options": options,
        "source": _SOURCES[paper["source"]],
        "size": 32,
        "mean": paper["mean"],
        "std": paper["std"],
        "recipe": _ADAMW | recipe,
    }


TINY = {f"tiny_{name}": _tiny(name) for name in _TINY}
