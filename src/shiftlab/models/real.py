"""The real scale's models: real networks, within what a CPU can train in an hour or two."""

from shiftlab.models.originals import PUBLISHED, Fields

_MEMO = "https://raw.githubusercontent.com/zhangmarvin/memo/228b290/cifar-10-exps/results"

REAL: dict[str, Fields] = {
    "resnet26_short": PUBLISHED["resnet26"]
    | {
        "label": "ResNet-26 (22 epochs)",
        "weights": "$SHIFTLAB_PACKAGE/models/weights/resnet26_cifar10.safetensors",
        "origin": "shipped with shiftlab, trained by a shortened recipe",  # studies/resnet26
        "recipe": None,
        "stats_images": 5000,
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
