"""The real scale's models: real networks, within what a CPU can train in an hour or two."""

from shiftlab.models.originals import HALF, IMAGENET, PUBLISHED, Fields

_MEMO = "https://raw.githubusercontent.com/zhangmarvin/memo/228b290/cifar-10-exps/results"
_TRAINED = "$SHIFTLAB_PACKAGE/models/trained"

# name: label, timm tag, feature width, millions of parameters, normalisation
_BACKBONES: dict[str, tuple[str, str, int, float, Fields]] = {
    "vit_ti16": ("ViT-Ti/16", "vit_tiny_patch16_224.augreg_in21k_ft_in1k", 192, 5.5, HALF),
    "vit_s16": ("ViT-S/16", "vit_small_patch16_224.augreg_in21k_ft_in1k", 384, 21.6, HALF),
    "deit_s16": ("DeiT-S/16", "deit_small_patch16_224.fb_in1k", 384, 21.6, IMAGENET),
    "resnet18": ("ResNet-18", "resnet18.a1_in1k", 512, 11.2, IMAGENET),
    "resnet50": ("ResNet-50", "resnet50.a1_in1k", 2048, 23.7, IMAGENET),
}
_LOW_RANK: Fields = {
    "epochs": 1,
    "batch_size": 64,
    "optimizer": "adamw",
    "lr": 3e-3,
    "warmup": 50,
    "flip": True,
    "rank": 8,
    "precision": "auto",
}


def _tuned(backbone: str, source: str, size: int = 96) -> Fields:
    label, tag, width, millions, normalisation = _BACKBONES[backbone]
    return {
        "label": f"{label} at {size} px",
        "architecture": tag.partition(".")[0],
        "weights": tag,
        "source": source,
        "size": size,
        "width": width,
        "parameters": round(millions * 1e6),
        "recipe": _LOW_RANK,
        "stats_images": 10_000,
        **normalisation,
    }


def _shipped(name: str, size: int) -> Fields:
    """Results are tied to exact weights, and a training on another CPU would give others."""
    backbone = next(each for each in _BACKBONES if name.startswith(each))
    return _tuned(backbone, "cifar100", size) | {
        "trained": f"{_TRAINED}/{name}.safetensors",
        "origin": f"timm {_BACKBONES[backbone][1]}, with a low-rank update that shiftlab ships",
    }


_SIZES = {
    "vit_ti16_cifar100": 96,
    "vit_ti16_48px_cifar100": 48,
    "resnet18_cifar100": 64,
    "resnet18_32px_cifar100": 32,
}

REAL: dict[str, Fields] = {
    **{name: _shipped(name, size) for name, size in _SIZES.items()},
    "vit_ti16_cifar10": _tuned("vit_ti16", "cifar10"),
    "vit_s16_cifar100": _tuned("vit_s16", "cifar100"),
    "deit_s16_cifar100": _tuned("deit_s16", "cifar100"),
    "resnet50_cifar100": _tuned("resnet50", "cifar100"),
    "resnet26_short": PUBLISHED["resnet26"]
    | {
        "label": "ResNet-26 (22 epochs)",
        "weights": "$SHIFTLAB_PACKAGE/models/weights/resnet26_cifar10.safetensors",
        "origin": "shipped with shiftlab, trained by a shortened recipe",  # studies/resnet26
        "recipe": None,
        "stats_images": 5000,
    },
    "resnet26_svhn_sample": PUBLISHED["resnet26_svhn"]
    | {
        "label": "ResNet-26 (8 short epochs)",
        "origin": "shipped with shiftlab, trained on 4,434 digits of SVHN",
        "trained": f"{_TRAINED}/resnet26_svhn_sample.safetensors",
        "recipe": {
            "epochs": 8,
            "batch_size": 32,
            "optimizer": "nesterov",
            "lr": 0.05,
            "warmup": 60,
            "weight_decay": 5e-4,
            "clip": None,
            "crop": 2,
            "precision": "auto",
        },
    },
    "resnet26_gn": PUBLISHED["resnet26"]
    | {
        "label": "ResNet-26 with GroupNorm",
        "options": {"groups": 8},
        "weights": f"{_MEMO}/cifar10_rn26_gn/ckpt.pth",
        "checksum": "272f183ab9ba6624480da6e7779ccc0ccda647b06b3c3134a1f670b142f36403",
        "origin": "Marvin Zhang's checkpoint for MEMO",
        "recipe": None,
        "published_error": 9.17,
        "stats_images": 5000,
    },
    "vit_b16_96px": PUBLISHED["vit_b16"]
    | {
        "label": "ViT-B/16 at 96 px",
        "source": "cifar10",
        "size": 96,
        "recipe": {
            "steps": 120,
            "batch_size": 32,
            "optimizer": "adamw",
            "lr": 1e-4,
            "warmup": 12,
            "precision": "auto",
        },
        "published_error": None,
        "stats_images": 1000,
        "fisher_images": 64,
    },
}
