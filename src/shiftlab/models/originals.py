"""The models of the two papers, written as a user would write them in params.yaml."""

# ruff: noqa: E501 (the table of backbones keeps each on one line)

from typing import Any

Fields = dict[str, Any]

HALF: Fields = {"mean": 0.5, "std": 0.5}
IMAGENET: Fields = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
RAW: Fields = {"mean": 0.0, "std": 1.0}

# name: label, weights, feature width, millions of parameters, normalisation, published error
_BACKBONES: dict[str, tuple[str, str, int, float, Fields, float | None]] = {
    "resnet50": ("ResNet-50", "resnet50.tv_in1k", 2048, 25.6, IMAGENET, 24.8),
    "resnet101": ("ResNet-101", "resnet101.tv_in1k", 2048, 44.5, IMAGENET, 23.4),
    "vit_b16": ("ViT-B/16", "google/vit-base-patch16-224", 768, 86.6, HALF, 18.6),
    "vit_l16": ("ViT-L/16", "google/vit-large-patch16-224", 1024, 304.3, HALF, 17.1),
    "deit_s16": ("DeiT-S/16", "deit_small_distilled_patch16_224.fb_in1k", 384, 22.4, IMAGENET, 19.0),
    "deit_b16": ("DeiT-B/16", "deit_base_distilled_patch16_224.fb_in1k", 768, 87.3, IMAGENET, 16.8),
    "mixer_b16": ("MLP-Mixer-B/16", "mixer_b16_224.goog_in21k_ft_in1k", 768, 59.9, HALF, 23.5),
    "mixer_l16": ("MLP-Mixer-L/16", "mixer_l16_224.goog_in21k_ft_in1k", 1024, 208.2, HALF, 28.2),
    "vit_b16_augreg": ("ViT-B/16 AugReg", "vit_base_patch16_224.augreg_in21k_ft_in1k", 768, 86.6, HALF, 15.6),
    "vit_l16_augreg": ("ViT-L/16 AugReg", "vit_large_patch16_224.augreg_in21k_ft_in1k", 1024, 304.3, HALF, 14.3),
    # Not in the CFA paper: the checkpoint on which the later methods are usually reported.
    "vit_b16_augreg2": ("ViT-B/16 AugReg2", "vit_base_patch16_224.augreg2_in21k_ft_in1k", 768, 86.6, HALF, None),
    "beit_b16": ("BeiT-B/16", "beit_base_patch16_224.in22k_ft_in22k_in1k", 768, 86.5, HALF, 15.0),
    "beit_l16": ("BeiT-L/16", "beit_large_patch16_224.in22k_ft_in22k_in1k", 1024, 304.4, HALF, 12.7),
}  # fmt: skip
_HUB_ARCHITECTURES = {"vit_b16": "vit_base_patch16_224", "vit_l16": "vit_large_patch16_224"}


def _backbone(name: str) -> Fields:
    label, weights, width, millions, normalisation, error = _BACKBONES[name]
    return {
        "label": label,
        "architecture": _HUB_ARCHITECTURES.get(name, weights.partition(".")[0]),
        "weights": weights,
        "source": "imagenet",
        "size": 224,
        "width": width,
        "parameters": round(millions * 1e6),
        "published_error": error,
        **normalisation,
    }


def _finetuned_vit(source: str, steps: int, warmup: int, error: float) -> Fields:
    return _backbone("vit_b16") | {
        "weights": "vit_base_patch16_224.orig_in21k",
        "source": source,
        "recipe": {"steps": steps, "warmup": warmup, "micro_batch": 64},
        "published_error": error,
    }


def _cnn(label: str, architecture: str, source: str, width: int, parameters: int) -> Fields:
    sizes = {"size": 32, "width": width, "parameters": parameters}
    return {"label": label, "architecture": architecture, "source": source, **sizes, **HALF}


def _robustbench(model: str, drive_id: str, error: float) -> Fields:
    address = f"https://drive.usercontent.google.com/download?id={drive_id}&export=download"
    return {
        "weights": f"{address}&confirm=t",
        "origin": f"RobustBench {model}",
        "published_error": error,
    }


_CIFAR: Fields = {"lr": 0.1, "weight_decay": 5e-4, "clip": None, "crop": 4, "flip": True}
_DUA = _CIFAR | {"epochs": 150, "batch_size": 256, "schedule": "step", "drops": (75, 125)}
_WIDE = _CIFAR | {"batch_size": 128, "optimizer": "nesterov"}
_WRN = _WIDE | {"epochs": 200, "schedule": "step", "drops": (60, 120, 160), "drop_factor": 0.2}
_AUGMIX = _WIDE | {"epochs": 100, "final_lr": 1e-6, "augmix": True}
_TTT_CIFAR = _DUA | {"batch_size": 128, "rotation": "all"}
_TTT_IMAGENET = _DUA | {
    "epochs": 90,
    "drops": (30, 60),
    "weight_decay": 1e-4,
    "crop": 0,
    "resized_crop": True,
    "rotation": "all",
    "micro_batch": 64,
}
_SVHN_CNN: Fields = {
    "epochs": 150,
    "batch_size": 200,
    "optimizer": "adam",
    "lr": 1e-3,
    "weight_decay": 1e-3,
    "clip": None,
    "schedule": "step",
    "drops": (80, 120),
}
_FULL_SIZE = IMAGENET | {"size": 224}

PUBLISHED: dict[str, Fields] = {
    **{name: _backbone(name) for name in _BACKBONES},
    "vit_b16_cifar10": _finetuned_vit("cifar10", 1000, 200, 1.1),
    "vit_b16_cifar100": _finetuned_vit("cifar100", 2000, 500, 6.8),
    "vit_b16_svhn": _finetuned_vit("svhn", 2000, 500, 3.0),
    "resnet26": _cnn("ResNet-26", "resnet26", "cifar10", 64, 366_938) | {"recipe": _DUA},
    "resnet26_ttt": _cnn("ResNet-26 (GroupNorm)", "resnet26_ttt", "cifar10", 64, 644_766)
    | {"recipe": _TTT_CIFAR},
    "resnet26_svhn": _cnn("ResNet-26", "resnet26", "svhn", 64, 366_938)
    | {"recipe": _DUA | {"flip": False}},
    "wrn28_10": _cnn("WRN-28-10", "wrn28_10", "cifar10", 640, 36_479_194)
    | _robustbench("Standard", "1t98aEuzeTL8P7Kpd5DIrCoCL21BNZUhC", 5.22)
    | RAW,
    "wrn40_2": _cnn("WRN-40-2", "wrn40_2", "cifar10", 128, 2_243_546)
    | _robustbench("Hendrycks2020AugMix_WRN", "1wy7gSRsUZzCzj8QhmTbcnwmES_2kkNph", 4.92),
    "wrn40_2_cifar100": _cnn("WRN-40-2", "wrn40_2", "cifar100", 128, 2_255_156)
    | _robustbench("Hendrycks2020AugMix_WRN", "1XpFFdCdU9LcDtcyNfo6_BV1RZHKKkBVE", 23.72),
    "resnet18": _cnn("ResNet-18", "resnet18", "imagenet", 512, 11_689_512)
    | _robustbench("Salman2020Do_R18", "1OThCOQCOxY6lAgxZxgiK3YuZDD7PPfPx", 47.08)
    | _FULL_SIZE,
    "resnet18_ttt": _cnn("ResNet-18 (GroupNorm)", "resnet18_ttt", "imagenet", 512, 20_085_292)
    | {"recipe": _TTT_IMAGENET}
    | _FULL_SIZE,
    "svhn_cnn": _cnn("SVHN CNN", "svhn_cnn", "svhn", 256, 584_746) | {"recipe": _SVHN_CNN},
}

# The recipes that stand in for a checkpoint when params.yaml sets its `weights` to null.
FROM_SCRATCH = {"wrn28_10": _WRN, "wrn40_2": _AUGMIX, "wrn40_2_cifar100": _AUGMIX}
